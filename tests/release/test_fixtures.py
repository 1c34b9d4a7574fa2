"""Runs that earlier releases saved must open whole."""

import shutil

import hydra
import numpy as np
import pytest
import torch
from hydra.experimental.callback import Callback

from pcdet_lite.models.serialization import FORMAT_VERSION
from tests.commands import run
from tests.release.make_fixtures import FIXTURES, MODELS, prediction

saved_runs = pytest.mark.parametrize(
    "saved", sorted([*FIXTURES.glob("format_*/*"), *FIXTURES.glob("refiner_*")]), ids=lambda path: path.name
)


def test_today_s_format_has_its_fixtures():
    assert {path.name for path in (FIXTURES / f"format_{FORMAT_VERSION}").iterdir()} == set(MODELS)


@saved_runs
def test_a_released_checkpoint_predicts_as_it_did(saved):
    found, expected = prediction(saved / "checkpoints/last.ckpt"), np.load(saved / "expected.npy")
    assert len(expected) > 0
    if expected.ndim == 1:
        assert (found == expected).mean() > 0.995  # another processor may round a near-tie the other way
    else:
        assert found == pytest.approx(expected, abs=2e-3)


@saved_runs
def test_a_released_run_resumes_and_its_config_trains_again(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(saved, tmp_path / "old")
    short, last = ("trainer.limit_val_batches=0", "trainer.max_epochs=2"), tmp_path / "old/checkpoints/last.ckpt"
    steps = torch.load(last, weights_only=True)["global_step"]
    run("train", f"resume={last}", *short, f"trainer.max_steps={steps + 1}").succeeded()
    assert torch.load(last, weights_only=True)["global_step"] == steps + 1

    again = (f"--config-path={saved}", "--config-name=config", f"run_dir={tmp_path / 'new'}", "trainer.max_steps=1")
    run("train", *again, *short).succeeded()
    assert (tmp_path / "new/checkpoints/last.ckpt").is_file()


@pytest.mark.parametrize("saved", sorted(FIXTURES.glob("chips_*/*")), ids=lambda path: path.parent.name)
def test_a_released_run_on_chips_resumes_with_its_best_score_and_its_mined_places(saved, tmp_path):
    shutil.copytree(saved, tmp_path / "old")
    last = tmp_path / "old/checkpoints/last.ckpt"
    shutil.copy(last, last.with_name("best.ckpt"))
    before = torch.load(last, weights_only=True)
    assert before["callbacks"]["Mining"]["mined"]
    assert before["callbacks"]["Saving"]["best"] is not None
    assert prediction(last) == pytest.approx(np.load(saved / "expected.npy"), abs=2e-3)

    one_more = ("trainer.limit_val_batches=0", "trainer.max_epochs=4", f"trainer.max_steps={before['global_step'] + 1}")
    run("train", f"resume={last}", *one_more).succeeded()
    after = torch.load(last, weights_only=True)
    assert after["global_step"] == before["global_step"] + 1
    for callback in ("Mining", "Saving"):
        saved_state = before["callbacks"][callback]
        assert {key: after["callbacks"][callback][key] for key in saved_state} == saved_state


def test_the_sweep_callback_keeps_the_path_that_copies_of_train_yaml_name():
    assert issubclass(hydra.utils.get_class("pcdet_lite.runs.command.Sweeping"), Callback)
