import gc
import json
import pickle
import shutil
import sys

import numpy as np
import pytest

from pcdet_lite import ops
from pcdet_lite.data.datasets import nuscenes
from pcdet_lite.data.datasets.nuscenes import NuScenes
from pcdet_lite.data.datasets.nuscenes_splits import val_scenes
from pcdet_lite.structures import UserError, poses
from tests.io.nuscenes_files import Drives


@pytest.fixture
def root(tmp_path):
    return Drives(objects=4).write(tmp_path / "data", {"scene-0061": 5, "scene-0103": 2})


@pytest.fixture
def load(tmp_path):
    return lambda root, **arguments: NuScenes(root, cache_dir=tmp_path / "cache", **arguments)


def scenes_by_split(dataset):
    return {name: sorted({dataset.sequence(frame) for frame in frames}) for name, frames in dataset.splits().items()}


def edit(path, change):
    rows = json.loads(path.read_text())
    change(rows)
    path.write_text(json.dumps(rows))


def test_the_version_is_found_and_its_official_split_is_used(tmp_path, load):
    root, scenes = tmp_path / "data", {"scene-0003": 1, "scene-0061": 1, "scene-0103": 1}
    Drives(objects=3).write(root, scenes)
    mini = {"train": ["scene-0003", "scene-0061"], "val": ["scene-0103"]}
    assert scenes_by_split(load(root)) == mini

    Drives(objects=3).write(root, scenes, "v1.0-trainval")
    Drives(objects=3).write(root, {"scene-0077": 1}, "v1.0-test")
    full = load(root)
    assert scenes_by_split(full) == {
        "train": ["scene-0061"],
        "val": ["scene-0003", "scene-0103"],
        "test": ["scene-0077"],
    }
    assert full.read(full.splits()["test"][0]).boxes is None
    assert scenes_by_split(load(root, version="mini")) == scenes_by_split(load(root / "v1.0-mini")) == mini


def test_ten_sweeps_carry_their_time_lag_and_lose_the_roof(root, load):
    frames = load(root).splits()["train"]
    first, last = load(root).read(frames[0]), load(root).read(frames[-1])
    assert set(first.features["time_lag"]) == {0}
    np.testing.assert_allclose(np.unique(last.features["time_lag"]), np.arange(10) / 6, atol=1e-4)
    assert (abs(first.xyz[:, :2]).max(axis=1) >= 1).all()
    assert len(load(root, sweeps=1).read(frames[-1])) == (last.features["time_lag"] == 0).sum()


def test_boxes_need_no_scan_and_a_missing_sweep_names_the_way_out(root, load):
    frame = load(root).splits()["train"][-1]
    expected = load(root).read(frame).boxes
    shutil.rmtree(root / "sweeps")
    with pytest.raises(UserError, match=r"pcd\.bin is missing.*data\.sweeps=1"):
        load(root).read(frame)
    shutil.rmtree(root / "samples")
    assert load(root).boxes(frame).geometry.tolist() == expected.geometry.tolist() != []


def test_scenes_that_were_not_downloaded_are_left_out_with_a_warning(root, load, caplog):
    dataset = load(root)
    dataset.files(dataset.splits()["val"][:1])[-1].unlink()
    assert scenes_by_split(load(root)) == {"train": ["scene-0061"]}
    assert "Leaving out 1 of the 2 scenes" in caplog.text
    shutil.rmtree(root / "samples")
    with pytest.raises(UserError, match="holds no scan"):
        load(root).frames()


def test_the_index_is_built_once_and_again_when_a_table_changes(root, load, monkeypatch):
    frames = load(root).frames()
    with monkeypatch.context() as patch:
        patch.setattr(nuscenes, "build_index", lambda folder: pytest.fail("the index was built again"))
        assert load(root).frames() == frames
    edit(root / "v1.0-mini/scene.json", lambda rows: rows[0].update(name="renamed"))
    assert load(root).sequence(frames[0]) == "renamed"


def test_the_index_holds_no_python_object_that_workers_would_copy(tmp_path, load):
    root = Drives(objects=30, one_scan=True).write(tmp_path / "data", {f"drive-{i}": 40 for i in range(5)})

    def used_dataset():
        dataset = load(root)
        dataset.read(dataset.frames()[7])
        return dataset

    used_dataset()
    gc.collect()
    before = sys.getallocatedblocks()
    dataset = used_dataset()
    gc.collect()
    assert sys.getallocatedblocks() - before < 400  # for 200 samples, 590 scans and 5,000 boxes

    pickled = pickle.dumps(dataset)
    assert len(pickled) < 2000
    assert pickle.loads(pickled).frames() == dataset.frames()


