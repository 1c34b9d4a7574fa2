import hydra
import pytest
import yaml

from pcdet_lite import build_datamodule, build_model
from pcdet_lite.config.compose import compose_request, own_hydra, request_of
from pcdet_lite.config.nested import CONF_DIR
from pcdet_lite.data import DataSettings, Demo, SegmentationDataModule
from tests.commands import CONF, run


def config_of(**settings):
    return compose_request("train", settings | {"data.root": "."}).config


@pytest.mark.parametrize("model", ["centerpoint_pillar_small", "3dssd"])
def test_a_model_beside_an_experiment_brings_its_own_network_and_optimizer(model):
    both, alone = config_of(experiment="centerpoint_kitti", model=model), config_of(model=model)
    assert (both["model"], both["optimizer"]) == (alone["model"], alone["optimizer"])
    assert (both["data"]["paste"]["quota"], both["total_batch_size"]) == ({"Car": 15, "Cyclist": 10}, 32)


def test_the_command_line_replaces_an_experiment_s_model_too(trained, tmp_path):
    choices = ("experiment=centerpoint_kitti", "model=tiny_3dssd", f"--config-dir={CONF}", "optimizer.momentum=0.8")
    short = ("trainer.max_steps=1", "trainer.limit_val_batches=0", "total_batch_size=2", "logger=csv")
    run("train", *choices, *short, f"data.root={trained.root}", f"run_dir={tmp_path}").succeeded()
    saved, alone = (yaml.safe_load((folder / "config.yaml").read_text()) for folder in (tmp_path, trained.folder))
    assert (saved["model"], saved["optimizer"]) == (alone["model"], alone["optimizer"] | {"momentum": 0.8})


def test_an_experiment_keeps_its_settings_beside_its_own_model_or_if_it_chooses_none(tmp_path):
    assert config_of(experiment="centerpoint_kitti", model="centerpoint")["model"]["voxel_size"] == [0.08, 0.08, 0.1]
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/slow.yaml").write_text("# @package _global_\noptimizer: {lr: 0.000125}")
    assert (
        compose_request("train", {"experiment": "slow", "model": "3dssd"}, tmp_path).config["optimizer"]["lr"]
        == 0.000125
    )


@pytest.mark.parametrize("data", [{"data": "demo", "train_frames": 2, "val_frames": 1}, {"data": Demo(2, 1)}])
def test_the_datamodule_of_a_preset_has_its_chips_and_augmentation(data):
    settings = build_datamodule("centerpoint_pillar_small", **data, augment={"noise": 0.5}).settings
    assert (settings.chips, settings.batch_size) == (True, 2)
    assert (settings.augment.object_rotation, settings.augment.noise) == (0.15, 0.5)
    assert isinstance(build_datamodule("kpconv_small", **data), SegmentationDataModule)


def test_a_dict_changes_only_its_own_keys_even_inside_another_hydra_program(tmp_path):
    (tmp_path / "mine.yaml").write_text("a: 1")
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        data = build_datamodule("centerpoint_pillar_small", Demo(2, 1), chips=False, num_workers=0)
        head = build_model("centerpoint_pillar_small", data, head={"width": 16}).hparams["head"]
        assert hydra.compose("mine") == {"a": 1}
    assert (head.keywords["width"], head.keywords["heading"]) == (16, "axis")


def test_another_head_comes_without_the_old_one_s_keys(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(CONF_DIR.parent / "examples/plugin")
    (tmp_path / "head").mkdir()
    head = {"_target_": "crates.FixedSizeHead", "_partial_": True, "side": 2}
    (tmp_path / "head/fixed.yaml").write_text(f"# @package model.head\n{yaml.safe_dump(head)}")
    for model in ("centerpoint", "centerpoint_pillar_small"):
        assert compose_request("train", {"model": model, "head": "fixed"}, tmp_path).config["model"]["head"] == head
    typed = ["model=centerpoint", "++model.head={_target_: crates.FixedSizeHead, side: 2}"]
    with own_hydra():
        assert request_of("train", hydra.compose("train", typed), typed).config["model"]["head"] == head


def test_the_shared_keys_in_yaml_are_the_settings_defaults():
    stated = yaml.safe_load((CONF_DIR / "shared_data.yaml").read_text())
    assert DataSettings(**{k: v for k, v in stated.items() if k not in ("transforms", "benchmark")}) == DataSettings()
