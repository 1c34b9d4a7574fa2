import pytest
import torch
import yaml

import pcdet_lite
from pcdet_lite import api
from pcdet_lite.config.nested import set_key
from tests.checkpoints.importers.naive_openpcdet import BRANCHES, Peer, cloud, config
from tests.commands import run

PILLARS, MEAN = {"NAME": "PillarVFE", "NUM_FILTERS": [8, 8]}, {"NAME": "MeanVFE"}
SPCONV_2, SPCONV_1, OTHER_BUILDS = (0, 1, 2, 3, 4), (1, 2, 3, 4, 0), (1, 2, 3, 0, 4)


@pytest.mark.parametrize(
    ("network", "axes"),
    [
        (config(PILLARS), SPCONV_2),
        (config(PILLARS | {"USE_NORM": False, "USE_ABSLOTE_XYZ": False, "WITH_DISTANCE": True}), SPCONV_2),
        (config(PILLARS | {"NAME": "DynPillarVFE"}), SPCONV_2),
        (config(MEAN, "VoxelResBackBone8x", layers=40), SPCONV_1),
        (config(MEAN, "VoxelBackBone8x", layers=48), OTHER_BUILDS),
        (config({"NAME": "DynMeanVFE"}, "VoxelResBackBone8x", layers=30), SPCONV_2),
    ],
)
def test_a_converted_network_gives_the_maps_of_its_dense_formulation(tmp_path, network, axes):
    peer, outputs = Peer(network, cloud()), []
    model = pcdet_lite.load(api.convert(*peer.save(tmp_path, axes), tmp_path / "our.ckpt").checkpoint)
    model.head.register_forward_hook(lambda module, inputs, maps: outputs.append(maps))
    assert 0 < len(model.predict(cloud())) <= 5
    assert peer.maps["hm"].std(dim=(0, 1)).min() > 0.01
    torch.testing.assert_close(outputs[0].heat[0], peer.maps["hm"], atol=1e-3, rtol=1e-3)
    codes = torch.cat([peer.maps[name] for name in BRANCHES], dim=-1)
    torch.testing.assert_close(outputs[0].codes[0, :, :, 0], codes, atol=1e-3, rtol=1e-3)


@pytest.fixture
def files(tmp_path):
    return Peer(config(PILLARS), cloud(20)).save(tmp_path)


def convert(ckpt, config, *more):
    return run("convert", f"ckpt={ckpt}", f"config={config}", f"output={ckpt.with_name('our.ckpt')}", *more)


def test_the_command_prints_what_it_took_and_replaces_no_file_unasked(files):
    output = convert(*files).succeeded().output
    for words in ("Boat, Buoy", "[0.0, -8.0, -2.0, 8.0, 8.0, 4.0]", "x, y, z, intensity", "[0.5, 0.5]", "BEV IoU 0.2"):
        assert words in output
    convert(*files).refused("overwrite=true")
    convert(*files, "overwrite=true").succeeded()


def test_a_base_config_is_found_from_the_config_or_asked_for_by_name(files, tmp_path):
    network = config(PILLARS)
    base, network["DATA_CONFIG"] = network["DATA_CONFIG"], {"_BASE_CONFIG_": "cfgs/dataset_configs/boats.yaml"}
    (path := tmp_path / "tools/cfgs/boat_models/net.yaml").parent.mkdir(parents=True)
    path.write_text(yaml.safe_dump(network))
    convert(files[0], path).refused("cfgs/dataset_configs/boats.yaml")
    (tmp_path / "tools/cfgs/dataset_configs").mkdir()
    (tmp_path / "tools/cfgs/dataset_configs/boats.yaml").write_text(yaml.safe_dump(base))
    convert(files[0], path).succeeded()


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("MODEL.DENSE_HEAD.NAME", "AnchorHeadSingle", "AnchorHeadSingle"),
        ("MODEL.ROI_HEAD", {"NAME": "PVRCNNHead"}, "one-stage"),
        ("MODEL.VFE.NUM_FILTERS", [8, 16], "does not match the weights"),
        ("MODEL.VFE.NUM_FILTERS", [8], "does not match the weights"),
        ("MODEL.BACKBONE_2D.LAYER_NUMS", [1, 0], "which the file lacks"),
        ("CLASS_NAMES", ["Boat"], "does not match the weights"),
    ],
)
def test_another_network_is_refused_with_the_cause(files, key, value, words):
    set_key(network := config(dict(PILLARS)), key, value)
    files[1].write_text(yaml.safe_dump(network))
    convert(*files).refused(words)
    assert not files[0].with_name("our.ckpt").exists()
