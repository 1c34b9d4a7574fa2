import sys

import numpy as np
import pytest
import torch
from omegaconf import OmegaConf

import pcdet_lite
from pcdet_lite.data import DetectionDataModule
from pcdet_lite.models import SSD3D
from tests.commands import FEW_FRAMES, TINY, run
from tests.models.tiny import quiet_trainer, tiny_model
from tests.scenes import InMemory, street, streets

PLUGIN = """
from pathlib import Path
from pcdet_lite.models import SSD3D

class MyModel(SSD3D):
    pass

class Lift:
    def __init__(self, by: float):
        self.by = by

    def __call__(self, scene, rng):
        scene.xyz[:, 2] += self.by
        return scene
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    (tmp_path / "my_plugin.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    yield "my_plugin"
    sys.modules.pop("my_plugin", None)


def edited(trained, path, **changes):
    content = torch.load(trained.ckpt, weights_only=True)
    content["pcdet_lite"].update(changes)
    torch.save(content, path)
    return path


def test_a_checkpoint_from_a_plain_trainer_loads_with_weights_only_and_predicts_alike(tmp_path):
    data = DetectionDataModule(InMemory(streets(3)), num_workers=0)
    tiny = tiny_model(data)
    awkward = {"max_shift": OmegaConf.create([3.0, 3.0, 2.0]), "score_threshold": np.float32(0)}
    model, trainer = SSD3D(data.spec, **dict(tiny.hparams) | awkward), quiet_trainer()
    trainer.fit(model, data)
    trainer.save_checkpoint(tmp_path / "own.ckpt")
    before, after = model.predict(street("a")), pcdet_lite.load(tmp_path / "own.ckpt").predict(street("a"))
    assert len(before) > 0
    assert np.array_equal(before.boxes, after.boxes)


def test_a_plugin_s_model_and_transform_train_and_load_only_when_listed(tmp_path, plugin):
    own = ("model._target_=my_plugin.MyModel", "data.transforms=[{_target_:my_plugin.Lift,by:0.1}]")
    run("train", *TINY, *FEW_FRAMES, *own, f"run_dir={tmp_path / 'run'}").succeeded()
    ckpt = tmp_path / "run/checkpoints/best.ckpt"
    with pytest.raises(pcdet_lite.UserError, match=r"plugins=\[my_plugin\]"):
        pcdet_lite.load(ckpt)
    assert type(pcdet_lite.load(ckpt, plugins=[plugin])).__name__ == "MyModel"


@pytest.mark.parametrize(
    "target", ["os.makedirs", "pcdet_lite.checkpoints.load.Path", "my_plugin.Path", "unlisted.Thing"]
)
def test_a_checkpoint_that_names_a_foreign_class_runs_nothing(trained, tmp_path, plugin, target):
    (tmp_path / "unlisted.py").write_text("raise SystemExit('imported')")
    settings = {"_target_": "pcdet_lite.models.SSD3D", "layers": [{"_target_": target, "name": str(tmp_path / "made")}]}
    with pytest.raises(pcdet_lite.UserError, match=f"names {target}"):
        pcdet_lite.load(edited(trained, tmp_path / "a.ckpt", model=settings), plugins=[plugin])
    assert not (tmp_path / "made").exists()


def test_a_newer_format_asks_for_an_upgrade(trained, tmp_path):
    with pytest.raises(pcdet_lite.UserError, match=r"format version 99.*Upgrade"):
        pcdet_lite.load(edited(trained, tmp_path / "a.ckpt", format_version=99))


def test_a_cut_file_and_another_program_s_checkpoint_are_named(trained, tmp_path):
    (tmp_path / "cut.ckpt").write_bytes(trained.ckpt.read_bytes()[:5000])
    torch.save({"model_state": {}}, tmp_path / "other.pth")
    for name, cause in (("cut.ckpt", "cut short"), ("other.pth", "not written by pcdet-lite")):
        with pytest.raises(pcdet_lite.UserError, match=f"{name}.*{cause}"):
            pcdet_lite.load(tmp_path / name)
