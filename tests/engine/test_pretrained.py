"""`init_from` with no `model=`, from the command line."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import pcdet_lite
from pcdet_lite import api
from pcdet_lite.config.compose import compose_preset
from pcdet_lite.config.presets import preset_of
from pcdet_lite.engine.pretrained import CHANGED_SHARE
from tests.checkpoints.importers.naive_openpcdet import Peer, cloud, config
from tests.commands import run
from tests.folders import moved, write_folder
from tests.scenes import street

QUICK = (
    "logger=csv",
    "report=false",
    "trainer.max_steps=1",
    "trainer.accelerator=cpu",
    "data.num_workers=0",
    "data.batch_size=2",
)


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    """A pillar network for Boat and Buoy that takes intensity, from 2 m below the origin to 4 m above."""
    folder = tmp_path_factory.mktemp("pretrained")
    peer = Peer(config({"NAME": "DynPillarVFE", "NUM_FILTERS": [8]}), cloud(20))
    return api.convert(*peer.save(folder), folder / "our.ckpt").checkpoint


def fine_tune(pretrained, tmp_path, scenes, *overrides):
    root = write_folder(tmp_path / "data", scenes)
    keys = (f"init_from={pretrained}", "data=folder", f"data.root={root}", f"run_dir={tmp_path / 'run'}")
    return run("train", *keys, *QUICK, *overrides)


def last(tmp_path):
    return tmp_path / "run/checkpoints/last.ckpt"


def test_the_network_comes_along_with_its_voxels_and_scales(pretrained, tmp_path):
    large = [moved(street(name, names=["ship"]), scale=4) for name in "ab"]  # alone, these get another length scale
    fine_tune(pretrained, tmp_path, large).succeeded()
    before, after = pcdet_lite.load(pretrained), pcdet_lite.load(last(tmp_path))
    assert after.data.classes == ("ship",)
    assert after.grid.size[:2] == pytest.approx(before.grid.size[:2])  # the pillars grow taller, to hold the ships
    assert (after.data.length_scale, after.data.feature_scaling) == (1, ((0, 1),))


@pytest.mark.parametrize(("name", "more"), [("BOAT", ()), ("boat", ("data.class_map={boat:vessel}",))])
def test_a_known_class_keeps_its_outputs_under_any_name(pretrained, tmp_path, name, more):
    scenes = [street(frame, names=[name]) for frame in "ab"]
    assert "(from Boat)" in fine_tune(pretrained, tmp_path, scenes, "optimizer.lr=1e-9", *more).succeeded().output
    before, after = (torch.load(path)["state_dict"] for path in (pretrained, last(tmp_path)))
    torch.testing.assert_close(after["head.heat.0.1.weight"], before["head.heat.0.1.weight"][1:])  # after Buoy
    torch.testing.assert_close(after["head.codes.2.1.weight"], before["head.codes.2.1.weight"])


def test_a_feature_that_the_data_lacks_is_filled_and_the_run_resumes(pretrained, tmp_path):
    bare = [replace(street(frame), features={}) for frame in "ab"]
    assert "no intensity, so the model gets 0" in fine_tune(pretrained, tmp_path, bare).succeeded().output
    assert pcdet_lite.load(last(tmp_path)).data.features == ("intensity",)
    fine_tune(pretrained, tmp_path, bare, "resume=auto", "trainer.max_steps=2").succeeded()
    assert torch.load(last(tmp_path))["global_step"] == 2
    run("evaluate", f"ckpt={last(tmp_path)}", f"run_dir={tmp_path / 'scores'}").succeeded()


def test_frozen_stages_keep_their_weights_and_statistics(pretrained, tmp_path):
    scenes = [street(frame, names=["Boat"]) for frame in "ab"]
    fine_tune(pretrained, tmp_path, scenes, "model.freeze=[encoder]").refused("voxel_encoder, backbone_bev, head")
    fine_tune(pretrained, tmp_path, scenes, "model.freeze=[voxel_encoder,backbone_bev]").succeeded()
    before, after = (torch.load(path)["state_dict"] for path in (pretrained, last(tmp_path)))
    changed = {name.partition(".")[0] for name in before if not np.array_equal(before[name], after[name])}
    assert changed == {"head"}


def test_a_converted_checkpoint_is_scored_on_a_folder(pretrained, tmp_path):
    root = write_folder(tmp_path / "data", [street(frame, names=["Boat"]) for frame in "ab"])
    scores = api.evaluate(pretrained, data="folder", overrides={"data.root": root}, run_dir=tmp_path / "run").scores
    assert "val/mAP" in scores


def test_a_preset_with_a_changed_key_keeps_its_recipe():
    model = compose_preset("model", "centerpoint_pillar_small")["model"] | {"score_threshold": 0.123}
    assert (preset_of(model), preset_of(model, CHANGED_SHARE)) == (None, "centerpoint_pillar_small")


def test_a_typed_feature_scaling_replaces_the_checkpoints(pretrained, tmp_path):
    scenes = [street(frame, names=["Boat"]) for frame in "ab"]
    fine_tune(pretrained, tmp_path, scenes, "data.feature_scaling={intensity:[100,50]}").succeeded()
    assert pcdet_lite.load(last(tmp_path)).data.feature_scaling == ((100, 50),)
