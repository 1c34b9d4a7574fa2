"""What a run says of itself: its plan, its place, and its scores on the way."""

import csv
import io
import itertools
import json
import math
import re
from types import SimpleNamespace

import pytest

from pcdet_lite.config.compose import compose_request
from pcdet_lite.config.nested import CONF_DIR
from pcdet_lite.data.splits import spread
from pcdet_lite.engine.callbacks import progress, scoring
from pcdet_lite.metrics.evaluator import DetectionEvaluator
from tests import commands
from tests.processes import saved, settings

BAR = "trainer.enable_progress_bar=true"


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Three epochs of four steps, on a clock that gains 100 s each time that it is read."""
    monkeypatch.setattr(progress, "monotonic", itertools.count(0, 100).__next__)
    monkeypatch.setattr(scoring, "PICTURED_FRAMES", 0)
    return lambda *overrides: commands.run("train", *settings(tmp_path), *overrides).succeeded().output


def test_a_log_counts_epochs_from_one_and_steps_over_the_whole_run(train):
    places = re.findall(r"Epoch (\d) of 3 \((\d+)%\): step (\d+) of 12, (.*) left, loss", train(BAR))
    assert [place[:3] for place in places] == [
        (str(math.ceil(step / 4)), str(round(100 * step / 12)), str(step)) for step in range(1, 13)
    ]
    assert places[-1][3] == "0 s"


def test_a_terminal_gets_one_bar_and_messages_on_lines_of_their_own(train, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(commands, "io", SimpleNamespace(StringIO=Terminal))
    output = train(BAR)
    assert re.search(r"\rEpoch 2 of 3  50%\|.*\| step 6 of 12", output)
    shown = [line.rpartition("\r")[2] for line in output.split("\n")]
    assert sum(line.startswith("Step ") for line in shown) == 3
    assert not [line for line in shown if "%|" in line]


@pytest.mark.parametrize(("seconds", "text"), [(42.4, "42 s left"), (301, "5 min left"), (7190, "2 h 0 min left")])
def test_the_time_left_is_in_the_unit_that_suits_it(seconds, text):
    assert progress.describe_time(seconds) == text


def test_the_plan_names_the_examples_the_batch_the_length_the_split_and_the_folder(train, tmp_path):
    batches = ("trainer.accumulate_grad_batches=2", "data.batch_size=2", "data.epoch_size=12")
    output = train(*batches, "trainer.max_steps=2")
    for line in [
        "Examples: whole scans",
        "Batch size: 2 at a time on each device, and 4 a step",
        "Length: 3 epoch(s) of 3 steps or 2 steps, whichever ends first",
        "Validation: 3 frames from the dataset's own validation split, after each epoch and at the end",
        f"Saving to: {tmp_path}",
    ]:
        assert line in output


def test_part_of_the_frames_pick_the_best_and_all_give_the_final_scores(train, tmp_path, monkeypatch):
    scored, report = [], DetectionEvaluator.report

    def counted(self, records, split):
        scored.append(len(records))
        return report(self, records, split)

    monkeypatch.setattr(DetectionEvaluator, "report", counted)
    output = train("monitor_frames=2")
    assert "2 of them after each epoch, and all at the end" in output
    assert scored == [2, 2, 2, 3]
    assert output.count("\nStep ") == 3
    with (tmp_path / "metrics.csv").open() as file:
        *earlier, last = (float(row["val/mAP"]) for row in csv.DictReader(file) if row["val/mAP"])
    assert len(earlier) == 3
    assert json.loads((tmp_path / "metrics.json").read_text())["val/mAP"] == pytest.approx(last)
    assert saved(tmp_path)["callbacks"]["Saving"]["frames"] == 2


def test_a_run_that_never_validates_still_ends_with_a_best_checkpoint(train, tmp_path):
    train("trainer.limit_val_batches=0")
    assert saved(tmp_path, "best")["global_step"] == 12


def test_a_part_of_a_split_is_spread_over_all_of_it():
    assert spread(list("abcdefghi"), 3) == ["a", "d", "g"]
    assert spread(list("abcdefghi"), 5) == ["a", "b", "d", "f", "h"]
    assert spread(list("ab"), 3) == spread(list("ab"), None) == ["a", "b"]


@pytest.mark.parametrize("preset", sorted(path.stem for path in CONF_DIR.glob("model/*_small.yaml")))
def test_a_small_preset_scores_early_and_often_enough_for_a_curve(preset):
    trainer = compose_request("train", {"model": preset}).config["trainer"]
    assert trainer["max_epochs"] / trainer["check_val_every_n_epoch"] >= 8
