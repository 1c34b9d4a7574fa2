import numpy as np
import pytest
import shapely

from pcdet_lite.data import DetectionDataModule
from pcdet_lite.data.sampling.frames import Draw
from pcdet_lite.structures import InputSpec
from pcdet_lite.structures.geometry import box_corners
from tests.scenes import CAR, RANGE, InMemory, inside, street, streets


def pasted(dataset, seed=0, **settings):
    examples = DetectionDataModule(dataset, point_range=RANGE, **settings).examples(InputSpec())
    return examples.compose(Draw(0, None, seed), np.random.default_rng(seed))


@pytest.mark.parametrize("turn", [0, 3])
def test_pasted_objects_bring_their_points_and_replace_the_scene_s(turn):
    scenes = [street("raised", ground=5000, ground_z=-1.5), *streets(9)]
    scene = pasted(InMemory(scenes), paste={"quota": 6, "turn": turn, "on_ground": False})
    assert 2 < len(scene.boxes) <= 6
    for box in scene.boxes.geometry[1:]:
        assert (scene.features["intensity"][inside(scene.xyz, box)] == 1).sum() == 40
    outlines = shapely.polygons(box_corners(scene.boxes.geometry)[:, :4, :2])
    assert shapely.union_all(outlines).area == pytest.approx(shapely.area(outlines).sum())
    assert not any(inside(scene.xyz[scene.xyz[:, 2] == -1.5], box).any() for box in scene.boxes.geometry[1:])


def test_without_road_planes_objects_stand_on_the_points_around_them():
    scenes = [street("raised", [], ground=5000, ground_z=-1.3), *streets(5)]
    boxes = pasted(InMemory(scenes)).boxes.geometry
    assert len(boxes) == 4
    assert boxes[:, 2] - boxes[:, 5] / 2 == pytest.approx(-1.3)


def test_with_a_road_plane_objects_stand_on_it():
    dataset = InMemory([street("empty", []), *streets(5)])
    dataset.ground_plane = lambda frame: (0.01, -0.02, -1.0)
    boxes = pasted(dataset).boxes.geometry
    assert boxes[:, 2] - boxes[:, 5] / 2 == pytest.approx(0.01 * boxes[:, 0] - 0.02 * boxes[:, 1] - 1)


def test_a_class_missing_from_the_database_is_passed_over():
    scene = pasted(InMemory(streets(4)), classes=["Car", "Tram"], paste={"quota": {"Car": 5, "Tram": 5}})
    assert scene.boxes.names.tolist() == ["Car"] * 3


def test_validation_objects_and_sparse_objects_are_never_pasted():
    sparse, held_out = street("sparse", [(-8, 0, *CAR[2:])], per_box=4), street("val", [(0, 12, *CAR[2:])])
    scene = pasted(InMemory([street("empty", []), street("donor"), sparse, held_out]))
    assert scene.boxes.geometry[:, :2].tolist() == [list(CAR[:2])]


def test_renamed_objects_are_pasted_under_their_new_name():
    dataset = InMemory([street("empty", []), street("van", names=["Van"]), street("val")])
    assert pasted(dataset, classes=["Car"], class_map={"Van": "Car"}).boxes.names.tolist() == ["Car"]


def test_nothing_is_pasted_into_an_object_of_an_unlisted_class():
    dataset = InMemory([street("truck", names=["Truck"]), street("car in its place"), street("val")])
    assert len(pasted(dataset, classes=["Car"]).boxes) == 0
