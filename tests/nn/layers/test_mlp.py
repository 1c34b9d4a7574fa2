import copy
from itertools import pairwise

import hypothesis.strategies as st
import pytest
import torch
from hypothesis import given

from pcdet_lite.engine.sync_batchnorm import SyncBatchNorm
from pcdet_lite.nn.layers.mlp import mlp, pooled
from tests.ops.devices import on_one_device
from tests.ops.inputs import offsets_of


def layer_by_layer(layers, rows, offsets):
    padded = torch.nn.functional.pad(layers(rows), (0, 0, 0, 1))  # after a ReLU, a row of zeros changes no maximum
    return torch.stack([padded[[-1, *range(begin, end)]].amax(dim=0) for begin, end in pairwise(offsets.tolist())])


def assert_like_the_plain_layers(sizes, widths, momentum=0.1):
    torch.manual_seed(len(sizes))
    layers, offsets = mlp(widths, eps=1e-3), torch.tensor(offsets_of(sizes))
    layers[-2].weight.data.normal_()  # a negative scale makes the least row the winner
    layers[-2].bias.data.normal_()
    layers[-2].momentum = momentum
    rows, weights = torch.randn(sum(sizes), widths[0]) + 1, torch.randn(len(sizes), widths[-1])

    def step(pool, layers, rows):
        found = pool(layers, rows.requires_grad_(), offsets)
        gradients = torch.autograd.grad((found * weights).sum(), [rows, *layers.parameters()])
        return [found, layers.state_dict()], gradients

    exact, exact_gradients = step(layer_by_layer, copy.deepcopy(layers).double(), rows.double())
    ours, gradients = step(lambda layers, *rest: pooled(list(layers), *rest), layers, rows)
    torch.testing.assert_close(ours, exact, check_dtype=False, rtol=1e-3, atol=1e-3)
    scale = max(gradient.abs().max().item() for gradient in exact_gradients if gradient.numel())
    torch.testing.assert_close(gradients, exact_gradients, check_dtype=False, rtol=0, atol=1e-3 * scale)


@pytest.mark.parametrize("device", ["cpu", "baseline"], indirect=True)
@on_one_device
@given(
    sizes=st.lists(st.integers(0, 9), min_size=1, max_size=12),
    widths=st.sampled_from([(3, 5), (8, 16), (4, 45, 19)]),
    momentum=st.sampled_from([0.1, None]),
)
def test_training_gives_the_values_gradients_and_statistics_of_the_plain_layers(device, sizes, widths, momentum):
    assert_like_the_plain_layers(sizes, widths, momentum)


def test_enough_groups_for_several_threads_do_too():
    torch.set_num_threads(3)
    try:
        assert_like_the_plain_layers([3, 0, 7] * 50, (16, 40))
    finally:
        torch.set_num_threads(1)


def test_a_norm_that_is_shared_between_ranks_sees_every_row():
    layers, seen = SyncBatchNorm().apply(mlp([3, 4])), []
    layers[1].forward = lambda rows: seen.append(len(rows)) or rows
    pooled(list(layers), torch.randn(7, 3), torch.tensor([0, 3, 7]))
    assert seen == [7]
