"""Clouds and boxes for the tests of the ops."""

import hypothesis.strategies as st
import numpy as np
import torch

SHAPES = ("random", "lattice", "equal", "line", "outlier")
MAP_ORIGIN = np.array([431_000.0, 5_400_000.0, 300.0])

seeds = st.integers(0, 2**32 - 1)


def cloud(shape, count, seed=0):
    """[count, 3] float32. A lattice is full of duplicates and of equal distances."""
    xyz = np.random.default_rng(seed).normal(size=(count, 3))
    if shape == "lattice":
        xyz = (2 * xyz).round() / 2
    if shape == "equal":
        xyz[:] = 0.7
    if shape == "line":
        xyz = np.linspace(3, -3, count)[:, None] * [1, 0.5, 0]
    if shape == "outlier":
        xyz[count // 2 : count // 2 + 1] = 1e9
    return xyz.astype(np.float32)


def offsets_of(sizes):
    return np.cumsum([0, *sizes])


@st.composite
def packed_clouds(draw, most=150):
    """Points and offsets of one to four clouds, some empty and some just either side of a warp or a leaf."""
    sizes = draw(st.lists(st.sampled_from([0, 1, 31, 32, 33]) | st.integers(0, most), min_size=1, max_size=4))
    clouds = [cloud(draw(st.sampled_from(SHAPES)), size, draw(seeds)) for size in sizes]
    return np.concatenate(clouds), offsets_of(sizes)


def random_boxes(count, seed=0, spread=2.0):
    rng = np.random.default_rng(seed)
    return np.c_[
        rng.normal(size=(count, 3)) * [spread, spread, 1], rng.uniform(0.2, 4, (count, 3)), rng.uniform(-7, 7, count)
    ]


def on(device, *arrays):
    tensors = [torch.as_tensor(array).to(device) for array in arrays]
    return tensors[0] if len(tensors) == 1 else tensors


def assert_equal(tensor, expected):
    assert tuple(tensor.shape) == np.shape(expected)
    np.testing.assert_array_equal(tensor.detach().cpu().numpy(), expected)


def kitti_scan(real_data):
    return np.fromfile(real_data / "kitti/training/velodyne/000003.bin", np.float32).reshape(-1, 4)
