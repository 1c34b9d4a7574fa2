"""Runs that earlier releases saved must open whole."""

import shutil

import numpy as np
import pytest
import torch

from pcdet_lite.models.record import FORMAT_VERSION
from tests.commands import run
from tests.release.make_fixtures import FIXTURES, MODELS, prediction

saved_runs = pytest.mark.parametrize("saved", sorted(FIXTURES.glob("format_*/*")), ids=lambda path: path.name)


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
