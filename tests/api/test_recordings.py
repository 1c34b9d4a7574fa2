import json
import shutil
import sys
from unittest import mock

import numpy as np
import pytest
from pypcd4 import PointCloud
from rosbags.highlevel import AnyReader

from pcdet_lite import api, io
from pcdet_lite.api.tracks import Tracking
from pcdet_lite.data import Folder
from pcdet_lite.models import Detector
from pcdet_lite.structures import Detections
from tests.commands import CONF, run
from tests.folders import train
from tests.io.nuscenes_files import Drives
from tests.io.recording_files import START, STEP, Drive, rows_of
from tests.scenes import street

STAMPS = [str(START + step * STEP) for step in range(6)]


@pytest.fixture
def finder():
    """In place of the network: a car around the brightest points. Its score is their count, in hundredths."""

    def predict_scenes(self, scenes, score_threshold=None, tile=None):
        found = []
        for scene in scenes:
            bright = scene.xyz[scene.features["intensity"] == 1]
            box = np.array([[*(bright.min(axis=0) + bright.max(axis=0)) / 2, 4, 1.8, 1.6, 0]])
            found.append(Detections(box, np.float32([len(bright) / 100]), np.zeros(1, int), self.data.classes))
        return [each[each.scores >= (score_threshold or 0)] for each in found]

    with mock.patch.object(Detector, "predict_scenes", predict_scenes):
        yield


def moving_car(step):
    """Half as many points fall on it from the fourth scan on."""
    return street(str(step), [(10 + step / 2, 3, -0.9, 4, 1.8, 1.6, 0)], per_box=80 if step < 3 else 40, seed=step)


@pytest.fixture
def bag(tmp_path):
    drive = Drive()
    for step, scene in enumerate(map(moving_car, range(6))):
        rows = rows_of(scene.xyz, intensity=scene.features["intensity"], t=np.arange(len(scene), dtype="u4"))
        drive.cloud(rows, START + step * STEP).odometry("odom", "lidar", START + step * STEP, (step / 10, 0, 0), 0)
    return drive.write(tmp_path / "bags")


def predict(trained, source, output, *overrides):
    return run("predict", f"ckpt={trained.ckpt}", f"input={source}", f"output={output}", *overrides)


def lines(folder):
    return {
        path.stem: [line.split() for line in path.read_text().splitlines()] for path in sorted(folder.glob("*.txt"))
    }


def test_extracted_scans_keep_every_field_and_predict_as_the_recording_does(trained, bag, tmp_path):
    result = api.extract(bag, tmp_path / "scans", every=2)
    assert [path.stem for path in result.files] == STAMPS[::2]
    cloud = PointCloud.from_path(result.files[1])
    assert cloud.fields == ("x", "y", "z", "intensity", "t")
    np.testing.assert_array_equal(cloud.numpy(("x", "y", "z")), moving_car(2).xyz)
    assert cloud.pc_data["t"].dtype == np.uint32
    predict(trained, bag, tmp_path / "a", "every=2", "score_threshold=0").succeeded()
    predict(trained, tmp_path / "scans", tmp_path / "b", "score_threshold=0").succeeded()
    assert lines(tmp_path / "a") == lines(tmp_path / "b")
    assert all(lines(tmp_path / "a").values())
    run("extract", f"input={bag}", f"output={tmp_path / 'scans'}", "every=2").refused("overwrite=true")


def test_the_advice_for_a_folder_of_recordings_works(bag, tmp_path):
    shutil.copy(bag, bag.with_name("other.bag"))
    run("check", "data=folder", f"data.root={bag.parent}", f"run_dir={tmp_path / 'c'}").refused("pcdet-lite extract")
    run("extract", f"input={bag.parent}", f"output={tmp_path / 'scans'}").succeeded()
    assert Folder(tmp_path / "scans").frames() == [f"{name}/{stamp}" for name in ("drive", "other") for stamp in STAMPS]


@pytest.mark.usefixtures("finder")
def test_each_line_ends_in_an_id_and_weak_boxes_continue_a_track(trained, bag, tmp_path):
    outcome = predict(trained, bag, tmp_path / "out", "track=true", "score_threshold=0.7").succeeded()
    assert "poses for 6 of 6 scans" in outcome.output
    found = lines(tmp_path / "out")
    assert list(found) == STAMPS
    assert [line[7:] for (line,) in found.values()] == [["Car", f"0.{score}00000", "1"] for score in "888444"]
    assert [float(line[0]) for (line,) in found.values()] == pytest.approx(10 + np.arange(6) / 2, abs=0.2)
    assert io.read_boxes(tmp_path / "out" / f"{STAMPS[0]}.txt").track_ids.tolist() == [1]


