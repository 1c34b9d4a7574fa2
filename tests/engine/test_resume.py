import csv
import json
import shlex
import shutil
import signal

import pytest
import torch

from tests.processes import FAMILIES, Process, saved, settings, train, train_ranks

RESUME = ("resume=auto", "checkpoint_every=1")


def curves(folder):
    """metrics.csv without its timings."""
    with (folder / "metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    return [
        {k: v for k, v in row.items() if v and k not in ("train/frames_per_second", "train/data_wait")} for row in rows
    ]


def assert_same_run(one, other):
    for name in ("last", "best"):
        a, b = saved(one, name), saved(other, name)
        assert a["global_step"] == b["global_step"]
        torch.testing.assert_close(a["state_dict"], b["state_dict"], rtol=0, atol=0)
    assert (one / "metrics.json").read_text() == (other / "metrics.json").read_text()
    assert [row for row in curves(one) if "train/loss" not in row] == [
        row for row in curves(other) if "train/loss" not in row
    ]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    train(folder).succeeded()
    return folder


@pytest.fixture
def finished(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "finished")


@pytest.mark.parametrize("model", FAMILIES)
@pytest.mark.parametrize("run", [train, train_ranks], ids=["alone", "ddp"])
def test_a_run_killed_in_mid_epoch_ends_with_the_weights_of_an_unbroken_one(tmp_path, model, run):
    # Five batches an epoch, so that its last step accumulates fewer.
    frames = 10 if run is train else 19
    options = (*RESUME, "trainer.accumulate_grad_batches=2", f"data.epoch_size={frames}", "trainer.max_epochs=2")
    options += ("trainer.check_val_every_n_epoch=2",)
    run(tmp_path / "whole", *options, model=model).succeeded()
    assert run(tmp_path / "broken", *options, model=model, HAZARDS="kill 8").status == -signal.SIGKILL
    assert saved(tmp_path / "broken")["global_step"] == 4
    run(tmp_path / "broken", *options, "data.num_workers=2", model=model).succeeded()
    assert saved(tmp_path / "broken")["global_step"] == 6
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


def test_three_ranks_resume_exactly_too(tmp_path):
    """The order in which three gradients are summed shows in the last bit."""
    options = (*RESUME, "data.epoch_size=24", "trainer.max_epochs=1")
    train_ranks(tmp_path / "whole", *options, count=3).succeeded()
    assert train_ranks(tmp_path / "broken", *options, count=3, HAZARDS="kill 2").status == -signal.SIGKILL
    assert saved(tmp_path / "broken")["global_step"] == 2
    train_ranks(tmp_path / "broken", *options, count=3).succeeded()
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


@pytest.mark.parametrize("length", [(), ("trainer.max_epochs=-1", "trainer.max_steps=12")], ids=["epochs", "steps"])
def test_kills_in_a_validation_and_at_the_start_of_an_epoch_lose_no_step_and_no_row(tmp_path, unbroken, length):
    for hazard, step in [("kill val", 4), ("kill 6", 4), ("kill 8", 8)]:
        assert train(tmp_path, "resume=auto", *length, HAZARDS=hazard).status == -signal.SIGKILL
        assert saved(tmp_path)["global_step"] == step
    train(tmp_path, "resume=auto", *length).succeeded()
    assert_same_run(tmp_path, unbroken)
    assert curves(tmp_path) == curves(unbroken)
    assert [row["step"] for row in curves(tmp_path) if "train/loss" in row] == [str(step) for step in range(12)]


def test_sigterm_to_the_whole_group_saves_and_exits_non_zero(tmp_path, unbroken):
    for moment, step in [("1", 2), ("val", 4), ("7", 8)]:
        outcome = train(tmp_path, "resume=auto", "data.num_workers=1", HAZARDS=f"terminate_group {moment}")
        assert outcome.status == 143, outcome.output
        assert f"saved at step {step}" in outcome.output
        assert saved(tmp_path)["global_step"] == step
        assert not (tmp_path / "metrics.json").exists()
    train(tmp_path, "resume=auto").succeeded()
    assert_same_run(tmp_path, unbroken)


