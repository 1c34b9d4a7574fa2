"""Spoil sound labels in one known way each. The audit must name the fault, and the files that have it."""

from dataclasses import replace

import numpy as np
import pytest

from pcdet_lite.data import Demo, DetectionDataModule, Folder, Kitti, SegmentationDataModule
from pcdet_lite.data.diagnostics import diagnose
from pcdet_lite.structures import Boxes
from tests.commands import run
from tests.folders import demo_scenes, folder_data, moved, train, write_folder
from tests.labelled import segmentation_data, yard


@pytest.fixture(scope="module", params=["demo", "kitti"])
def scenes(request):
    """Twenty frames with cars only."""
    if request.param == "demo":
        whole = [Demo().read(f"train_{index:04}") for index in range(20)]
    else:
        kitti = Kitti(request.getfixturevalue("real_data") / "kitti")
        whole = [scene for scene in map(kitti.read, kitti.splits()["train"]) if (scene.boxes.names == "Car").sum() > 2]
    return [replace(scene, boxes=scene.boxes[scene.boxes.names == "Car"]) for scene in whole[:20]]


def audit(root, scenes, **settings):
    findings = diagnose(folder_data(write_folder(root, scenes), **settings))
    return {finding.kind: finding for finding in findings if finding.severity != "note"}


def changed(scene, change, rows=slice(None)):
    geometry = scene.boxes.geometry.copy()
    geometry[rows] = change(geometry[rows])
    return replace(scene, boxes=Boxes.of(geometry, scene.boxes.names))


def fullest(scene):
    """The row of the nearest car, which has the most points."""
    return [int(np.hypot(*scene.boxes.geometry[:, :2].T).argmin())]


def files(finding):
    return {place.file.stem for place in finding.places}


def swapped(boxes):
    return boxes[:, [0, 1, 2, 4, 3, 5, 6]]


def test_sound_labels_raise_no_warning(tmp_path, scenes):
    assert audit(tmp_path, scenes) == {}


ONE_BOX = {
    "placeholder_boxes": lambda boxes: [-1, -1, 1, 1, 1, 1, 0],
    "swapped_sides": swapped,
    "odd_sizes": lambda boxes: boxes * [1, 1, 1, 3, 3, 1, 1],
    "floating_boxes": lambda boxes: boxes + np.outer(boxes[:, 5], [0, 0, 1.3, 0, 0, 0, 0]),
}


@pytest.mark.parametrize("kind", ONE_BOX)
def test_one_spoilt_box_is_named_with_its_file_and_number(tmp_path, scenes, kind):
    rows = fullest(scenes[3])
    found = audit(tmp_path, [*scenes[:3], changed(scenes[3], ONE_BOX[kind], rows), *scenes[4:]])
    assert list(found) == [kind]
    (place,) = found[kind].places
    assert (place.file, place.box) == (tmp_path / "labels" / f"{scenes[3].frame_id}.txt", rows[0] + 1)


def test_an_object_that_is_labelled_twice_is_named(tmp_path, scenes):
    twice = replace(scenes[5], boxes=Boxes.concatenate([scenes[5].boxes, scenes[5].boxes[:1]]))
    assert files(audit(tmp_path, [*scenes[:5], twice, *scenes[6:]])["duplicate_boxes"]) == {twice.frame_id}


def test_boxes_that_were_never_turned_are_named(tmp_path, scenes):
    def along_axes(boxes):
        cos, sin = abs(np.cos(boxes[:, 6:])), abs(np.sin(boxes[:, 6:]))
        return np.column_stack([boxes[:, :3], cos * boxes[:, 3:5] + sin * boxes[:, 4:2:-1], boxes[:, 5], 0 * cos])

    finding = audit(tmp_path, [changed(scene, along_axes) for scene in scenes])["constant_yaw"]
    assert "a yaw of exactly 0" in finding.message and finding.severity == "serious"


def test_copies_of_a_scan_are_named_and_most_of_all_across_splits(tmp_path, scenes):
    def with_points_of(index, source):
        return replace(scenes[index], xyz=scenes[source].xyz, features=scenes[source].features)

    found = audit(tmp_path, [*scenes[:2], with_points_of(2, 1), *scenes[3:19], with_points_of(19, 0)])
    assert found["validation_leak"].severity == "serious"
    assert files(found["validation_leak"]) == {scenes[0].frame_id, scenes[19].frame_id}
    assert files(found["duplicate_scans"]) == {scenes[1].frame_id, scenes[2].frame_id}
    assert "other labels" in str(found["duplicate_scans"])


