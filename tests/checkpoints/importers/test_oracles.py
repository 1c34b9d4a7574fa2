"""Converted networks against what OpenPCDet and KPConv-PyTorch computed themselves, from the same weights."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import pcdet_lite
from pcdet_lite import api
from pcdet_lite.processing.model_input import to_model_input
from pcdet_lite.processing.pack import pack
from pcdet_lite.structures import Boxes, Scene
from pcdet_lite.structures.geometry import wrap_angle
from tests.checkpoints.importers.oracles import rebuild


def batch_of(model, points, boxes=None):
    scene = Scene("a", points[:, :3], dict(zip(model.data.features, points[:, 3:].T, strict=True)), boxes)
    return pack([to_model_input(scene, model.data, model.input_spec, None)], model.data, model.input_spec)


@pytest.mark.parametrize("name", ["pillar", "voxel", "padded"])
def test_a_centerpoint_gives_openpcdet_s_maps_boxes_and_losses(real_data, tmp_path, monkeypatch, name):
    folder = real_data / "peers" / f"openpcdet_centerpoint_{name}"
    facts, given, expected = (
        json.loads((folder / "facts.json").read_text()),
        *(np.load(folder / f"{part}.npz") for part in ("input", "expected")),
    )
    converted = api.convert(rebuild(folder, tmp_path / "peer.pth"), folder / facts["config"], tmp_path / "our.ckpt")
    model, outputs = pcdet_lite.load(converted.checkpoint), []
    model.head.register_forward_hook(lambda module, inputs, maps: outputs.append(maps))
    rows, columns = expected["cells"].T

    for case, points in (("full", given["points"]), ("plain", given["points"][given["plain"]])):
        found = model.predict(points)
        with monkeypatch.context() as patch:  # Winograd's convolution rounds to 1e-5 of logits that here reach 130
            patch.setattr("pcdet_lite.nn.backbones.bev.dense_conv", lambda x, w, *more: F.conv2d(x, w, None, *more))
            model.predict(points)
        maps = outputs[-1]
        heat = np.concatenate([expected[f"{case}.head{group}.hm"] for group in range(len(facts["groups"]))], axis=1)
        assert maps.heat[0, rows, columns].numpy() == pytest.approx(heat, abs=1e-3)
        for group in range(len(facts["groups"])):
            codes = np.concatenate([expected[f"{case}.head{group}.{branch}"] for branch in facts["branches"]], axis=1)
            assert maps.codes[0, rows, columns, group].numpy() == pytest.approx(codes, abs=1e-3)
        order = np.argsort(-expected[f"{case}.scores"])
        boxes = expected[f"{case}.boxes"][order]
        assert (found.labels + 1).tolist() == expected[f"{case}.labels"][order].tolist()
        assert found.scores == pytest.approx(expected[f"{case}.scores"][order], abs=1e-3)
        assert found.boxes[:, :6] == pytest.approx(boxes[:, :6], abs=1e-2)
        assert abs(wrap_angle(found.boxes[:, 6] - boxes[:, 6])).max() < 1e-2
        assert found.velocity is None or found.velocity == pytest.approx(boxes[:, 7:], abs=1e-2)

    true = given["true_boxes"]
    names, velocity = np.take(facts["classes"], given["true_labels"] - 1), true[:, 7:9] if model.data.velocity else None
    maps = replace(maps, heat=maps.heat.clamp(-9.21, 9.21))  # the peer holds each probability within 1e-4 of 0 and 1
    losses = model.head.losses(maps, batch_of(model, points, Boxes.of(true[:, :7], names, velocity=velocity)))
    heatmap = 0
    cells = (true[:, :2] - facts["point_range"][:2]) // (facts["voxel_size"][0] * facts["map_stride"])
    for index, group in enumerate(facts["groups"]):  # the peer divides by the peaks, which two objects can share
        peaks = np.column_stack([cells, given["true_labels"]])[np.isin(names, group)]
        heatmap += (
            expected[f"plain.loss.hm_loss_head_{index}"] * (len(np.unique(peaks, axis=0)) or 1) / (len(peaks) or 1)
        )
    assert float(losses.pop("heatmap")) == pytest.approx(heatmap, rel=1e-3)
    boxes = sum(expected[key] for key in expected if key.startswith("plain.loss.loc"))
    assert float(sum(losses.values())) == pytest.approx(boxes, rel=1e-3)


@pytest.mark.parametrize("name", ["kpconv_pytorch", "kpconv_pytorch_deform"])
def test_a_segmenter_gives_kpconv_pytorch_s_logits(real_data, tmp_path, name):
    folder = real_data / "peers" / name
    given, expected = (np.load(folder / f"{part}.npz") for part in ("input", "expected"))
    peer, limits = rebuild(folder, tmp_path / "current_chkp.tar"), given["neighbor_limits"].tolist()
    model = pcdet_lite.load(
        api.convert(peer, folder / "parameters.txt", tmp_path / "a.ckpt", neighbor_limits=limits).checkpoint
    )
    assert model.data.classes == tuple(json.loads((folder / "facts.json").read_text())["classes"])

    # The peer pools around the sphere's centre, and gives the network the z from before it moved there.
    xyz, inputs, stem = expected["points0"], expected["features"], model.encoder.stem.conv.weight.data
    stem[:, :, 0] += float(np.median(inputs[:, -1] - xyz[:, 2])) * stem[:, :, 1]
    scene = Scene("a", xyz, dict(zip(model.data.features, inputs[:, 1:-1].T, strict=True)))
    with torch.no_grad():
        logits = model.segment(pack([scene], model.data, model.input_spec))
    assert logits.numpy() == pytest.approx(expected["aligned.logits"], abs=1e-3)