def test_ctrl_c_saves_and_prints_a_command_that_goes_on(tmp_path, unbroken):
    folder = tmp_path / "my run"
    outcome = train(folder, "data.num_workers=1", HAZARDS="interrupt_group 1")
    assert outcome.status == 130 and "Traceback" not in outcome.output, outcome.output
    assert not (folder / "checkpoints" / "best.ckpt").exists()  # nothing is scored yet
    stopped, command = outcome.output.splitlines()[-1].split("Go on with: ")
    assert "saved at step 2" in stopped
    assert shlex.split(command)[:3] == ["python", "-m", "pcdet_lite.train"]
    Process(*shlex.split(command)[3:]).wait().succeeded()
    assert_same_run(folder, unbroken)


def test_a_second_ctrl_c_stops_at_once_with_one_line(tmp_path):
    outcome = train(tmp_path, HAZARDS="interrupt_group 1,interrupt_group 1,hang 1")
    assert outcome.status == 130 and "Traceback" not in outcome.output, outcome.output
    assert outcome.output.splitlines()[-1].startswith("Interrupted.")


def test_sigterm_to_one_rank_stops_all_after_the_same_step(tmp_path):
    outcome = train_ranks(tmp_path, "data.epoch_size=16", HAZARDS="terminate_group 5 1")
    assert outcome.status == 143, outcome.output
    assert outcome.output.count("saved at step 6") == 1
    assert saved(tmp_path)["global_step"] == 6


def test_a_run_that_max_steps_ended_in_mid_epoch_goes_on_from_there(tmp_path):
    constant = ("optimizer.schedule=steps", "resume=auto")
    train(tmp_path / "whole", *constant, "trainer.max_steps=9").succeeded()
    for steps in (6, 9):
        train(tmp_path / "parts", *constant, f"trainer.max_steps={steps}").succeeded()
    whole, parts = (saved(tmp_path / name)["state_dict"] for name in ("whole", "parts"))
    torch.testing.assert_close(whole, parts, rtol=0, atol=0)


def test_a_finished_run_takes_more_epochs_from_its_checkpoint_alone(finished):
    before = curves(finished)
    more = (f"resume={finished}/checkpoints/last.ckpt", "plugins=[tests.hazards]", "trainer.max_epochs=4")
    assert "trainer.max_epochs: 3 -> 4" in Process(*more).wait().succeeded().output
    assert saved(finished)["global_step"] == 16
    assert curves(finished)[: len(before)] == before
    assert len(curves(finished)) == len(before) + 5


def test_resuming_a_finished_run_only_scores_it_again(finished, unbroken):
    train(finished, "resume=auto").succeeded()
    assert json.loads((finished / "metrics.json").read_text()) == json.loads((unbroken / "metrics.json").read_text())
    for name in ("last", "best"):
        assert saved(finished, name)["global_step"] == saved(unbroken, name)["global_step"]
        assert saved(finished, name)["optimizer_states"][0]["state"]


def test_a_branch_on_other_hardware_keeps_the_runs_length_and_leaves_its_source_alone(unbroken, tmp_path):
    before = (unbroken / "checkpoints/last.ckpt").read_bytes()
    branch = (f"resume={unbroken}/checkpoints/last.ckpt", "plugins=[tests.hazards]", f"run_dir={tmp_path}")
    Process(*branch, "trainer=ddp", "trainer.accelerator=cpu").wait().succeeded()
    trainer = saved(tmp_path, "best")["pcdet_lite"]["config"]["trainer"]
    assert (trainer["strategy"], trainer["max_epochs"]) == ("ddp", 3)
    assert (unbroken / "checkpoints/last.ckpt").read_bytes() == before


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("data.classes=[Van,Car]", ["data.classes: ['Car'] -> ['Van', 'Car']"]),
        ("model=tiny_centerpoint", ["model._target_: pcdet_lite.models.SSD3D -> pcdet_lite.models.CenterPoint"]),
        ("optimizer.name=sgd", ["optimizer.name: adamw -> sgd"]),
    ],
)
def test_resuming_as_something_else_is_refused_with_the_difference(finished, change, words):
    train(finished, "resume=auto", change).refused(*words)
    assert (finished / "metrics.json").exists()


def test_a_cut_checkpoint_is_refused_and_the_good_one_still_resumes(finished, tmp_path):
    last, best = finished / "checkpoints/last.ckpt", finished / "checkpoints/best.ckpt"
    last.write_bytes(last.read_bytes()[:5000])
    good = best.read_bytes()
    train(finished, "resume=auto").refused(last, "cut short", f"resume={best}")
    assert best.read_bytes() == good
    Process(*settings(tmp_path / "next"), f"resume={best}", "trainer.max_epochs=4").wait().succeeded()
    assert saved(tmp_path / "next")["global_step"] == 16
