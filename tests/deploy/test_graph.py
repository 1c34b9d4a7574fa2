import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import pcdet_lite
from pcdet_lite import api
from pcdet_lite.checkpoints.load import read_checkpoint
from pcdet_lite.deploy import graph, verify
from pcdet_lite.structures import DataSpec, Detections, UserError
from tests.checkpoints.importers.naive_openpcdet import Peer, cloud, config
from tests.commands import run
from tests.deploy.models import saved
from tests.folders import demo_scenes, folder_data, moved, write_folder
from tests.labelled import segmentation_data
from tests.models.tiny import tiny_model

EXAMPLES = Path(__file__).parents[2] / "examples"
IN_FEET = {"length_scale": 3.28, "recentre": True}


def rows(scene):
    return np.column_stack([scene.xyz, scene.features["intensity"]]).astype(np.float32)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("data"), demo_scenes(3))


def exported(ckpt, **keys):
    (path,) = api.export(ckpt, ckpt.with_suffix(".onnx"), **keys).files
    return onnxruntime.InferenceSession(path)


def assert_same_boxes(session, model, points, count=5):
    expected, (boxes, scores, labels) = model.predict(points, tile=False), session.run(None, {"points": points})
    assert len(expected) >= count
    assert (boxes.dtype, labels[:count].tolist()) == (np.float32, expected.labels[:count].tolist())
    assert scores[:count] == pytest.approx(expected.scores[:count], abs=1e-4)
    assert boxes[:count] == pytest.approx(expected.boxes[:count], abs=1e-3)


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("tiny_3dssd", {}),
        ("tiny_centerpoint", IN_FEET),
        ("tiny_centerpoint_pillar", {"chips": True}),
        ("tiny_kpconv_det", {}),
    ],
)
def test_the_file_gives_the_checkpoint_s_boxes_for_any_number_of_points(tmp_path, capfd, preset, settings):
    scenes = [moved(scene, 3.28, (90, -40, 9)) if settings is IN_FEET else scene for scene in demo_scenes(3)]
    data = folder_data(write_folder(tmp_path / "data", scenes), **settings)
    ckpt = saved(tiny_model(data, preset, refiner_width=8 if "chips" in settings else None), data, tmp_path / "a.ckpt")
    session, model, points = exported(ckpt), pcdet_lite.load(ckpt), rows(scenes[2])
    assert "onnxruntime" not in capfd.readouterr().err
    for part in (points, points[::7]):
        assert_same_boxes(session, model, part)

    missed = np.array([[np.nan, 1, 1, 1], [1, 1, -1, np.inf], [0, 0, 0, 1]], np.float32)
    assert_same_boxes(session, model, np.concatenate([missed, points]))
    far = [] if model.data.recentre else [points + np.float32(1e4)]
    for nothing in (points[:0], missed, *far):
        assert [output.shape for output in session.run(None, {"points": nothing})] == [(0, 7), (0,), (0,)]
    assert len(session.run(None, {"points": np.resize(points, (2_000_000, 4))})[0]) > 0
    assert session.run(None, {"points": points[:1]})[0].shape[1] == 7

    content = onnx.load(ckpt.with_suffix(".onnx"))
    onnx.checker.check_model(content)
    assert ([entry.domain for entry in content.opset_import], list(content.functions)) == ([""], [])
    assert [value.name for value in content.graph.input] == ["points"]
    facts = session.get_modelmeta().custom_metadata_map
    assert (json.loads(facts["classes"]), json.loads(facts["features"])) == (list(model.data.classes), ["intensity"])
    assert json.loads(facts["point_range"])[::3] == list(model.data.point_range[::3])  # and not one chip
    assert str(Path(pcdet_lite.__file__).parent).encode() not in content.SerializeToString()


def test_a_converted_model_runs_from_the_example_without_torch_over_another_range(tmp_path):
    peer = Peer(config({"NAME": "PillarVFE", "NUM_FILTERS": [8, 8]}), cloud(20))
    ckpt = api.convert(*peer.save(tmp_path), tmp_path / "a.ckpt").checkpoint
    (points := cloud() + np.float32([16, 0, 0, 0])).tofile(scan := tmp_path / "scan.bin")
    keys = f"ckpt={ckpt}", f"output={tmp_path / 'a.onnx'}", f"input={scan}", "score_threshold=0.2"
    run("export", *keys).refused("no point in the range")
    output = run("export", *keys, "data.point_range=[16,-8,-2,24,8,4]").succeeded().output
    assert "Largest difference" in output and "ms in ONNX Runtime" in output
    run("export", *keys).refused("overwrite=true")

    script = "import runpy, sys; sys.modules.update(torch=None, pcdet_lite=None); del sys.argv[0]; "
    script += "runpy.run_path(sys.argv[0], run_name='__main__')"
    command = [sys.executable, "-c", script, EXAMPLES / "run_onnx.py", tmp_path / "a.onnx", scan]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    expected = read_checkpoint(ckpt).with_range([16, -8, -2, 24, 8, 4]).model().predict(points, 0.2)
    assert len(lines) == len(expected) > 0
    assert np.loadtxt(lines, usecols=range(7), ndmin=2) == pytest.approx(expected.boxes, abs=2e-3)


def test_a_model_that_cannot_be_traced_is_refused_with_the_line_at_fault(root, monkeypatch):
    model = tiny_model(folder_data(root), "tiny_centerpoint_pillar")
    monkeypatch.setattr(model.backbone_bev, "forward", lambda bev: bev * 2 if bev.sum() > 0 else bev)
    with pytest.raises(UserError, match=r"(?s)cannot be exported.*bev\.sum\(\) > 0"):
        graph.detector_graph(model)


def test_a_segmenter_and_a_missing_extra_are_refused(tmp_path, monkeypatch):
    data = segmentation_data()
    keys = f"ckpt={saved(tiny_model(data, 'tiny_kpconv'), data, tmp_path / 'a.ckpt')}", f"output={tmp_path / 'a.onnx'}"
    run("export", *keys).refused("segmenter")
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    run("export", *keys).refused("pcdet-lite[export]")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda found: replace(found, boxes=np.add(found.boxes, [0, 0, 0.05, 0, 0, 0, 0])),
        lambda found: replace(found, boxes=np.add(found.boxes, [0, 0, 0, 0, 0, 0, np.pi])),
        lambda found: replace(found, scores=found.scores - 0.01),
        lambda found: replace(found, labels=1 - found.labels),
        lambda found: replace(found, velocity=-found.velocity),
        lambda found: found[:10],
    ],
)
def test_the_comparison_sees_each_kind_of_disagreement(spoil):
    boxes, spec = np.random.default_rng(0).uniform(1, 30, (20, 7)), DataSpec(("a", "b"), ())
    expected = Detections(boxes, np.linspace(0.9, 0.1, 20), np.zeros(20, int), spec.classes, boxes[:, :2])
    assert verify.compare(expected, replace(expected, boxes=boxes + 1e-4), spec, 0, 0).box_difference == pytest.approx(
        1e-4
    )
    with pytest.raises(UserError, match="disagrees"):
        verify.compare(expected, spoil(expected), spec, 0, 0)
