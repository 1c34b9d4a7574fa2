import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from omegaconf import OmegaConf

import pcdet_lite
from pcdet_lite.checkpoints.load import read_checkpoint
from pcdet_lite.checkpoints.migrations import MIGRATIONS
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


def test_a_checkpoint_with_zeroed_weights_fails_its_checksums(trained, tmp_path):
    content = torch.load(trained.ckpt, weights_only=True)
    content["state_dict"]["marked"] = torch.full([2048], 7, dtype=torch.uint8)
    torch.save(content, tmp_path / "a.ckpt")
    (tmp_path / "a.ckpt").write_bytes((tmp_path / "a.ckpt").read_bytes().replace(b"\7" * 2048, bytes(2048)))
    assert not torch.load(tmp_path / "a.ckpt", weights_only=True)["state_dict"]["marked"].any()
    with pytest.raises(pcdet_lite.UserError, match=r"a\.ckpt.*damaged"):
        pcdet_lite.load(tmp_path / "a.ckpt")


def test_a_stock_callback_in_the_config_hinders_only_a_resume_that_does_not_name_it(tmp_path):
    callback = "trainer.callbacks=[{_target_: lightning.pytorch.callbacks.ModelSummary}]"
    run("train", *TINY, *FEW_FRAMES, callback, f"run_dir={tmp_path / 'run'}").succeeded()
    last = tmp_path / "run/checkpoints/last.ckpt"
    assert isinstance(pcdet_lite.load(last), SSD3D)
    run("evaluate", f"ckpt={last}", f"run_dir={tmp_path / 'scored'}").succeeded()
    run("train", f"resume={last}").refused("ModelSummary", "plugins=[lightning.pytorch.callbacks]")
    run("train", f"resume={last}", callback).succeeded()


def test_evaluate_builds_no_foreign_class_from_the_saved_data_settings(trained, tmp_path):
    config = torch.load(trained.ckpt, weights_only=True)["pcdet_lite"]["config"]
    config["data"]["transforms"] = [{"_target_": "os.makedirs", "name": str(tmp_path / "made")}]
    ckpt = edited(trained, tmp_path / "a.ckpt", config=config)
    for command, key in (("evaluate", "ckpt"), ("train", "resume")):
        run(command, f"{key}={ckpt}", f"run_dir={tmp_path / 'run'}").refused("os.makedirs")
    assert not (tmp_path / "made").exists()


def test_an_earlier_format_is_migrated_for_loading_and_for_resuming(trained, tmp_path, monkeypatch):
    shutil.copytree(trained.folder, tmp_path / "run")
    last = tmp_path / "run/checkpoints/last.ckpt"
    content = torch.load(last, weights_only=True)
    content["pcdet_lite"]["format_version"], content["weights"] = 0, content.pop("state_dict")
    torch.save(content, last)
    monkeypatch.setitem(MIGRATIONS, 0, lambda old: old | {"state_dict": old["weights"]})
    assert all(
        torch.equal(tensor, content["weights"][name]) for name, tensor in pcdet_lite.load(last).state_dict().items()
    )
    steps = content["global_step"] + 1
    run("train", f"resume={last}", "trainer.max_epochs=2", f"trainer.max_steps={steps}").succeeded()
    assert torch.load(last, weights_only=True)["global_step"] == steps


def test_another_range_keeps_the_z_of_a_voxel_grid_and_frees_that_of_a_point_model():
    fixtures, taller = Path(__file__).parents[1] / "release/fixtures/format_1", [-20, -10, -30, 20, 10, 30]
    voxels, points = (
        read_checkpoint(fixtures / f"tiny_{name}/checkpoints/last.ckpt") for name in ("centerpoint", "3dssd")
    )
    assert voxels.with_range(taller).model().data.point_range == (-20, -10, -3, 20, 10, 3)
    assert points.with_range(taller).model().data.point_range == tuple(taller)
