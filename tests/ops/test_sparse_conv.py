import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from pcdet_lite.ops import sparse_conv as module
from pcdet_lite.ops.sparse_conv import sparse_conv
from pcdet_lite.ops.sparse_table import ConvGeometry, NeighborTable, neighbor_table
from tests.ops.devices import on_one_device

WINDOWS = [
    ConvGeometry(),
    ConvGeometry((1, 3, 5), padding=(0, 1, 2)),
    ConvGeometry(stride=(2, 2, 2)),
    ConvGeometry(stride=(2, 2, 2), padding=(0, 1, 1)),
    ConvGeometry((3, 1, 1), (2, 1, 1), (0, 0, 0)),
    ConvGeometry((8, 2, 2), (8, 2, 2), (0, 0, 0)),
]


def dense_conv(volume, weight, window):
    """[B, z, y, x, in] -> [B, z, y, x, out], with zeros above the grid as far as any window reaches."""
    padded = F.pad(volume.permute(0, 4, 1, 2, 3), (0, 8) * 3)
    output = F.conv3d(padded, weight.permute(0, 4, 1, 2, 3), None, window.stride, window.padding)
    depth, rows, columns = window.out_grid(volume.shape[1:4])
    return output[:, :, :depth, :rows, :columns].permute(0, 2, 3, 4, 1)


def check_against_dense(device, window, grid, density, channels, seed=0, zeros=0.0):
    torch.manual_seed(seed)
    occupied = torch.rand(2, *grid) < density
    features = F.dropout(torch.randn(int(occupied.sum()), channels[0]), zeros).requires_grad_()
    weight = torch.randn(channels[1], *window.kernel, channels[0], requires_grad=True)
    reached = dense_conv(occupied[..., None].float(), torch.ones(1, *window.kernel, 1), window)[..., 0] > 0
    outputs = occupied if window.submanifold else reached
    volume = torch.zeros(2, *grid, channels[0]).index_put((occupied,), features)
    expected = dense_conv(volume, weight, window)[outputs]

    table = neighbor_table(occupied.flatten().nonzero()[:, 0].to(device), grid, window)
    actual = sparse_conv(features.to(device), weight.to(device), table).cpu()
    assert table.keys.tolist() == outputs.flatten().nonzero()[:, 0].tolist()
    assert (table.readers >= 0).any(dim=0).all()
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
    upstream = torch.randn_like(expected)
    gradients = [torch.autograd.grad(result, [features, weight], upstream) for result in (actual, expected)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=2e-4)


@on_one_device
@given(
    window=st.sampled_from(WINDOWS),
    grid=st.tuples(*[st.integers(1, 6)] * 3),
    density=st.sampled_from([0.0, 0.1, 0.5, 1.0]),
    channels=st.tuples(*[st.sampled_from([1, 5, 16, 17])] * 2),
    seed=st.integers(0, 99),
)
def test_values_and_gradients_match_a_dense_convolution(device, window, grid, density, channels, seed):
    check_against_dense(device, window, grid, density, channels, seed)


@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_a_cloud_of_many_tiles_matches_a_dense_convolution(device, window, monkeypatch):
    monkeypatch.setattr(module, "PAIR_BYTES", 100_000)
    check_against_dense(device, window, (8, 15, 18), 0.2, (4, 6))


@pytest.mark.parametrize("channels", [(64, 64), (128, 192)])
def test_wide_layers_match_a_dense_convolution_on_features_with_many_zeros(device, channels):
    check_against_dense(device, ConvGeometry((1, 3, 1), padding=(0, 1, 0)), (1, 4, 5), 0.5, channels, zeros=0.5)


def test_a_voxel_at_the_top_of_an_even_depth_does_not_vanish(device):
    table = neighbor_table(torch.tensor([7], device=device), (8, 1, 1), ConvGeometry((3, 1, 1), (2, 1, 1), (0, 0, 0)))
    assert table.keys.tolist() == [3]
    assert table.sources.tolist() == [[-1], [0], [-1]]


def test_a_grid_of_more_than_two_to_the_32_cells_works(device):
    side = 2**17
    last = 3 * side**2 - 1
    table = neighbor_table(torch.tensor([0, last - side, last], device=device), (3, side, side), ConvGeometry())
    counts = sparse_conv(torch.ones(3, 1, device=device), torch.ones(1, 3, 3, 3, 1, device=device), table)
    assert counts.flatten().tolist() == [1, 2, 2]


def test_a_table_that_names_missing_rows_reads_nothing(device):
    sources = torch.tensor([[0, 2, -5, 2**31 - 1] * 3], dtype=torch.int32, device=device)
    table = NeighborTable(ConvGeometry((1, 1, 1), padding=(0, 0, 0)), 2, torch.arange(12, device=device), sources)
    result = sparse_conv(torch.ones(2, 1, device=device), torch.ones(1, 1, 1, 1, 1, device=device), table)
    assert result.flatten().tolist() == [1, 0, 0, 0] * 3


def test_results_do_not_depend_on_the_number_of_threads():
    torch.manual_seed(0)
    keys = (torch.rand(8 * 40 * 40) < 0.3).nonzero()[:, 0]
    leaves = torch.randn(len(keys), 16, requires_grad=True), torch.randn(16, 3, 3, 3, 16, requires_grad=True)
    results = []
    for threads in (2, 1):
        torch.set_num_threads(threads)
        output = sparse_conv(*leaves, neighbor_table(keys, (8, 40, 40), ConvGeometry()))
        results.append([output, *torch.autograd.grad(output, leaves, output.detach())])
    assert all(map(torch.equal, *results))


@pytest.mark.parametrize("geometry", [{"stride": (4, 1, 1)}, {"padding": (0, 1, 1)}, {"kernel": (1, 3, 3)}])
def test_a_window_that_would_lose_or_shift_cells_is_refused(geometry):
    with pytest.raises(ValueError, match="must"):
        ConvGeometry(**geometry)


def test_keys_out_of_order_and_weights_of_another_shape_are_refused():
    with pytest.raises(ValueError, match="must rise"):
        neighbor_table(torch.tensor([2, 1]), (3, 3, 3), ConvGeometry())
    table = neighbor_table(torch.tensor([1, 2]), (3, 3, 3), ConvGeometry())
    with pytest.raises(ValueError, match="do not fit"):
        sparse_conv(torch.ones(2, 4), torch.ones(8, 4, 3, 3, 3), table)
