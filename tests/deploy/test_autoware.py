"""The node's own steps are written out here, from the description of its kernels."""

import numpy as np
import onnxruntime
import pytest
import shapely
import yaml

import pcdet_lite
from pcdet_lite.config.compose import compose_request
from pcdet_lite.config.factory import make_datamodule, make_model
from pcdet_lite.deploy import autoware
from pcdet_lite.structures.geometry import box_corners, in_range, wrap_angle
from tests.commands import run
from tests.deploy.models import saved
from tests.folders import demo_scenes, folder_data, moved, write_folder
from tests.models.tiny import tiny_model


def node(folder, points):
    """`points` are x, y, z, the intensity's byte and the age. Returns each box's seven numbers, class and score."""
    settings = yaml.safe_load((folder / "ml_package.param.yaml").read_text())["/**"]["ros__parameters"]
    params = settings["model_params"]
    (low, high), size = np.float32(params["point_cloud_range"]).reshape(2, 3), np.float32(params["voxel_size"])
    width, height, depth = ((high - low) / size).astype(int)
    assert (depth, params["point_feature_size"], params["encoder_in_feature_size"]) == (1, 5, 11)

    pillars = {}
    for point in points[((points[:, :3] >= low) & (points[:, :3] < high)).all(axis=1)]:
        pillars.setdefault(tuple(((point[:3] - low) / size).astype(int)), []).append(point)
    slots = np.zeros((params["max_voxel_size"], 32, 11), np.float32)
    for index, (cell, members) in enumerate(pillars.items()):
        kept, centre = np.array(members[:32]), low + (np.array(cell) + 0.5) * size
        slots[index, : len(kept)] = np.hstack([kept, kept[:, :3] - kept[:, :3].mean(axis=0), kept[:, :3] - centre])
    encoder, head = (onnxruntime.InferenceSession(folder / settings[f"{p}_onnx_path"]) for p in ("encoder", "head"))
    (features,) = encoder.run(["pillar_features"], {"input_features": slots})
    assert features.shape == (len(slots), 1, 32) and np.isfinite(features).all()
    bev = np.zeros((1, 32, height, width), np.float32)
    for index, (x, y, _) in enumerate(pillars):
        bev[0, :, y, x] = features[index, 0]

    assert [output.name for output in head.get_outputs()] == ["heatmap", "reg", "height", "dim", "rot", "vel"]
    heat, reg, z, dim, rot, _ = (output[0] for output in head.run(None, {"spatial_features": bev}))
    scores, step, found = 1 / (1 + np.exp(-heat)), size * params["downsample_factor"], []
    for row, column in sorted(np.ndindex(*heat.shape[1:]), key=lambda cell: -scores[:, cell[0], cell[1]].max())[:40]:
        name, score = params["class_names"][scores[:, row, column].argmax()], scores[:, row, column].max()
        x, y = low[:2] + ((column, row) + reg[:, row, column]) * step[:2]
        across, along, up = np.exp(dim[:, row, column])
        box = np.array([x, y, z[0, row, column], along, across, up, -np.arctan2(*rot[:, row, column]) - np.pi / 2])
        (least,) = params["detection_score_thresholds"]["min_confidence_scores"][name]
        if score >= least and all(iou(box, other) <= 0.1 for other, _, _ in found):
            found.append((box, name, score))
    return found


def iou(*boxes):
    a, b = map(shapely.Polygon, box_corners(np.array(boxes))[:, :4, :2])
    return a.intersection(b).area / a.union(b).area


@pytest.mark.parametrize(("iou_power", "refiner_width"), [(None, None), (1.0, 8)])
def test_the_node_s_steps_around_the_two_files_give_our_head_s_boxes(tmp_path, iou_power, refiner_width):
    scenes = [moved(scene, scale=2) for scene in demo_scenes(3)]
    keys = {
        "experiment": "centerpoint_autoware",
        "data": "folder",
        "data.root": str(write_folder(tmp_path / "data", scenes)),
        "data.length_scale": 2,
        "data.num_workers": 0,
        "model.voxel_size": [0.7, 0.7],
        "model.bev_stages": [{"width": 8, "stride": 2, "convs": 0, "neck_width": 8}],
        "model.head": {"width": 8, "branch_width": 4, "iou_power": iou_power},
        "model.refiner_width": refiner_width,
    }
    config = compose_request("train", keys).config
    data = make_datamodule(config["data"], "detection")
    ckpt = saved(make_model(config, data), data, tmp_path / "a.ckpt")
    keys = f"ckpt={ckpt}", f"output={tmp_path / 'out'}", "format=autoware", "z_offset=3.4"
    output = run("export", *keys).succeeded().output
    assert "counts as 1 " in output
    assert ("no second stage" in output) == bool(refiner_width)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == sorted(autoware.FILES)
    run("export", *keys).refused("overwrite=true")

    scene = scenes[2].take(in_range(scenes[2].xyz, data.spec.point_range))  # the node's range has whole cells
    xyz, intensity = scene.xyz, scene.features["intensity"]
    model = pcdet_lite.load(ckpt)
    model.refine = False
    expected = model.predict(np.column_stack([xyz, intensity]))[:5]
    found = node(
        tmp_path / "out", np.float32(np.column_stack([np.add(xyz, [0, 0, 3.4]), 255 * intensity, 0 * intensity]))
    )
    boxes, names, scores = map(np.array, zip(*found[:5], strict=True))
    assert names.tolist() == [name.upper().replace("CYCLIST", "BICYCLE") for name in expected.names]
    assert scores == pytest.approx(expected.scores, abs=1e-4)
    assert boxes[:, :6] - [0, 0, 3.4, 0, 0, 0] == pytest.approx(expected.boxes[:, :6], abs=1e-3)
    assert abs(wrap_angle(boxes[:, 6] - expected.boxes[:, 6])).max() < 1e-3


@pytest.mark.parametrize(
    ("preset", "settings", "words"),
    [
        ("tiny_3dssd", {}, ["SSD3D"]),
        ("tiny_centerpoint", {}, ["sparse backbone"]),
        ("tiny_centerpoint_pillar", {"point_widths": [64]}, ["64 channels", "2 groups"]),
    ],
)
def test_any_other_model_is_refused_with_what_differs(tmp_path, preset, settings, words):
    data = folder_data(write_folder(tmp_path / "data", demo_scenes(2)))
    ckpt = saved(tiny_model(data, preset, **settings), data, tmp_path / "a.ckpt")
    outcome = run("export", f"ckpt={ckpt}", f"output={tmp_path / 'out'}", "format=autoware")
    outcome.refused(*words, "experiment=centerpoint_autoware")
    assert not (tmp_path / "out").exists()
