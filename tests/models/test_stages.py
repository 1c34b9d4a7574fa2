import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import pcdet_lite
from pcdet_lite import nn
from pcdet_lite.data import DetectionDataModule
from pcdet_lite.models import CenterPoint, VoxelDetector
from pcdet_lite.structures import UserError
from tests.commands import CONF, FEW_FRAMES, run
from tests.models import own_stages as own
from tests.models.tiny import quiet_trainer, tiny_model
from tests.scenes import RANGE, InMemory, street, streets

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def data():
    return DetectionDataModule(InMemory(streets(3)), point_range=RANGE, batch_size=2, num_workers=0)


def reloaded(model, data, path):
    """The model after one step, from its checkpoint. It must predict what the model does."""
    trainer = quiet_trainer(max_steps=1, limit_val_batches=0)
    trainer.fit(model, data)
    trainer.save_checkpoint(path / "a.ckpt")
    again = pcdet_lite.load(path / "a.ckpt", plugins=[own.__name__, __name__])
    before, after = (one.predict(street("a"), score_threshold=0).boxes for one in (model, again))
    assert len(before)
    np.testing.assert_array_equal(after, before)
    return again


@pytest.mark.parametrize(
    ("preset", "name", "stage"),
    [
        ("tiny_centerpoint", "voxel_encoder", partial(own.MaxEncoder, width=3)),
        ("tiny_centerpoint", "backbone_3d", own.VoxelMixer),
        ("tiny_centerpoint_pillar", "backbone_3d", partial(nn.SparseBackbone, stages=[nn.SparseStage(4)])),
        ("tiny_centerpoint", "backbone_bev", partial(own.OneConv, width=5)),
        ("tiny_centerpoint", "head", own.OneBoxHead),
        ("tiny_3dssd", "backbone", own.FirstPoints),
        ("tiny_3dssd", "head", own.OneBoxHead),
        ("tiny_kpconv_det", "head", partial(nn.VoteHead, widths=[5], suppression=nn.NMS("rotated", 0.1, 3))),
    ],
)
def test_one_replaced_stage_learns_and_survives_a_checkpoint(data, tmp_path, preset, name, stage):
    model = tiny_model(data, preset, **{name: stage})
    before = next(getattr(model, name).parameters()).clone()
    again = getattr(reloaded(model, data, tmp_path), name)
    assert type(again) is partial(stage).func
    assert not torch.equal(next(again.parameters()), before)


def test_with_no_bev_backbone_the_head_gets_the_voxels_and_no_map_limits_the_grid(data, tmp_path):
    model = VoxelDetector(data.spec, (0.01, 0.01, 1.0), nn.VoxelEncoder, own.VoxelMixer, None, own.OneBoxHead)
    assert reloaded(model, data, tmp_path).head.in_features == 3


def test_each_stage_chooses_its_own_auto_settings(data):
    encoder = {"_target_": f"{own.__name__}.MaxEncoder", "_partial_": True, "width": "auto"}
    head = {"_target_": f"{own.__name__}.OneBoxHead", "_partial_": True}
    assert tiny_model(data, "tiny_centerpoint", voxel_encoder=encoder).voxel_encoder.out_channels == 6
    assert list(CenterPoint.choose(data.spec, data.stats, {"head": head})) == []


@pytest.mark.parametrize(
    ("preset", "settings", "words"),
    [
        ("tiny_centerpoint", {"head": lambda channels, data: None}, r"model\.head must be a class.*lambda"),
        ("tiny_centerpoint", {"backbone_bev": partial(own.OneConv, width=object())}, r"model\.backbone_bev must be"),
        ("tiny_centerpoint", {"backbone_bev": partial(own.OneConv, 4)}, r"model\.backbone_bev must be"),
        ("tiny_centerpoint", {"backbone_bev": torch.nn.Identity}, "no out_channels and no size_multiple"),
        ("tiny_3dssd", {"head": torch.nn.Identity}, "no losses and no decode"),
        (
            "tiny_centerpoint",
            {"head": partial(nn.VoteHead, widths=[4], suppression=nn.NMS("rotated", 0.1, 3))},
            "takes candidate points, but this model gives its head a bird's-eye-view map",
        ),
    ],
)
def test_a_stage_that_cannot_work_or_be_saved_is_refused_by_the_constructor(data, preset, settings, words):
    with pytest.raises(UserError, match=words):
        tiny_model(data, preset, **settings)


class Subclassed(CenterPoint):
    def __init__(self, data):
        super().__init__(data, (2.0, 2.0), [nn.BevStage(4, 1, 0, 4)], 1, lambda *given: own.OneBoxHead(*given))
        self.backbone_bev = own.OneConv(self.voxel_encoder.out_channels, 4)


def test_a_subclass_builds_its_stages_as_it_likes(data, tmp_path):
    assert type(reloaded(Subclassed(data.spec), data, tmp_path).backbone_bev) is own.OneConv


def test_assigning_a_stage_that_the_checkpoint_would_not_rebuild_is_refused(data):
    model = tiny_model(data, "tiny_centerpoint")
    with pytest.raises(UserError, match=r"head=\.\.\."):
        model.head = own.OneBoxHead(8, data.spec)
    model.head = tiny_model(data, "tiny_centerpoint").head


def test_the_example_backbone_is_short_and_builds_from_python(capsys):
    assert len((EXAMPLES / "own_backbone.py").read_text().splitlines()) < 40
    runpy.run_path(str(EXAMPLES / "own_backbone.py"), run_name="__main__")
    assert "(backbone_bev): Dilated(" in capsys.readouterr().out


def test_the_example_backbone_trains_resumes_and_starts_another_run_from_the_command_line(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    plugins, last = "plugins=[own_backbone]", tmp_path / "a/checkpoints/last.ckpt"
    stage = "model.backbone_bev={_target_: own_backbone.Dilated, _partial_: true, width: 4}"
    command = (f"--config-dir={CONF}", "model=tiny_centerpoint_pillar", "logger=csv", *FEW_FRAMES, plugins, stage)
    run("train", *command, f"run_dir={tmp_path / 'a'}").succeeded()
    assert "Resuming" in run("train", f"resume={last}", plugins, "trainer.max_epochs=2").succeeded().output
    tuned = run("train", *command, f"init_from={last}", f"run_dir={tmp_path / 'b'}").succeeded()
    model = pcdet_lite.load(tmp_path / "b/checkpoints/last.ckpt", plugins=["own_backbone"])
    assert f"Loaded {len(model.state_dict())} of" in tuned.output
    assert model.backbone_bev.out_channels == 12