@pytest.mark.usefixtures("finder")
def test_each_folder_is_a_sequence_in_natural_order(trained, tmp_path):
    for day in ("day 2", "day 10"):
        (tmp_path / "scans" / day).mkdir(parents=True)
        for step in range(3):
            scene = moving_car(step)
            np.save(
                tmp_path / "scans" / day / f"{step + 9}.npy", np.column_stack([scene.xyz, *scene.features.values()])
            )
        (tmp_path / "scans" / day / "poses.txt").write_text("1 0 0 0 0 1 0 0 0 0 1 0\n" * 3)
    predict(trained, tmp_path / "scans", tmp_path / "out", "track=true", "rate=5", "score_threshold=0.5").succeeded()
    ids = {day: [line[-1] for (line,) in lines(tmp_path / "out" / day).values()] for day in ("day 2", "day 10")}
    assert ids == {"day 2": ["1"] * 3, "day 10": ["2"] * 3}


@pytest.mark.usefixtures("finder")
def test_an_interrupted_run_keeps_its_results_and_continues_its_tracks(trained, bag, tmp_path):
    arguments, follow = ("track=true", "score_threshold=0.7"), Tracking.follow

    def interrupted(self, sequence, detections, moment):
        if moment.time > (START + 3.5 * STEP) / 1e9:
            raise KeyboardInterrupt
        return follow(self, sequence, detections, moment)

    with mock.patch.object(Tracking, "follow", interrupted):
        assert predict(trained, bag, tmp_path / "out", *arguments).status == 130
    assert list(lines(tmp_path / "out")) == STAMPS[:4]
    assert "Keeping the 4" in predict(trained, bag, tmp_path / "out", *arguments).succeeded().output
    predict(trained, bag, tmp_path / "whole", *arguments).succeeded()
    assert lines(tmp_path / "out") == lines(tmp_path / "whole")


@pytest.mark.usefixtures("finder")
@pytest.mark.parametrize(
    ("form", "scans", "labels"),
    [
        ("sustechpoints", "lidar/*.pcd", "label/*.json"),
        ("labelcloud", "pointclouds/*.pcd", "labels/1*.json"),
        ("txt", "*.pcd", "*.txt"),
    ],
)
def test_saved_scans_and_results_make_a_dataset(trained, bag, tmp_path, form, scans, labels):
    output = tmp_path / "out"
    predict(trained, bag, output, f"format={form}", "save_scans=true", "track=true", "score_threshold=0.5").succeeded()
    assert (
        sorted(path.stem for path in output.glob(scans)) == sorted(path.stem for path in output.glob(labels)) == STAMPS
    )
    dataset = Folder(output)
    assert dataset.frames() == STAMPS
    scene = dataset.read(STAMPS[5])
    np.testing.assert_array_equal(scene.xyz, moving_car(5).xyz)
    assert scene.boxes.names.tolist() == ["Car"]
    assert form == "labelcloud" or scene.boxes.track_ids.tolist() == [1]


@pytest.mark.usefixtures("finder")
def test_a_labelled_recording_trains_and_its_tracks_are_scored(trained, bag, tmp_path):
    options = "format=sustechpoints", "save_scans=true", "track=true", "score_threshold=0.5"
    predict(trained, bag, tmp_path / "data", *options).succeeded()
    train(tmp_path / "data", tmp_path / "run", "trainer.max_steps=1").succeeded()
    ckpt = tmp_path / "run/checkpoints/last.ckpt"
    result = api.evaluate(ckpt, split="train", track=True, score_threshold=0.5, run_dir=tmp_path / "scored")
    assert [result.scores[f"train/{key}"] for key in ("HOTA", "MOTA", "IDF1", "IDSW")] == pytest.approx([100] * 3 + [0])
    assert json.loads((tmp_path / "scored/metrics.json").read_text()) == result.scores


def test_labels_without_ids_are_refused_before_the_model_runs(trained, tmp_path):
    run("evaluate", f"ckpt={trained.ckpt}", "track=true", f"run_dir={tmp_path}").refused(
        "have none", "predict track=true"
    )


