from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcdet_lite.processing.crop import count_points, crop
from pcdet_lite.processing.model_input import sample_points, to_file_frame, to_model_input
from pcdet_lite.processing.pack import pack, padded_extent
from pcdet_lite.processing.recentre import recentre
from pcdet_lite.structures import DataSpec, Detections, InputSpec
from tests.scenes import CAR, RANGE, inside, street

SPEC = DataSpec(("Car",), RANGE, ("intensity",), ((0.5, 0.25),))


@given(st.integers(1, 300), st.integers(1, 300))
def test_sampling_repeats_a_point_only_once_all_are_kept(available, count):
    uses = np.bincount(sample_points(available, count, np.random.default_rng(0)), minlength=available)
    assert (len(uses), uses.sum()) == (available, count)
    assert uses.max() - uses.min() <= 1


def test_a_box_outside_the_range_or_without_points_is_ignored_not_background():
    scene = street("a", [CAR, (20.5, 0, *CAR[2:]), (0, 0, *CAR[2:])])
    cropped = crop(scene.take(np.arange(len(scene) - 40)), RANGE)
    assert cropped.boxes.ignore.tolist() == [False, True, True]
    assert cropped.xyz[:, 0].max() < 20


def test_a_small_box_inside_a_large_one_keeps_its_points():
    rider = (*CAR[:3], 0.5, 0.5, 1, 0)
    assert count_points(street("a", [rider], ground=0).xyz, np.array([CAR, rider])).tolist() == [0, 40]


def test_map_coordinates_ground_height_and_length_scale_are_undone_on_output():
    utm, scene = np.array([412_345.678, 5_432_109.876, 310.0]), street("a")
    box = np.add(CAR, [*utm, 0, 0, 0, 0])
    scene = replace(
        scene, xyz=scene.xyz + utm, boxes=replace(scene.boxes, geometry=box[None], velocity=np.ones((1, 2)))
    )
    spec = replace(SPEC, recentre=True, ground_height=-1.7, length_scale=8.0)
    fitted = to_model_input(recentre(scene, True), spec, InputSpec(), np.random.default_rng(0))
    assert fitted.boxes.geometry[0, 3] == 0.5
    assert inside(fitted.xyz[-40:], fitted.boxes.geometry[0]).all()
    assert fitted.xyz.astype(float) * 8 + fitted.origin == pytest.approx(scene.xyz, abs=1e-4)

    found = Detections(
        fitted.boxes.geometry.astype(np.float32), np.ones(1), np.zeros(1), ("Car",), fitted.boxes.velocity
    )
    restored = to_file_frame(found, fitted.origin, spec)
    assert restored.boxes[0] == pytest.approx(box, abs=1e-4)
    assert restored.velocity.tolist() == [[1, 1]]


def test_clouds_and_boxes_are_packed_end_to_end_with_scaled_features():
    scenes = [street("a", ground=10), street("b", [], ground=0), street("c", [CAR, CAR], ground=1)]
    batch = pack(
        [to_model_input(scene, SPEC, InputSpec(), np.random.default_rng(0)) for scene in scenes], SPEC, InputSpec()
    )
    assert (batch.offsets.tolist(), batch.box_offsets.tolist()) == ([0, 50, 50, 131], [0, 1, 1, 3])
    assert batch.box_cloud.tolist() == [0, 2, 2]
    assert batch.features[-1].item() == (1 - 0.5) / 0.25


def test_the_extent_grows_to_the_grid_without_a_rounding_cell():
    assert padded_extent((0, -1, 0, 0.3, 1.1, 2.1), (0.1, 1, 0.7)) == pytest.approx((0, -1, 0, 0.3, 2, 2.1))
