import csv
import json

import pytest

from pcdet_lite.engine.callbacks.checkpointing import Monitor
from pcdet_lite.metrics.report import lower_is_better
from tests.processes import PRESETS, saved, train


def losses(folder):
    with (folder / "metrics.csv").open() as file:
        return [float(row["train/loss"]) for row in csv.DictReader(file) if row["train/loss"]]


@pytest.mark.parametrize("model", PRESETS)
def test_bf16_trains_every_model_with_float32_losses(tmp_path, model):
    train(
        tmp_path, "trainer.precision=bf16-mixed", "trainer.max_epochs=1", model=model, HAZARDS="check_types 0"
    ).succeeded()
    assert saved(tmp_path)["global_step"] == 4


@pytest.mark.parametrize("optimizer", ["sgd", "muon"])
def test_the_other_optimizers_take_clipped_gradients_in_bf16(tmp_path, optimizer):
    options = ("trainer.precision=bf16-mixed", "trainer.gradient_clip_val=1.0", "trainer.max_epochs=1")
    train(tmp_path, *options, f"++optimizer.name={optimizer}").succeeded()
    assert saved(tmp_path)["global_step"] == 4


def test_a_precision_that_would_round_the_points_is_refused(tmp_path):
    train(tmp_path, "trainer.precision=bf16-true").refused("trainer.precision", "bf16-mixed")


def test_the_overfit_preset_learns_a_few_frames_and_scores_the_same(tmp_path):
    options = ("debug=overfit", "overfit_frames=2", "data.epoch_size=60", "trainer.max_epochs=1", "optimizer.lr=0.05")
    outcome = train(tmp_path, *options, model="tiny_kpconv", PICTURES="1").succeeded()
    assert "Validation: 2 frames that are also trained on" in outcome.output
    assert [path.name for path in (tmp_path / "pictures").iterdir()] == ["step000030_000.png"]
    assert json.loads((tmp_path / "metrics.json").read_text())["val/mIoU"] > 80


def test_lightnings_own_overfit_batches_repeats_one_batch(tmp_path):
    train(tmp_path, "trainer.overfit_batches=1", "optimizer.lr=1e-12").succeeded()
    assert losses(tmp_path) == pytest.approx([losses(tmp_path)[0]] * 3)


def test_the_profile_preset_lists_the_costliest_ops_and_leaves_a_trace(tmp_path):
    assert str(tmp_path / "profile") in train(tmp_path, "debug=profile", "data.epoch_size=20").succeeded().output
    assert "aten::" in (tmp_path / "profile" / "fit-profile.txt").read_text()
    [trace] = (tmp_path / "profile").glob("*.pt.trace.json")
    assert "farthest_point_sample" in trace.read_text()


def test_a_run_stops_early_and_stays_stopped_until_it_gets_more_patience(tmp_path):
    stuck = ("optimizer.lr=1e-12", "model.score_threshold=1.0", "trainer.max_epochs=9", "resume=auto")
    for patience, epochs in [(2, 3), (2, 3), (3, 4)]:
        train(tmp_path, *stuck, f"patience={patience}").succeeded()
        assert saved(tmp_path)["global_step"] == 4 * epochs
        assert (tmp_path / "metrics.json").exists()


@pytest.mark.parametrize(("name", "sign"), [("val/mAP", 1), ("nuscenes/mATE", -1)])
def test_the_best_is_the_latest_of_the_highest_scores_or_lowest_errors(name, sign):
    monitor = Monitor(name, patience=2)
    seen = [(monitor.update({name: sign * score}), monitor.exhausted) for score in (1, 0, 2, 2, 1)]
    assert seen == [(True, False), (False, False), (True, False), (True, False), (False, True)]


def test_a_class_name_does_not_turn_a_score_into_an_error():
    assert not any(map(lower_is_better, ["val/AP/GATE", "val/IoU/glossy", "val/AP/STATE", "nuscenes/NDS"]))
