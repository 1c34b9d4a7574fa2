import json
from unittest import mock

import numpy as np
import pytest
import torch

import pcdet_lite
from pcdet_lite.config.compose import compose_preset
from pcdet_lite.data.modules.base import DataModule
from tests.commands import CONF, FEW_FRAMES, run
from tests.labelled import write_room, write_semantickitti, yard

TINY = (f"--config-dir={CONF}", "model=tiny_kpconv", "logger=csv")
ONE_STEP = ("logger=csv", "trainer.max_steps=1", "trainer.enable_progress_bar=false", "data.num_workers=0")


def scores(folder):
    return json.loads((folder / "metrics.json").read_text())


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with `data` and `run`. Seventeen of the nineteen classes are absent."""
    home = tmp_path_factory.mktemp("segmentation")
    data = ("data=semantickitti", f"data.root={write_semantickitti(home / 'data')}")
    run("train", *TINY, *data, "data.sampler=balanced", "data.epoch_size=8", f"run_dir={home / 'run'}").succeeded()
    return home


@pytest.fixture
def ckpt(trained):
    return f"ckpt={trained}/run/checkpoints/last.ckpt"


@pytest.fixture
def no_calibration():
    with mock.patch.object(DataModule, "_measure", side_effect=AssertionError):
        yield


def test_a_run_reports_both_means_and_draws_the_cloud_and_the_confusion(trained):
    found = scores(trained / "run")
    assert found["val/mIoU"] == pytest.approx((found["val/IoU/road"] + found["val/IoU/building"]) / 2)
    assert found["semantickitti/mIoU"] == pytest.approx(found["val/mIoU"] * 2 / 19)
    assert {path.stem.partition("_")[2] for path in (trained / "run/pictures").iterdir()} == {"08_000000", "confusion"}


def test_evaluate_predict_and_load_give_the_runs_labels(trained, ckpt, tmp_path, no_calibration):
    scan = trained / "data/sequences/08/velodyne/000000.bin"
    run("evaluate", ckpt, f"run_dir={tmp_path / 'e'}").succeeded()
    run("predict", ckpt, f"input={scan}", f"output={tmp_path}").succeeded()
    assert scores(tmp_path / "e") == scores(trained / "run")
    ids = np.fromfile(tmp_path / "000000.label", "<u4")
    truth = np.fromfile(trained / "data/sequences/08/labels/000000.label", "<u4")
    assert 100 * (ids == truth).mean() == pytest.approx(scores(tmp_path / "e")["val/accuracy"])
    assert ids.tobytes() == (tmp_path / "e/submission/sequences/08/predictions/000000.label").read_bytes()
    assert ids.tolist() == pcdet_lite.load(ckpt.removeprefix("ckpt=")).predict(scan).ids.tolist()


def test_an_unlabelled_test_split_gives_a_submission(ckpt, tmp_path):
    assert "no labels" in run("evaluate", ckpt, "split=test", f"run_dir={tmp_path / 'e'}").succeeded().output
    assert (tmp_path / "e/submission/sequences/11/predictions/000000.label").stat().st_size == 4 * 1500


def test_predict_writes_an_id_for_every_point_of_every_file(ckpt, tmp_path):
    np.save(tmp_path / "holes.npy", [[2, 0, 0, 0.5], [np.nan, 0, 0, 0.5], [1, 0, 0, 0.5], [0, 0, 0, 0.5]])
    (tmp_path / "empty.bin").touch()
    run("predict", ckpt, f"input={tmp_path}", f"output={tmp_path / 'out'}").succeeded()
    assert (np.fromfile(tmp_path / "out/holes.label", "<u4") >= 10).tolist() == [True, False, True, False]
    assert (tmp_path / "out/empty.label").read_bytes() == b""
    run("predict", ckpt, f"input={tmp_path}", f"output={tmp_path / 'out'}", "format=txt").refused("label, las or mcap")


def test_a_resumed_run_keeps_its_calibration_and_kernels(trained, tmp_path, no_calibration):
    last = trained / "run/checkpoints/last.ckpt"
    run("train", f"resume={last}", "trainer.max_epochs=2", f"run_dir={tmp_path / 'more'}").succeeded()
    before, after = pcdet_lite.load(last), pcdet_lite.load(tmp_path / "more/checkpoints/last.ckpt")
    assert after.hparams == before.hparams
    assert torch.equal(after.encoder.stem.conv.kernel_points, before.encoder.stem.conv.kernel_points)
    assert not torch.equal(after.encoder.stem.conv.weight, before.encoder.stem.conv.weight)


def test_the_s3dis_recipe_trains_and_scores(tmp_path):
    scene = yard("room", 300, side=1.0)
    text = ["".join(f"{x} {y} {z} 9 99 200\n" for x, y, z in scene.xyz[scene.point_labels == n]) for n in (0, 1)]
    for frame in ("Area_1/office_1", "Area_5/office_1"):
        write_room(tmp_path / "data", frame, {"floor_1": text[0], "wall_1": text[1]})
    narrow = "model.stages=[{width:8,blocks:1},{width:8,blocks:1,deform_radius:5}]"
    where = (f"data.root={tmp_path / 'data'}", f"run_dir={tmp_path / 'run'}")
    run("train", "experiment=kpconv_s3dis", narrow, *where, *ONE_STEP).succeeded()
    assert scores(tmp_path / "run")["s3dis/mIoU"] == pytest.approx(scores(tmp_path / "run")["val/mIoU"] * 2 / 13)


@pytest.mark.parametrize("preset", ["kpconv_deform_small", "kpconv_det_small"])
def test_a_small_preset_trains_on_the_demo(preset, tmp_path):
    run("train", f"model={preset}", *FEW_FRAMES, *ONE_STEP, f"run_dir={tmp_path / 'run'}").succeeded()
    monitor = compose_preset("model", preset).get("monitor", "val/mAP")
    assert monitor in scores(tmp_path / "run")
