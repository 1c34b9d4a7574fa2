from dataclasses import replace

import numpy as np
import pytest

from pcdet_lite.structures import Boxes
from pcdet_lite.structures.geometry import in_range
from tests.folders import demo_scenes, folder_data, moved, write_folder
from tests.labelled import segmentation_data, yards
from tests.scenes import CAR, inside, street, streets

UTM = np.array([456_789.0, 5_428_765.0, 115.0])
STILL = {"paste": {"quota": 0}, "augment": {"flip_y": 0, "rotation": 0, "scale": (1, 1)}}


@pytest.mark.parametrize(
    ("scale", "shift", "step", "recentred"),
    [
        (1, (0, 0, 0), 0, False),
        (1, (0, 0, 1.5), 0, False),
        (1, (0, 0, 900), 0, False),
        (1000, (0, 0, 0), 0, False),
        (1 / 0.3048, (0, 0, 0), 0, False),
        (0.01, (0, 0, 0), 0, False),
        (1, (100, 0, 0), 0, True),
        (1, (0, 0, 0), (0, 0, 20), True),
        (1, UTM, 0, True),
        (1, UTM, (310, -95, 4), True),
    ],
)
def test_in_any_unit_and_place_the_model_sees_cars_on_the_ground(tmp_path, scale, shift, step, recentred):
    scenes = [moved(scene, scale, shift + i * np.array(step)) for i, scene in enumerate(streets(6))]
    augment = {"flip_x": "auto", "flip_y": "auto", "translation": 0.05, "object_translation": 0.5}
    data = folder_data(write_folder(tmp_path, scenes), batch_size=5, augment=augment)
    (batch,) = data.train_dataloader()
    assert data.spec.recentre == recentred
    assert len(batch.points) > 0.8 * 5 * 540
    assert batch.xyz[:, 2].quantile(0.2) == pytest.approx(0, abs=0.2)
    assert batch.boxes[:, 2:4].mean(dim=0).tolist() == pytest.approx([0.85, 4.0], abs=0.25)
    assert batch.box_ignore.float().mean() < 0.2
    assert data.augmentation.object_spread == pytest.approx((0.5 * scale,) * 2, rel=0.01)


def test_map_coordinates_lose_nothing(tmp_path):
    scene = street("a")
    (batch,) = folder_data(write_folder(tmp_path, [moved(scene, shift=UTM)], ".las"), **STILL).train_dataloader()
    assert batch.xyz.numpy() + batch.origins[0] - UTM == pytest.approx(scene.xyz, abs=2e-3)
    assert inside(batch.xyz.numpy(), batch.boxes[0].numpy()).sum() == 40


def test_a_sensor_that_looks_along_y_is_not_mirrored_out_of_its_range(tmp_path):
    scenes = [street(str(i), [(3, 9, *CAR[2:])], seed=i) for i in range(3)]
    data = folder_data(write_folder(tmp_path, [scene.take(scene.xyz[:, 1] > 0) for scene in scenes]))
    assert (data.augmentation.flip_x, data.augmentation.flip_y) == (0.5, 0.0)


def test_the_range_ends_where_full_scans_are_no_longer_labelled(tmp_path):
    scenes = demo_scenes(10)
    in_front = [replace(scene, boxes=scene.boxes[scene.boxes.geometry[:, 0] > 5]) for scene in scenes]
    whole, front = (folder_data(write_folder(tmp_path / str(i), part)) for i, part in enumerate((scenes, in_front)))
    assert whole.spec.point_range[0] < -20
    assert 0 < front.spec.point_range[0] < 5
    assert front.box_filters.in_range.all()
    assert "towards -x it ends with the labels" in front.choices["point_range"].reason


def test_one_parked_car_in_many_frames_does_not_narrow_the_range(tmp_path):
    data = folder_data(write_folder(tmp_path, [street(f"{i:02}", ground=100, seed=i) for i in range(50)]))
    assert in_range(np.array([[-18, -18], [18, 18]]), data.spec.point_range).all()


def test_stray_points_and_empty_boxes_do_not_stretch_the_range(tmp_path):
    scene = street("a")
    scene.xyz[0] = (1e6, -1e6, 1e4)
    boxes = Boxes.of([CAR, (900, *CAR[1:])], ["Car"] * 2)
    spec = folder_data(write_folder(tmp_path, [replace(scene, boxes=boxes)])).spec
    assert np.abs(spec.point_range).max() < 25


def test_small_objects_in_a_wide_scene_are_not_magnified_beyond_reach(tmp_path):
    cone = (8, 3, -1.5, 0.3, 0.3, 0.5, 0)
    spec = folder_data(write_folder(tmp_path, [street("a", [cone])])).spec
    assert 0.3 < spec.length_scale < 0.6


def test_a_tabletop_scan_is_not_drowned_in_noise_meant_for_rooms():
    data = segmentation_data(yards(side=0.2), length_scale="auto", augment={"noise": 0.01})
    assert data.augmentation.noise < 0.2 / 500


def test_an_override_changes_that_choice_alone(tmp_path):
    root = write_folder(tmp_path, streets(3))
    derived, stated = folder_data(root).spec, folder_data(root, ground_height=-1.0).spec
    assert stated == replace(derived, ground_height=-1.0)
