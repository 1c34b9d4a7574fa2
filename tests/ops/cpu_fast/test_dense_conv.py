import hypothesis.strategies as st
import pytest
import torch
from hypothesis import given
from torch.nn import functional as F

from pcdet_lite.nn.backbones.bev import MapConv
from pcdet_lite.ops.cpu_fast import winograd
from pcdet_lite.ops.cpu_fast.dense_conv import dense_conv
from tests.ops.devices import on_one_device

on_each_processor = pytest.mark.parametrize("device", ["cpu", "baseline"], indirect=True)


def with_gradients(convolve, bev, weight, dtype):
    bev, weight = (values.to(dtype, copy=True).requires_grad_() for values in (bev, weight))
    output = convolve(bev, weight).mul_(2)  # a layer after it may work in place
    output.backward(torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).to(dtype))
    return output, bev.grad, weight.grad


def assert_like_torch(bev, weight, stride, padding):
    ours = with_gradients(lambda *both: dense_conv(*both, stride, padding), bev, weight, torch.float32)
    exact = with_gradients(lambda *both: F.conv2d(*both, None, stride, padding), bev, weight, torch.float64)
    for found, expected in zip(ours, exact, strict=True):
        torch.testing.assert_close(found.double(), expected, rtol=0, atol=2e-5 * expected.abs().max().item())


@on_each_processor
@on_one_device
@given(
    shape=st.tuples(st.integers(1, 3), st.sampled_from([16, 48, 5]), st.integers(2, 13), st.integers(2, 13)),
    after=st.sampled_from([16, 32, 3]),
    geometry=st.sampled_from([(3, 1, 1), (3, 2, 1), (2, 2, 0), (1, 1, 0)]),
    layout=st.sampled_from([torch.channels_last, torch.contiguous_format]),
)
def test_values_and_gradients_match_a_float64_convolution(device, shape, after, geometry, layout):
    side, stride, padding = geometry
    bev = torch.randn(shape).contiguous(memory_format=layout)
    assert_like_torch(bev, torch.randn(after, shape[1], side, side), stride, padding)


@on_each_processor
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("shape", [(3, 16, 53, 38), (1, 16, 1, 1), (2, 32, 1, 9)])
def test_maps_of_one_cell_and_of_several_runs_of_tiles_match_too(device, shape, stride):
    assert winograd.RUN < 3 * 14 * 10
    assert_like_torch(torch.randn(shape), torch.randn(32, shape[1], 3, 3), stride, 1)


def test_autocast_is_honoured_and_a_map_of_other_channels_is_refused():
    with torch.autocast("cpu", torch.bfloat16):
        assert dense_conv(torch.ones(1, 16, 4, 4), torch.ones(16, 16, 3, 3), 1, 1).dtype == torch.bfloat16
    with pytest.raises(ValueError, match=r"\[B, 16, rows, columns\], not \[1, 32, 4, 4\]"):
        dense_conv(torch.ones(1, 32, 4, 4), torch.ones(16, 16, 3, 3), 1, 1)


@pytest.mark.parametrize("stride", [1, 2])
def test_torch_export_captures_a_plain_convolution_and_none_of_our_kernels(stride):
    graph = torch.export.export(MapConv(16, 16, 3, stride), (torch.ones(1, 16, 8, 8),)).graph
    assert [node.target for node in graph.nodes if node.op == "call_function"] == [torch.ops.aten.conv2d.default]
