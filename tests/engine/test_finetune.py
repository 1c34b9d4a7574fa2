from dataclasses import replace
from fnmatch import filter as filter_names
from fnmatch import fnmatch

import pytest
import torch
import yaml

from pcdet_lite.config.compose import compose_preset
from pcdet_lite.config.factory import make_model
from pcdet_lite.config.nested import set_key
from pcdet_lite.data import DetectionDataModule
from pcdet_lite.engine.finetune import make_model_from
from pcdet_lite.nn.layers.kpconv.conv import KPConv
from pcdet_lite.structures import UserError
from tests.commands import CONF
from tests.folders import train, write_folder
from tests.labelled import segmentation_data
from tests.scenes import RANGE, InMemory, street, streets

BRANCHES = {"head.branch_width": 4}


def detection_data(name="Car", **settings):
    return DetectionDataModule(
        InMemory(streets(2, names=[name])), **{"point_range": RANGE, "num_workers": 0} | settings
    )


def preset(name, changes=None):
    config = yaml.safe_load((CONF / "model" / f"{name}.yaml").read_text())
    for key, value in (changes or {}).items():
        set_key(config["model"], key, value)
    return config


def saved(path, config, data):
    """A checkpoint in which no parameter is as a new model has it."""
    model = make_model(config, data)
    for parameter in model.parameters():
        parameter.data.uniform_(5, 6)
    content = {"state_dict": model.state_dict(), "global_step": 1}
    model.on_save_checkpoint(content)
    torch.save(content, path)
    return {"init_from": path, "plugins": []}


def fresh_layers(model):
    return {name.rpartition(".")[0] for name, weights in model.named_parameters() if weights.min() < 5}


def test_a_refiner_is_added_to_a_checkpoint_with_none_and_kept_for_other_classes(tmp_path):
    plain, refined = preset("tiny_3dssd"), preset("tiny_3dssd", {"refiner_width": 8})
    model = make_model_from(refined | saved(tmp_path / "a.ckpt", plain, detection_data()), detection_data())
    assert {layer.partition(".")[0] for layer in fresh_layers(model)} == {"refiner"}
    model = make_model_from(refined | saved(tmp_path / "b.ckpt", refined, detection_data()), detection_data("boat"))
    assert {layer.partition(".")[0] for layer in fresh_layers(model)} == {"head"}


def test_a_refiner_is_left_out_of_a_run_with_none(tmp_path):
    start = saved(tmp_path / "a.ckpt", preset("tiny_3dssd", {"refiner_width": 8}), detection_data())
    model = make_model_from(preset("tiny_3dssd") | start, detection_data())
    assert (model.refiner, fresh_layers(model)) == (None, set())


@pytest.mark.parametrize("name", ["tiny_3dssd", "tiny_centerpoint", "tiny_centerpoint_pillar", "tiny_kpconv_det"])
@pytest.mark.parametrize("change", [{}, {"name": "boat"}, {"classes": ["Bus", "Car"]}, {"features": []}], ids=str)
def test_only_the_listed_layers_at_the_changed_end_start_anew(tmp_path, caplog, name, change):
    start = saved(tmp_path / "a.ckpt", preset(name), detection_data())
    with caplog.at_level("INFO", "pcdet_lite"):
        model = make_model_from(preset(name) | start, detection_data(**change))
    fresh = fresh_layers(model)
    listed = [line.rpartition(": ")[2].split(", ") for line in caplog.messages if line.startswith("Reset")]
    reset = {layer for layers in listed for layer in layers}
    assert all(any(fnmatch(layer, pattern) for pattern in reset) for layer in fresh)
    assert "classes" in change or all(filter_names(fresh, pattern) for pattern in reset)  # Car keeps its outputs
    assert bool(fresh) == bool(change)
    assert len(fresh) <= 2 or all(layer.startswith(("head.heat", "head.codes")) for layer in fresh), fresh
    assert all(layer.startswith("head.") != ("features" in change) for layer in fresh), fresh


def test_a_branch_of_one_class_is_not_loaded_for_another(tmp_path):
    start = saved(tmp_path / "a.ckpt", preset("tiny_centerpoint_pillar", BRANCHES), detection_data())
    model = make_model_from(preset("tiny_centerpoint_pillar", BRANCHES) | start, detection_data("boat"))
    assert {"head.heat.0.1", "head.codes.0.1"} <= fresh_layers(model)
    assert all(layer.startswith(("head.heat", "head.codes")) for layer in fresh_layers(model))


def test_a_segmenter_keeps_its_kernels_at_the_size_of_its_new_cell(tmp_path):
    start = saved(tmp_path / "a.ckpt", preset("tiny_kpconv"), segmentation_data())
    data = segmentation_data(classes=["wall", "ground"])
    model = make_model_from(preset("tiny_kpconv", {"cell_size": 0.4}) | start, data)
    weights, learned = torch.load(tmp_path / "a.ckpt")["state_dict"], segmentation_data().spec.classes
    rows = [learned.index("wall"), learned.index("ground")]
    assert torch.equal(model.head[2].weight, weights["head.2.weight"][rows])
    for name, conv in model.named_modules():
        if isinstance(conv, KPConv):
            torch.testing.assert_close(conv.kernel_points, weights[f"{name}.kernel_points"] / 2)


def test_another_network_is_refused_rather_than_half_loaded(tmp_path):
    start = saved(tmp_path / "a.ckpt", preset("tiny_3dssd"), detection_data())
    with pytest.raises(UserError, match=r"another network.*model\.shift_width"):
        make_model_from(preset("tiny_3dssd", {"shift_width": 4}) | start, detection_data("boat"))


def test_weights_in_another_layout_are_refused(tmp_path):
    start = saved(tmp_path / "a.ckpt", preset("tiny_centerpoint"), detection_data())
    content = torch.load(tmp_path / "a.ckpt")
    name = next(name for name, weights in content["state_dict"].items() if weights.ndim == 5)
    content["state_dict"][name] = content["state_dict"][name].permute(1, 2, 3, 4, 0)
    torch.save(content, tmp_path / "a.ckpt")
    with pytest.raises(UserError, match=f"(?s)do not fit.*{name}"):
        make_model_from(preset("tiny_centerpoint") | start, detection_data("boat"))


def test_the_preset_of_a_checkpoint_is_named(tmp_path):
    config = compose_preset("model", "centerpoint_pillar_small")
    start = saved(tmp_path / "a.ckpt", config, detection_data())
    content = torch.load(tmp_path / "a.ckpt")
    content["pcdet_lite"]["config"] = config
    torch.save(content, tmp_path / "a.ckpt")
    with pytest.raises(UserError, match="Use model=centerpoint_pillar_small"):
        make_model_from(preset("tiny_3dssd") | start, detection_data())


def test_the_command_starts_a_new_run_from_the_weights(tmp_path):
    start = saved(tmp_path / "a.ckpt", preset("tiny_centerpoint_pillar"), detection_data())
    root = write_folder(tmp_path / "data", [replace(street("a", names=["boat"]), features={})])
    output = train(root, tmp_path / "run", f"init_from={start['init_from']}").succeeded().output
    assert "Reset, as the classes change from [Car] to [boat]: head." in output
    assert "Reset, as the features change from [intensity] to []: voxel_encoder." in output
    content = torch.load(tmp_path / "run/checkpoints/last.ckpt")
    assert content["global_step"] == 1
    assert content["state_dict"]["head.shared.0.weight"].min() > 4
