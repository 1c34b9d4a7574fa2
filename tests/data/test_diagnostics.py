from dataclasses import replace

import numpy as np
import pytest

from pcdet_lite.data import DetectionDataModule, Folder
from pcdet_lite.data.diagnostics import diagnose
from pcdet_lite.structures import Boxes, UserError
from tests.folders import AUTO, demo_scenes, folder_data, write_folder
from tests.scenes import CAR, street, streets

MISTAKES = {
    "data.box_origin=bottom": lambda x, y, z, l, w, h, yaw: (x, y, z - h / 2, l, w, h, yaw),  # noqa: E741
    "data.yaw_unit=degrees": lambda *box: (*box[:6], np.degrees(box[6])),
    "data.swap_sides=true": lambda *box: (*box[:3], box[4], box[3], *box[5:]),
    "data.yaw_clockwise=true": lambda *box: (*box[:6], -box[6]),
    "data.yaw_unit=degrees data.yaw_clockwise=true": lambda *box: (*box[:6], -np.degrees(box[6])),
}


def miswritten(scene, mistake):
    return replace(scene, boxes=Boxes.of([mistake(*box) for box in scene.boxes.geometry], scene.boxes.names))


def warnings_of(data):
    return [str(finding) for finding in diagnose(data) if finding.severity != "note"]


def found_in(root, scenes, **settings):
    return warnings_of(folder_data(write_folder(root, scenes), **settings))


def test_true_labels_raise_no_alarm(tmp_path):
    assert found_in(tmp_path, demo_scenes(10)) == []


@pytest.mark.parametrize("overrides", MISTAKES)
def test_a_wrong_convention_is_named_and_its_override_ends_the_warning(tmp_path, overrides):
    scenes = [miswritten(scene, MISTAKES[overrides]) for scene in demo_scenes(6)]
    assert f"With {overrides} they hold" in found_in(tmp_path, scenes)[0]
    keys = dict(override.removeprefix("data.").split("=") for override in overrides.split())
    corrected = Folder(tmp_path, **{key: value == "true" or value for key, value in keys.items()})
    assert warnings_of(DetectionDataModule(corrected, **AUTO)) == []


@pytest.mark.parametrize("overrides", list(MISTAKES)[:4])
def test_a_few_boxes_at_thirty_degrees_are_enough(tmp_path, overrides):
    boxes = [(6 * column, 8, -1, 4, 2, 1.5, np.radians(30)) for column in range(-2, 3)]
    scene = miswritten(street("a", boxes, per_box=200), MISTAKES[overrides])
    assert f"With {overrides} they hold" in found_in(tmp_path, [scene])[0]


def test_one_box_in_many_frames_is_too_little_to_raise_an_alarm(tmp_path):
    scenes = [street(f"{i:02}", ground=50, seed=i) for i in range(20)]
    assert found_in(tmp_path, [miswritten(scene, MISTAKES["data.yaw_clockwise=true"]) for scene in scenes]) == []


def test_two_spellings_of_a_class_are_pointed_out_until_they_are_merged(tmp_path):
    scenes = [street(stem, [CAR, (-8, *CAR[1:])], ["Road sign", "road_sign"], seed=ord(stem)) for stem in "ab"]
    (finding,) = found_in(tmp_path, scenes)
    assert '"data.class_map={road_sign:Road sign}"' in finding
    assert found_in(tmp_path, scenes, class_map={"road_sign": "Road sign"}) == []
    assert len(found_in(tmp_path, scenes, classes=["road_sign"])) == 1


def test_scans_labelled_in_one_sector_are_pointed_out(tmp_path):
    def in_view(scene):
        x, y = scene.boxes.geometry[:, :2].T
        return replace(scene, boxes=scene.boxes[x > np.abs(y)])

    (finding,) = found_in(tmp_path, list(map(in_view, demo_scenes(14))), point_range=(-30, -30, -3, 30, 30, 3))
    assert "All boxes lie at bearings from -4" in finding


def test_two_scales_of_intensity_are_pointed_out(tmp_path):
    scenes = streets(4)
    scenes[1].features["intensity"] *= 255
    assert found_in(tmp_path, scenes)[0].startswith("intensity reaches 1 in frame 000, but 255 in frame 001")


def test_a_range_that_loses_many_objects_is_pointed_out(tmp_path):
    (finding,) = found_in(tmp_path, streets(10), point_range=(0, -20, -3, 20, 20, 3))
    assert "keeps only 38% of the objects" in finding


def test_boxes_without_points_are_pointed_out(tmp_path):
    scenes = [street("a"), street("b", per_box=0, seed=1), street("val", seed=2)]
    assert "33% of the boxes hold no point" in found_in(tmp_path, scenes)[0]


def test_validation_frames_that_cannot_be_scored_are_pointed_out(tmp_path):
    no_score, unseen = found_in(tmp_path, [street("a"), street("b", names=["Van"], seed=1)])
    assert "give no score" in no_score
    assert "Only the validation frames hold Van" in unseen


def test_a_validation_scan_without_a_feature_stops_the_run_before_it_starts(tmp_path):
    with pytest.raises(UserError, match="have intensity, but some validation scans do not"):
        found_in(tmp_path, [street("a"), replace(street("b"), features={})])
