"""Runs and subclasses from before the small presets gained their keys."""

import pytest
import torch
import yaml

import pcdet_lite
from pcdet_lite import api
from pcdet_lite.config.nested import get_key
from pcdet_lite.config.revisions import drop_unnamed_keys
from pcdet_lite.data import Demo, DetectionDataModule
from pcdet_lite.models import CenterPoint
from tests.release.test_presets import IMPROVED, REFINED

PILLARS = "centerpoint_pillar_small"
QUICK = {"data.train_frames": 2, "data.val_frames": 1, "data.epoch_size": 2, "trainer.limit_val_batches": 0}


def train(preset, folder, overrides=(), **keys):
    api.train(preset, overrides=QUICK | dict(overrides), logger="csv", report=False, run_dir=folder, **keys)
    return yaml.safe_load((folder / "config.yaml").read_text())


def forget(folder, keys):
    """Make a run's checkpoint one of a release that lacked these keys."""
    content = torch.load(ckpt := folder / "checkpoints/last.ckpt")
    for key in keys:
        section, _, name = key.rpartition(".")
        for record in (content["pcdet_lite"]["config"], content["pcdet_lite"]):
            (get_key(record, section) or {}).pop(name, None)
    torch.save(content, ckpt)
    return ckpt


@pytest.mark.parametrize(
    ("preset", "first"), [("3dssd_small", True), (PILLARS, True), (PILLARS, False), ("kpconv_deform_small", False)]
)
def test_a_run_of_a_small_preset_as_it_was_released_resumes_and_fine_tunes_under_that_name(preset, first, tmp_path):
    was = {key: None for key in REFINED[preset] | (IMPROVED[preset] if first else {}) if key.startswith("model.")}
    was |= {"trainer.max_epochs": 1} | ({"optimizer.freeze_norms": 0.0} if first else {})
    train(preset, tmp_path / "run", was)
    ckpt = forget(tmp_path / "run", set(was) - {"trainer.max_epochs"})

    for _ in range(2):  # as a requeued job does
        config = train(preset, tmp_path / "new", {"trainer.max_steps": 1}, init_from=ckpt, resume="auto")
        assert config["model"].get("refiner_width") == REFINED[preset].get("model.refiner_width")
    config = train(preset, tmp_path / "run", resume="auto")
    assert {key: get_key(config, key) for key in was} == was
    assert train(preset, tmp_path / "run", {"trainer.max_epochs": 2}, resume="auto")["model"] == config["model"]
    assert train(preset, tmp_path / "run", resume="auto")["trainer"]["max_epochs"] == 2


def test_a_fine_tune_of_the_checkpoint_s_own_network_keeps_its_length(tmp_path):
    train(PILLARS, tmp_path / "run", {"model.refiner_width": None, "trainer.max_epochs": 1})
    ckpt = forget(tmp_path / "run", ["model.refiner_width"])
    train(None, tmp_path / "new", {"trainer.max_epochs": 1}, init_from=ckpt)
    assert train(None, tmp_path / "new", init_from=ckpt, resume="auto")["trainer"]["max_epochs"] == 1


class Older(CenterPoint):
    def losses(self, batch):
        return self.head.losses(self(batch), batch)

    def refine(self):
        return "its own"


class Renamed(CenterPoint):
    pass


class Newer(Older):
    def __init__(self, data, refiner_width=None):
        pass


def test_a_subclass_with_methods_of_its_own_gets_a_refiner_only_if_it_names_one(caplog):
    data = DetectionDataModule(Demo(train_frames=2, val_frames=1), num_workers=0)
    renamed, older = (pcdet_lite.build_model(PILLARS, data, _target_=f"{__name__}.{n}") for n in ("Renamed", "Older"))
    assert renamed.refiner is not None
    assert (older.refiner, older.refine()) == (None, "its own")
    drop_unnamed_keys(settings := {"refiner_width": 8}, Newer)
    assert settings == {"refiner_width": 8}
    assert caplog.text.count("model.refiner_width is left out") == 1
