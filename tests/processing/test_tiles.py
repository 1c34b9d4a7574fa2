import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fclusterdata

from pcdet_lite.models import Decoded, Detector
from pcdet_lite.processing.grid_index import GridIndex
from pcdet_lite.structures import DataSpec, InputSpec

VIEW = (0.0, -10.0, -3.0, 30.0, 10.0, 3.0)
BLOB = np.array([[-1.5, 0, 0], [0, 0, 0], [1.5, 0, 0]])


class BlobFinder(Detector):
    """Finds each cluster, whole or cut, and errs towards the nearest edge of its view: the worst case for a seam."""

    input_spec, losses, views = InputSpec(), None, 0

    def detect(self, batch, score_threshold):
        self.views += len(batch)
        return [self.find(xyz.numpy()) for xyz in batch.xyz.tensor_split(batch.offsets[1:-1])]

    def find(self, xyz):
        cluster = fclusterdata(xyz, 1.6, "distance") if len(xyz) > 1 else np.ones(len(xyz))
        centres = np.array([xyz[cluster == name].mean(axis=0) for name in np.unique(cluster)]).reshape(-1, 3)
        centres[:, :2] += 0.2 * np.sign(centres[:, :2] - (15, 0))
        boxes = torch.tensor(np.column_stack([centres, np.tile([4, 2, 1.5, 0], (len(centres), 1))]))
        return Decoded(boxes, torch.full([len(boxes)], 0.9), torch.zeros(len(boxes), dtype=torch.long))


def finder(**options):
    return BlobFinder(DataSpec(("Car",), VIEW, object_diagonal=4.5, **options))


@settings(max_examples=10)
@given(st.floats(-30, 30), st.floats(-30, 30))
def test_each_object_is_found_once_wherever_the_seams_fall(x, y):
    places = np.mgrid[0:90:7.3, 0:40:5.1, 0:1].reshape(3, -1).T + np.array([x, y, 1])
    found = finder().predict((places[:, None] + BLOB).reshape(-1, 3), tile=True)
    distances = np.linalg.norm(found.boxes[:, None, :2] - places[:, :2], axis=2)
    assert len(found) == len(places)
    assert (distances.min(axis=0) < 0.3).all()


def test_empty_tiles_are_skipped_and_map_coordinates_are_kept():
    model, places = finder(recentre=True), np.array([[400_000, 5_000_000, 250.0], [409_000, 5_070_000, 900.0]])
    points = np.concatenate([(places[:, None] + BLOB).reshape(-1, 3), np.full((1, 3), np.nan)])
    found = model.predict(points, tile=True)
    assert found.boxes[np.argsort(found.boxes[:, 0]), :3] == pytest.approx(places, abs=0.21)
    assert model.views <= 8


def test_tiling_is_the_default_after_training_on_chips_only():
    far = BLOB + np.array([500, 0, 0])
    assert (len(finder().predict(far)), len(finder(chip_range=VIEW).predict(far))) == (0, 1)


def test_an_empty_scene_has_no_tile():
    assert len(finder().predict(np.zeros((0, 3)), tile=True)) == 0


@given(st.floats(0.5, 30), st.tuples(*[st.floats(-60, 60)] * 2), st.tuples(*[st.floats(0, 40)] * 2))
def test_columns_find_every_point_of_a_rectangle_and_none_far_from_it(side, low, size):
    xyz, high = np.random.default_rng(0).uniform(-50, 50, (300, 3)), np.add(low, size)
    found = GridIndex(xyz, side).within(np.array(low), high)
    outside = np.maximum(low - xyz[:, :2], xyz[:, :2] - high).max(axis=1)
    assert set(np.flatnonzero(outside <= 0)) <= set(found) <= set(np.flatnonzero(outside <= side))
    assert len(found) == len(set(found))