@pytest.mark.parametrize(
    ("table", "change", "cause"),
    [
        (
            "sample_annotation",
            lambda rows: rows[2].update(size=[1, 0, 1]),
            r"sample_annotation\.json, record 3: .*size",
        ),
        ("sample_annotation", lambda rows: rows[0].update(rotation=[0] * 4), r"record 1: .*no quaternion"),
        ("sample_data", lambda rows: rows[1].pop("filename"), r"sample_data\.json, record 2: .*filename"),
        ("instance", list.pop, r"instance\.json lacks the token"),
        ("sensor", lambda rows: rows[0].update(channel="ROOF"), "no key frame of LIDAR_TOP"),
    ],
)
def test_a_damaged_table_is_named(root, load, table, change, cause):
    edit(root / f"v1.0-mini/{table}.json", change)
    with pytest.raises(UserError, match=cause):
        load(root).frames()


def test_a_cut_table_and_wrong_settings_are_named(root, load):
    for place, arguments, cause in (
        (root / "samples", {}, "holds no nuScenes tables"),
        (root, {"version": "v1.0-trainval"}, "holds v1.0-mini"),
        (root, {"sweeps": 0}, "data.sweeps is 0"),
    ):
        with pytest.raises(UserError, match=cause):
            load(place, **arguments)
    (root / "v1.0-mini/ego_pose.json").write_text('[{"token": ')
    with pytest.raises(UserError, match=r"ego_pose\.json: .*truncated"):
        load(root).frames()


def test_the_val_scenes_are_the_official_ones(real_data):
    official = json.loads((real_data / "nuscenes/splits.json").read_text())
    assert val_scenes("v1.0-trainval") == sorted(official["val"])
    assert val_scenes("v1.0-mini") == sorted(official["mini_val"])


def test_a_real_sweep_in_tier_iv_layout_has_the_published_pose_and_box(real_data, load):
    dataset = load(real_data / "nuscenes/t4_one_sample")
    keyframe = json.loads((real_data / "nuscenes/keyframe.json").read_text())
    (frame,) = dataset.frames()
    scene, lidar = dataset.read(frame), dataset.reference(frame).lidar
    expected = np.array(keyframe["ego2global"]) @ keyframe["lidar2ego"]
    np.testing.assert_allclose(np.column_stack([poses.rotate(lidar, np.eye(3)).T, lidar[:3]]), expected[:3], atol=1e-4)
    assert scene.boxes.names.tolist() == ["pedestrian"]
    np.testing.assert_allclose(scene.boxes.geometry[0], keyframe["boxes"][0]["box"], atol=1e-3)


def test_real_boxes_placed_in_the_tables_hold_their_published_point_counts(real_data, tmp_path, load):
    keyframe = json.loads((real_data / "nuscenes/keyframe.json").read_text())
    root = shutil.copytree(real_data / "nuscenes/t4_one_sample", tmp_path / "data", copy_function=shutil.copyfile)
    to_map = np.array(keyframe["ego2global"]) @ keyframe["lidar2ego"]

    def annotate(rows):
        template = rows.pop()
        for index, item in enumerate(keyframe["boxes"]):
            x, y, z, length, width, height, yaw = item["box"]
            east, north, _ = to_map[:3, :3] @ [np.cos(yaw), np.sin(yaw), 0]
            half = np.arctan2(north, east) / 2
            place = {
                "translation": (to_map @ [x, y, z, 1])[:3].tolist(),
                "rotation": [np.cos(half), 0, 0, np.sin(half)],
            }
            rows.append(template | place | {"token": str(index), "size": [width, length, height]})

    edit(root / "annotation/sample_annotation.json", annotate)
    dataset = load(root)
    scene = dataset.read(dataset.frames()[0])
    counts = [int((ops.points_in_boxes(scene.xyz, box[None]) == 0).sum()) for box in scene.boxes.geometry]
    assert np.equal(counts, [item["num_lidar_pts"] for item in keyframe["boxes"]]).sum() >= 61  # of 69
