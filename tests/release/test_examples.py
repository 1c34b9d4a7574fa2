import json
import runpy
import sys
from pathlib import Path

import pcdet_lite
from tests.commands import run

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_our_modules_train_and_score_in_a_plain_trainer(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / "own_trainer.py"), run_name="__main__")
    assert "val/mAP" in capsys.readouterr().out
    assert pcdet_lite.load("own.ckpt").data.classes == ("Car",)


def test_a_dataset_and_a_head_from_outside_the_package_learn_and_load_as_plugins(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "plugin")
    choices = (f"--config-dir={EXAMPLES / 'plugin/conf'}", "data=crates", "model=crate_finder", "logger=csv")
    run("train", *choices, f"run_dir={tmp_path / 'run'}").succeeded()
    del sys.modules["crates"]
    evaluation = ("evaluate", f"ckpt={tmp_path / 'run/checkpoints/best.ckpt'}", f"run_dir={tmp_path / 'scored'}")
    run(*evaluation).refused("plugins=[crates]")
    run(*evaluation, "plugins=[crates]").succeeded()
    assert json.loads((tmp_path / "scored/metrics.json").read_text())["val/mAP"] > 50
