import hypothesis.strategies as st
import numpy as np
import pytest
import torch
from hypothesis import given
from scipy.spatial import cKDTree

from pcdet_lite import ops
from pcdet_lite.ops import reference
from tests.ops.devices import on_one_device
from tests.ops.inputs import MAP_ORIGIN, SHAPES, assert_equal, cloud, kitti_scan, offsets_of, on, packed_clouds

shells = st.sampled_from([(0, 0), (0, 0.5), (0.5, 1), (0.3, 2.2), (0, np.inf)])


@on_one_device
@given(packed_clouds(), shells, st.sampled_from([1, 5, 32, 33, 70]), st.booleans(), st.data())
def test_neighbors_match_the_naive_ones_on_ragged_clouds(device, clouds, shell, wanted, nearest, data):
    (xyz, offsets), (inner, outer) = clouds, shell
    center_offsets = offsets_of([data.draw(st.integers(0, 6)) for _ in offsets[1:]])
    centers = cloud("lattice", center_offsets[-1])
    options = {"offsets": offsets, "center_offsets": center_offsets, "min_radius": inner, "nearest": nearest}
    found = ops.ball_query(*on(device, xyz, centers), outer, wanted, **options)
    assert found.dtype == torch.int64
    assert_equal(found, reference.ball_query(xyz, centers, outer, wanted, **options))


@pytest.mark.parametrize("nearest", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_crowded_ball_keeps_the_best(device, shape, nearest):
    xyz = cloud(shape, 3000)
    centers = xyz[::500]
    for wanted in (1, 16, 300):
        centers = centers[:1] if wanted == 300 else centers
        expected = reference.ball_query(xyz, centers, 1.2, wanted, [0, 3000], [0, len(centers)], nearest=nearest)
        assert_equal(ops.ball_query(*on(device, xyz, centers), 1.2, wanted, nearest=nearest), expected)


def test_a_shell_holds_its_inner_face_and_its_centre_but_not_its_outer_face(device):
    xyz = torch.tensor([[2.0, 0, 0], [1.5, 0, 0], [1, 0, 0], [0.5, 0, 0], [0, 0, 0]], device=device)
    assert ops.ball_query(xyz, xyz[4:], 2, 4, min_radius=1).tolist() == [[1, 2, 4, -1]]
    assert ops.ball_query(xyz, xyz[4:], 2, 4, min_radius=1, nearest=True).tolist() == [[4, 2, 1, -1]]


def test_map_coordinates_lose_no_detail(device):
    xyz = cloud("lattice", 200) / 8
    expected = reference.ball_query(xyz, xyz[:20], 0.1, 8, [0, 200], [0, 20], nearest=True)
    far = on(device, xyz + MAP_ORIGIN)
    assert_equal(ops.ball_query(far, far[:20], 0.1, 8, nearest=True), expected)


def test_the_nearest_in_a_real_scan_are_as_near_as_scipys(real_data):
    xyz = kitti_scan(real_data)[:, :3]
    centers = xyz[::50]
    found = ops.ball_query(xyz, centers, 0.3001, 24, nearest=True).numpy()
    distances = np.where(found >= 0, np.linalg.norm(xyz[found] - centers[:, None], axis=2), np.inf)
    np.testing.assert_allclose(distances, cKDTree(xyz).query(centers, 24, distance_upper_bound=0.3001)[0], atol=1e-6)
