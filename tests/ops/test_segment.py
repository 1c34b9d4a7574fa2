from itertools import pairwise

import hypothesis.strategies as st
import numpy as np
import pytest
import torch
from hypothesis import given

from pcdet_lite import ops
from tests.ops.devices import on_one_device
from tests.ops.inputs import assert_equal, offsets_of

TYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@on_one_device
@given(st.lists(st.integers(0, 9), max_size=8), st.sampled_from([1, 3, 16, 61]))
def test_the_maximum_and_its_gradient_go_to_the_first_of_the_largest(device, dtype, sizes, channels):
    rng, offsets = np.random.default_rng(0), offsets_of(sizes)
    values, weights = rng.integers(-4, 3, (offsets[-1], channels)) / 4, rng.integers(1, 9, (len(sizes), channels))
    maxima, gradient = np.zeros(weights.shape), np.zeros(values.shape)
    for run, (begin, end) in enumerate(pairwise(offsets)):
        if begin < end:
            maxima[run] = values[begin:end].max(0)
            gradient[begin + values[begin:end].argmax(0), range(channels)] = weights[run]

    leaf = torch.tensor(values, dtype=dtype, device=device, requires_grad=True)
    found = ops.segment_max(leaf, offsets)
    found.backward(torch.tensor(weights).to(found))
    assert found.dtype == dtype
    assert_equal(found.double(), maxima)
    assert_equal(leaf.grad.double(), gradient)


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_nan_of_either_sign_is_passed_on_and_infinities_are_ordinary(device, dtype):
    inf, nan = torch.inf, torch.nan
    values = torch.tensor(
        [[inf, 1, -inf, -inf, -0.0], [nan, 1, -inf, -3, 0.0], [1, inf, -inf, -2, -1]], dtype=dtype
    ).repeat(1, 3)
    for sign in (1, -1):
        values[1, ::5] = values[1, ::5].copysign(torch.tensor(sign))
        assert_equal(ops.segment_max(values.to(device), [0, 3]).double(), [[nan, inf, -inf, -2, 0] * 3])


def test_it_trains_under_autocast(device):
    layer = torch.nn.Linear(4, 8, device=device)
    rows = torch.randn(6, 4, generator=torch.Generator().manual_seed(0)).to(device)
    gradients = []
    for pool in (lambda x: ops.segment_max(x, [0, 3, 6]), lambda x: x.view(2, 3, 8).max(1).values):
        with torch.autocast(device, torch.bfloat16):
            gradients.append(torch.autograd.grad(pool(layer(rows)).float().sum(), layer.weight))
    torch.testing.assert_close(*gradients)
