from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from pcdet_lite.data.augment.transforms import augment, move_objects, move_scene
from pcdet_lite.data.settings import Augmentation
from pcdet_lite.structures.geometry import box_corners
from tests.scenes import CAR, inside, street

EVERYTHING = Augmentation(1.0, 1.0, (0.8, 1.2), 0.5, 0.5, 3.0, (0.8, 1.2), 1.0)
NOTHING = Augmentation(flip_y=0, rotation=0, scale=(1, 1))
PARKED = [(8.0, 2.0 * row, *CAR[2:6], 0.0) for row in range(5)]
seeds = st.integers(0, 2**32)


@given(seeds)
def test_objects_keep_their_points(seed):
    scene = augment(street("a", PARKED, ground=0), EVERYTHING, np.random.default_rng(seed))
    for points, box in zip(scene.xyz.reshape(5, -1, 3), scene.boxes.geometry, strict=True):
        assert inside(points, box).all()


@given(seeds)
def test_a_car_still_drives_forwards_with_its_nose_in_front(seed):
    heading = np.array([np.cos(CAR[6]), np.sin(CAR[6])])
    scene = street("a", ground=0, per_box=1)
    scene.xyz[0] = [*(CAR[:2] + 1.5 * heading), CAR[2]]
    scene = replace(scene, boxes=replace(scene.boxes, velocity=3 * heading[None]))
    moved = augment(scene, EVERYTHING, np.random.default_rng(seed))
    box = moved.boxes.geometry[0]
    for vector in (moved.boxes.velocity[0], moved.xyz[0, :2] - box[:2]):
        assert vector / np.linalg.norm(vector) == pytest.approx([np.cos(box[6]), np.sin(box[6])], abs=1e-4)


@given(seeds)
def test_moved_objects_never_collide(seed):
    moved = move_objects(street("a", PARKED), EVERYTHING, np.random.default_rng(seed)).boxes.geometry
    outlines = shapely.polygons(box_corners(moved)[:, :4, :2])
    assert shapely.union_all(outlines).area == pytest.approx(shapely.area(outlines).sum(), abs=1e-4)
    assert not np.allclose(moved, PARKED)


@pytest.mark.parametrize(
    ("flip", "centre", "yaw"), [({"flip_y": 1}, [8, -3], -0.5), ({"flip_x": 1}, [-8, 3], np.pi - 0.5)]
)
def test_a_flip_mirrors_the_centre_and_the_heading(flip, centre, yaw):
    box = move_scene(street("a"), replace(NOTHING, **flip), np.random.default_rng(0)).boxes.geometry[0]
    assert box == pytest.approx([*centre, *CAR[2:6], yaw])


def test_augmenting_leaves_the_dataset_s_scene_alone():
    scene = street("a", PARKED)
    augment(scene, EVERYTHING, np.random.default_rng(0))
    assert np.array_equal(scene.xyz, street("a", PARKED).xyz)
    assert np.array_equal(scene.boxes.geometry, PARKED)


@pytest.mark.parametrize(("stated", "spread"), [(0.5, [1, 1, 0]), ((0.5, 0, 0.25), [1, 0, 0.5])])
def test_objects_move_by_the_stated_spread_along_each_axis(stated, spread):
    scene = street("a", [(x, y, *CAR[2:]) for x in range(0, 400, 20) for y in range(0, 400, 20)], ground=0, per_box=1)
    moved = move_objects(scene, Augmentation(object_translation=stated).scaled(2), np.random.default_rng(0))
    shifts = (moved.boxes.geometry - scene.boxes.geometry)[:, :3]
    assert shifts.std(axis=0) == pytest.approx(spread, rel=0.12)
    np.testing.assert_allclose(moved.xyz - scene.xyz, shifts, atol=1e-4)
