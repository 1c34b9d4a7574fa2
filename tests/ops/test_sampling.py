import hypothesis.strategies as st
import numpy as np
import pytest
import torch
from hypothesis import given

from pcdet_lite import ops
from pcdet_lite.ops import reference
from scripts.bench import fps_gpu
from tests.ops.devices import on_one_device
from tests.ops.inputs import MAP_ORIGIN, SHAPES, assert_equal, cloud, kitti_scan, offsets_of, on, packed_clouds


@on_one_device
@given(packed_clouds(), st.integers(0, 40), st.sampled_from([0, 1, 14]))
def test_samples_match_the_naive_ones_on_ragged_clouds(device, clouds, count, channels):
    xyz, offsets = clouds
    features = np.random.default_rng(0).integers(0, 3, (len(xyz), channels)).astype(np.float32) * 0.3
    found = ops.farthest_point_sample(
        on(device, xyz), count, offsets=offsets, features=on(device, features) if channels else None
    )
    assert found.dtype == torch.int64
    assert_equal(found, reference.farthest_point_sample(np.c_[xyz, features], count, offsets))


@pytest.mark.parametrize("shape", SHAPES)
def test_pruning_a_large_cloud_changes_no_sample(device, shape):
    xyz = cloud(shape, 17_000)  # more than one point per thread and bucket on CUDA
    assert_equal(
        ops.farthest_point_sample(on(device, xyz), 50), reference.farthest_point_sample(xyz, 50, [0, len(xyz)])
    )


@pytest.mark.parametrize("scale", [0.05, 1, 20])
def test_pruning_by_features_changes_no_sample(scale):
    xyz = cloud("random", 1500)
    features = scale * np.sin(xyz @ cloud("random", 35, seed=1).T)
    expected = reference.farthest_point_sample(np.c_[xyz, features], 200, [0, 1500])
    assert_equal(ops.farthest_point_sample(xyz, 200, features=features), expected)


def test_no_point_is_chosen_twice_and_minus_one_follows_the_last(device):
    xyz = torch.tensor([[0.0, 0, 0], [0, 0, 0], [5, 0, 0], [5, 0, 0], [9, 9, 9]], device=device)
    found = ops.farthest_point_sample(xyz, 5, offsets=offsets_of([4, 0, 1]))
    assert found.tolist() == [[0, 2, 1, 3, -1], [-1] * 5, [4, -1, -1, -1, -1]]


def test_map_coordinates_lose_no_detail(device):
    xyz = cloud("lattice", 200) / 8  # float32 would round these to half a metre
    packed = np.r_[xyz + MAP_ORIGIN, xyz - MAP_ORIGIN]
    expected = reference.farthest_point_sample(np.r_[xyz, xyz], 20, [0, 200, 400])
    assert_equal(ops.farthest_point_sample(on(device, packed), 20, offsets=[0, 200, 400]), expected)


def test_a_real_scan_gives_the_naive_samples(real_data):
    xyz = kitti_scan(real_data)[::7, :3]
    assert_equal(ops.farthest_point_sample(xyz, 2048), reference.farthest_point_sample(xyz, 2048, [0, len(xyz)]))


def test_the_gpu_benchmark_agrees_with_its_baseline(shim, monkeypatch, capsys):
    shim.install(monkeypatch)
    fps_gpu.compare(torch.tensor(cloud("lattice", 2400)).view(2, 1200, 3), 10, rounds=1)
    assert "FPS, 2 × 1,200 → 10" in capsys.readouterr().out
