import itertools

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

from pcdet_lite.nn.layers.kpconv.blocks import Upsample
from pcdet_lite.nn.layers.kpconv.conv import KPConv
from pcdet_lite.nn.layers.kpconv.kernel import random_kernel, regular_kernel
from pcdet_lite.nn.layers.kpconv.pyramid import Level, build_pyramid

CELL = 0.2
SIGMA = 1.2 * CELL


def by_the_formula(weight, kernel_of, xyz, features, radius):
    """out(x) = Σ_k W_k Σ_i max(0, 1 − |x_i − x − p_k| / σ) f_i, one centre at a time."""
    rows = []
    for index, x in enumerate(xyz):
        near = (xyz - x).norm(dim=1) < radius
        influence = (1 - (xyz[near] - x - kernel_of(index)[:, None]).norm(dim=2) / SIGMA).clamp(min=0)
        rows.append(torch.einsum("ki,ic,okc->o", influence, features[near], weight))
    return torch.stack(rows)


@pytest.fixture(params=[0, 64], ids=["sums_gathered_again", "sums_kept"])
def cloud(request, monkeypatch):
    monkeypatch.setattr("pcdet_lite.nn.layers.kpconv.conv.WIDE", request.param)
    torch.manual_seed(0)
    return torch.rand(30, 3), torch.randn(30, 5, requires_grad=True)


def neighbors(xyz, radius):
    level = Level(xyz, torch.tensor([0, len(xyz)]), CELL, radius, len(xyz))
    return level.neighbors_of(level)


def assert_same_with_gradients(found, expected, inputs):
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)
    weights = torch.randn_like(found)
    gradients = (torch.autograd.grad(value, inputs, weights, retain_graph=True) for value in (found, expected))
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)


def test_the_rigid_convolution_and_its_gradients_match_the_formula(cloud):
    xyz, features = cloud
    conv = KPConv(5, 4, CELL)
    expected = by_the_formula(conv.weight, lambda _: conv.kernel_points, xyz, features, 0.5)
    assert_same_with_gradients(conv(features, neighbors(xyz, 0.5), []), expected, [features, conv.weight])


def test_the_deformable_convolution_its_regulariser_and_their_gradients_match_the_formula(cloud):
    xyz, features = cloud
    conv, layers = KPConv(5, 4, CELL, deformable=True), []
    torch.nn.init.normal_(conv.offsets.bias, std=0.5)
    inner = conv.offsets.conv
    offsets = by_the_formula(inner.weight, lambda _: inner.kernel_points, xyz, features, 0.7) + conv.offsets.bias
    moved = conv.kernel_points + SIGMA * offsets.view(30, 15, 3)
    expected = by_the_formula(conv.weight, moved.__getitem__, xyz, features, 0.7)
    assert_same_with_gradients(conv(features, neighbors(xyz, 0.7), layers), expected, [features, *conv.parameters()])

    gaps = xyz[None] - xyz[:, None]
    squared = (gaps[:, None] - moved[:, :, None]).square().sum(dim=3)
    fit = squared.where(gaps.norm(dim=2)[:, None] < 0.7, torch.inf).amin(dim=2).mean() / SIGMA**2
    repulsion = sum(
        (1.2 - (moved[:, k] - moved[:, j].detach()).norm(dim=1) / SIGMA).clamp(min=0).square().mean() / 15
        for k, j in itertools.permutations(range(15), 2)
    )
    assert repulsion > 0.01
    assert_same_with_gradients(layers[0].fit(), fit, [*conv.offsets.parameters()])
    assert_same_with_gradients(layers[0].repulsion(), repulsion, [*conv.offsets.parameters()])


def test_the_kernel_is_a_centre_with_fourteen_points_spread_evenly_around_it():
    centre, *shell = points = regular_kernel()
    assert len(points) == 15
    assert not centre.any()
    np.testing.assert_allclose(np.linalg.norm(shell, axis=1), 0.66, atol=0.02)
    # The best spread of 14 charges on a unit sphere has an energy of 69.306 (the Thomson problem).
    units = shell / np.linalg.norm(shell, axis=1, keepdims=True)
    assert sum(1 / np.linalg.norm(a - b) for a, b in itertools.combinations(units, 2)) == pytest.approx(
        69.306, abs=0.02
    )


def test_each_layer_gets_its_own_kernel_from_the_seed():
    torch.manual_seed(1)
    first, second = random_kernel(2.0), random_kernel(2.0)
    torch.manual_seed(1)
    assert torch.equal(random_kernel(2.0), first)
    assert not torch.allclose(first, second, atol=0.1)
    assert first[1:].norm(dim=1).mean() == pytest.approx(1.32, abs=0.03)


def test_the_pyramid_holds_each_clouds_barycentres_and_nearest_points():
    rng = np.random.default_rng(0)
    clouds = [rng.uniform(-1, 1, (count, 3)).astype(np.float32) for count in (300, 0, 1, 200)]
    xyz, offsets = torch.from_numpy(np.concatenate(clouds)), torch.tensor([0, 300, 300, 301, 501])
    fine, coarse = build_pyramid(xyz, offsets, (-1, -1, -1, 1, 1, 1), CELL, [2.5, 2.5], [6, 6])
    assert coarse.offsets[1] == coarse.offsets[2]
    for index in (0, 2, 3):
        cloud, own, cells = clouds[index], slice(*offsets[index : index + 2]), slice(*coarse.offsets[index : index + 2])
        cell_of = np.unique(np.floor(cloud / 0.4), axis=0, return_inverse=True)[1]
        expected = sorted(cloud[cell_of == cell].mean(axis=0).tolist() for cell in np.unique(cell_of))
        centres = coarse.xyz[cells].numpy()
        np.testing.assert_allclose(sorted(centres.tolist()), expected, atol=1e-6)
        np.testing.assert_array_equal(coarse.nearest(fine)[own] - cells.start, KDTree(centres).query(cloud)[1])
        # By distance, since the two points of a cell tie.
        table = fine.neighbors_of(coarse).table[cells]
        distances = (xyz[table] - coarse.xyz[cells, None]).norm(dim=2).where(table >= 0, torch.inf)
        np.testing.assert_allclose(distances, KDTree(cloud).query(centres, 6, distance_upper_bound=0.5)[0], atol=1e-6)


def test_upsampling_equals_a_unary_layer_on_the_joined_features():
    layer, coarse, fine, nearest = Upsample(6, 4), torch.randn(3, 6), torch.randn(8, 4), torch.randint(3, (8,))
    expected = layer.activation(layer.norm(layer.linear(torch.cat([coarse[nearest], fine], dim=1))))
    torch.testing.assert_close(layer(coarse, fine, nearest), expected, rtol=1e-4, atol=1e-4)
