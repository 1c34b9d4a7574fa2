import json

import pytest
import torch

from pcdet_lite.engine.errors import explain_resource_errors
from pcdet_lite.engine.hardware import check_devices
from pcdet_lite.structures import UserError
from tests.processes import FAMILIES, Process, saved, settings, train


@pytest.mark.parametrize(
    ("hazard", "words"),
    [
        ("kill_worker 5", ["worker", "data.num_workers"]),
        ("fill_disk 5", ["Cannot save", "last.ckpt"]),
        ("exhaust_memory 5", ["Out of memory", "data.batch_size", "trainer.precision"]),
        ("spoil_loss 5", ["not finite at step 5", "term spoilt", "on frames 00"]),
        ("spoil_gradient 5", ["not finite"]),
    ],
)
def test_a_fault_is_named_and_the_last_good_checkpoint_stays(tmp_path, hazard, words):
    train(tmp_path, "checkpoint_every=1", "data.num_workers=1", HAZARDS=hazard).refused(*words)
    assert sorted(path.name for path in (tmp_path / "checkpoints").iterdir()) == ["best.ckpt", "last.ckpt"]
    assert saved(tmp_path)["global_step"] == 5
    assert all(weight.isfinite().all() for weight in saved(tmp_path)["state_dict"].values())
    assert not (tmp_path / "metrics.json").exists()


@pytest.mark.parametrize("model", [*FAMILIES, "tiny_kpconv_det"])
@pytest.mark.parametrize("hazard", ["spoil_gradient 1", "inflate_weights 3"], ids=["mid_epoch", "before_validation"])
def test_a_run_that_diverges_stops_without_a_traceback(tmp_path, model, hazard):
    train(tmp_path, model=model, HAZARDS=hazard).refused("not finite", "optimizer.lr")


def test_two_runs_given_one_folder_do_not_share_it(tmp_path):
    first = Process(*settings(tmp_path), HAZARDS="pause 5")
    first.wait_for(tmp_path / "paused")
    for second in [Process(*settings(tmp_path), resume) for resume in ("resume=null", "resume=auto")]:
        second.wait().refused(tmp_path, "in use")
    (tmp_path / "paused").unlink()
    first.wait().succeeded()
    assert saved(tmp_path)["global_step"] == 12


def test_runs_that_start_together_build_one_cache_and_take_a_folder_each(tmp_path):
    (tmp_path / "conf/experiment").mkdir(parents=True)
    (tmp_path / "conf/experiment/noon.yaml").write_text("# @package _global_\nrun_dir: noon")
    options = (
        f"hydra.searchpath=[file://{tmp_path}/conf]",
        "experiment=noon",
        "data.cache_dir=cache",
        "trainer.max_epochs=1",
    )
    for process in [Process(*settings(None), *options, cwd=tmp_path, BUILDS="builds") for _ in range(3)]:
        process.wait().succeeded()
    assert list((tmp_path / "cache").glob("survey-*/*.npy")) and not list((tmp_path / "cache").glob("*.partial"))
    surveys = [path.name for path in (tmp_path / "cache").glob("survey-*") if path.is_dir()]
    built = [name for name in (tmp_path / "builds").read_text().split() if name.startswith("survey-")]
    assert sorted(built) == sorted(surveys)
    first, *others = (saved(tmp_path / name)["state_dict"] for name in ("noon", "noon_2", "noon_3"))
    torch.testing.assert_close(others, [first] * 2, rtol=0, atol=0)


def test_a_wrong_monitor_costs_no_training(tmp_path):
    train(tmp_path, "monitor=val/map").refused("val/mAP", "resume=auto")
    assert saved(tmp_path)["global_step"] == 4
    train(tmp_path, "monitor=val/mAP", "resume=auto", "trainer.max_epochs=1").succeeded()
    assert "val/mAP" in json.loads((tmp_path / "metrics.json").read_text())


@pytest.mark.parametrize(
    "devices",
    [("trainer.accelerator=auto", "trainer.devices=999"), ("trainer.accelerator=cuda", "trainer.devices=[99]")],
)
def test_asking_for_gpus_that_are_not_there_exits_2_and_leaves_no_folder(tmp_path, devices):
    train(tmp_path / "run", "trainer=ddp", *devices).refused("GPU(s)", "found")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("accelerator", "devices"), [("auto", 8), ("gpu", 2), ("cuda", [0, 1]), ("auto", "0,3")])
def test_the_gpus_that_were_found_are_listed(monkeypatch, accelerator, devices):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "Tesla T4")
    with pytest.raises(UserError, match="found 0: Tesla T4"):
        check_devices(accelerator, devices)
    for fine in (1, "auto", -1, [0], "0,"):
        check_devices(accelerator, fine)


def test_a_gpu_out_of_memory_names_the_keys_and_other_errors_stay_as_they_are():
    with pytest.raises(UserError, match=r"(?s)2\.00 GiB.*data\.batch_size"), explain_resource_errors():
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of")
    with pytest.raises(RuntimeError, match="shapes"), explain_resource_errors():
        raise RuntimeError("mat1 and mat2 shapes cannot be multiplied")