def test_nuscenes_tracks_follow_the_instances_and_are_submitted(tmp_path):
    root = Drives(objects=12).write(tmp_path / "nuscenes")
    data = {"data.root": root, "data.sweeps": 1, "trainer.max_steps": 1, "trainer.limit_val_batches": 1}
    trained = api.train(
        "tiny_centerpoint_pillar", "nuscenes", overrides=data, config_dir=CONF, logger="csv", run_dir=tmp_path / "run"
    )

    def true_boxes(self, scenes, score_threshold=None, tile=None):
        kept = [scene.boxes[np.isin(scene.boxes.names, self.data.classes)] for scene in scenes]
        labels = [np.array([self.data.classes.index(name) for name in boxes.names], int) for boxes in kept]
        return [
            Detections(boxes.geometry, np.ones(len(boxes)), own, self.data.classes, np.nan_to_num(boxes.velocity))
            for boxes, own in zip(kept, labels, strict=True)
        ]

    with mock.patch.object(Detector, "predict_scenes", true_boxes):
        result = api.evaluate(trained.last_checkpoint, track=True, score_threshold=0.5, run_dir=tmp_path / "scored")
    assert result.scores["val/IDF1"] > 95
    submitted = json.loads((tmp_path / "scored/submission/tracking_nusc.json").read_text())["results"]
    annotations = json.loads((root / "v1.0-mini/sample_annotation.json").read_text())
    pairs = set()
    for token, boxes in submitted.items():
        own = [row for row in annotations if row["sample_token"] == token]
        for box in boxes:
            assert set(box) == {"sample_token", "translation", "size", "rotation", "velocity"} | {
                f"tracking_{key}" for key in ("id", "name", "score")
            }
            assert box["tracking_name"] not in ("barrier", "traffic_cone", "construction_vehicle")
            nearest = min(own, key=lambda row: np.linalg.norm(np.subtract(row["translation"], box["translation"])))
            assert box["translation"] == pytest.approx(nearest["translation"], abs=0.3)
            pairs.add((box["tracking_id"], nearest["instance_token"]))
    assert len(pairs) == len(dict(pairs)) > 5


@pytest.mark.usefixtures("finder")
def test_the_mcap_file_holds_clouds_boxes_and_poses_as_standard_messages(trained, bag, tmp_path):
    predict(trained, bag, tmp_path / "out", "format=mcap", "track=true", "score_threshold=0.5").succeeded()
    (path,) = (tmp_path / "out").iterdir()
    messages = {}
    with AnyReader([path]) as reader:  # it decodes by the definitions in the file
        for connection, time, data in reader.messages():
            messages[connection.topic, str(time)] = reader.deserialize(data, connection.msgtype)
    assert set(messages) == {(topic, stamp) for topic in ("/points", "/boxes", "/tf") for stamp in STAMPS}
    clear, box, caption = messages["/boxes", STAMPS[4]].markers
    assert (clear.action, box.type, caption.type) == (clear.DELETEALL, box.CUBE, box.TEXT_VIEW_FACING)
    assert (box.id, caption.text, box.scale.x, box.pose.position.x) == (1, "Car 1", 4, pytest.approx(12, abs=0.2))
    assert messages["/tf", STAMPS[4]].transforms[0].transform.translation.x == pytest.approx(0.4)
    points = messages["/points", STAMPS[4]].data.view("<f4").reshape(-1, 4)
    np.testing.assert_array_equal(points[:, :3], moving_car(4).xyz)
    predict(trained, path, tmp_path / "out", "format=mcap", "overwrite=true").refused("is an input")


def test_nothing_is_written_into_a_recording(trained, tmp_path):
    folder = Drive("sqlite").cloud(rows_of([1, 2, 3])).write(tmp_path)
    for output in (folder, folder / "found"):
        predict(trained, folder, output).refused("lies in the recording")
        run("extract", f"input={folder}", f"output={output}").refused("lies in the recording")
    assert sorted(path.name for path in folder.iterdir()) == ["drive.db3", "metadata.yaml"]


@pytest.mark.parametrize("override", ["every=0", "rate=-1", "track=maybe", "topic=/other"])
def test_a_bad_key_is_refused_by_name(trained, bag, tmp_path, override):
    predict(trained, bag, tmp_path / "out", override).refused(override.partition("=")[0])


def test_the_missing_extra_is_named(bag, tmp_path):
    with mock.patch.dict(sys.modules, rosbags=None):
        run("extract", f"input={bag}", f"output={tmp_path / 'out'}").refused("pcdet-lite[recordings]")


def test_recordings_with_the_names_of_scan_folders_each_get_an_mcap_file(trained, bag, tmp_path):
    (tmp_path / "drives").mkdir()
    for name in ("lidar", "velodyne"):
        shutil.copy(bag, tmp_path / f"drives/{name}.bag")
    predict(trained, tmp_path / "drives", tmp_path / "out", "format=mcap")
    assert sorted(path.parent.name for path in (tmp_path / "out").rglob("results.mcap")) == ["lidar", "velodyne"]