def test_mixed_sides_are_named_and_the_offered_key_turns_them(tmp_path, scenes):
    def turned(boxes):
        return swapped(boxes) - [0, 0, 0, 0, 0, 0, np.pi / 2]

    found = audit(tmp_path, [changed(scene, turned, slice(None, None, 2)) for scene in scenes])
    assert '"data.lengthwise=[Car]"' in found["mixed_sides"].advice
    folder = Folder(tmp_path, lengthwise=["Car"])
    gaps = folder.boxes(scenes[0].frame_id).geometry - scenes[0].boxes.geometry
    assert abs(gaps[:, :6]).max() < 1e-9 and abs(np.sin(gaps[:, 6])).max() < 1e-9
    assert {finding.severity for finding in diagnose(DetectionDataModule(folder, num_workers=0))} <= {"note"}


def test_scans_in_millimetres_and_labels_in_metres_get_the_factor(tmp_path, scenes):
    write_folder(tmp_path / "data", [replace(moved(scene, 1000), boxes=scene.boxes) for scene in scenes])
    outcome = run("check", "data=folder", f"data.root={tmp_path / 'data'}", f"run_dir={tmp_path / 'run'}")
    assert "1,000 times the labels', as millimetres are to metres" in outcome.output


def test_y_up_is_named(tmp_path, scenes):
    def y_up(scene):
        scene = changed(scene, lambda boxes: boxes[:, [0, 2, 1, 3, 4, 5, 6]] * [1, 1, -1, 1, 1, 1, 1])
        return replace(scene, xyz=scene.xyz[:, [0, 2, 1]] * np.float32([1, 1, -1]))

    finding = audit(tmp_path, list(map(y_up, scenes)))["up_axis"]
    assert "The ground lies in x–z" in finding.message and "(x, -z, y)" in finding.advice


def test_labels_of_another_scan_are_named(tmp_path, scenes):
    lost = replace(scenes[7], boxes=changed(scenes[7], lambda boxes: boxes + np.eye(7)[2] * 9).boxes)
    assert files(audit(tmp_path, [*scenes[:7], lost, *scenes[8:]])["labels_miss_scan"]) == {lost.frame_id}


def test_a_scan_that_was_cut_short_is_named(tmp_path, scenes):
    cut = scenes[2].take(np.arange(50))
    assert files(audit(tmp_path, [*scenes[:2], cut, *scenes[3:]])["sparse_scans"]) == {cut.frame_id}


def test_point_labels_in_another_order_are_named():
    scenes = [yard(f"{index:03}", count=6000, seed=index) for index in range(6)]
    scenes[2] = replace(scenes[2], point_labels=np.random.default_rng(0).permutation(scenes[2].point_labels))
    (finding,) = diagnose(segmentation_data(scenes))
    assert (finding.kind, [place.frame for place in finding.places]) == ("scattered_labels", ["002"])


@pytest.mark.parametrize("module", [DetectionDataModule, SegmentationDataModule])
def test_the_demo_raises_no_alarm(module):
    assert diagnose(module(Demo(30, 6), num_workers=0)) == []


def test_check_lists_every_file_and_train_prints_only_what_is_serious(tmp_path):
    scenes = demo_scenes(8)
    scenes[1] = changed(scenes[1], ONE_BOX["placeholder_boxes"], [0])
    scenes[7] = replace(scenes[0], frame_id=scenes[7].frame_id)
    root = write_folder(tmp_path / "data", scenes)
    checked = run("check", "data=folder", f"data.root={root}", f"run_dir={tmp_path / 'check'}").succeeded().output
    assert checked.index("also trained on") < checked.index("placeholder")
    assert "train_0001.txt, box 1" in (tmp_path / "check/findings.txt").read_text()
    trained = train(root, tmp_path / "run").succeeded().output
    assert "also trained on" in trained and "placeholder" not in trained and "1 lesser warning" in trained


def test_a_voxel_is_also_printed_in_the_user_s_unit(tmp_path):
    root = write_folder(tmp_path / "data", [moved(scene, 10) for scene in demo_scenes(3)])
    keys = ("data=folder", f"data.root={root}", "data.length_scale=10", "data.chips=false")
    checked = run("check", *keys, "model=centerpoint_pillar_small", f"run_dir={tmp_path / 'run'}").succeeded().output
    line = next(line for line in checked.splitlines() if line.startswith("model.voxel_size"))
    ours, theirs = (float(part.partition(",")[0]) for part in line.split("[")[1:3])
    assert theirs == pytest.approx(10 * ours)
