import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pcdet_lite.ops.kernel_points import closest_neighbors, kernel_sums
from pcdet_lite.ops.neighbor_max import neighbor_max
from tests.ops.devices import on_one_device

EXTENT = 0.6


def case(seed, points=20, centres=3, width=5, size=4, channels=3, own_kernels=False):
    """xyz, centres, rows of every length, kernel points and features."""
    generator = torch.Generator().manual_seed(seed)
    xyz, centers = torch.rand(points, 3, generator=generator), torch.rand(centres, 3, generator=generator)
    table = torch.randint(points, (centres, width), generator=generator)
    table[torch.arange(width) >= torch.randint(width + 1, (centres, 1), generator=generator)] = -1
    kernel = torch.rand(centres if own_kernels else 1, size, 3, generator=generator) - 0.5
    return xyz, centers, table, kernel, torch.randn(points, channels, generator=generator)


def distances(xyz, centers, table, kernel):
    """[M, K, H], infinite for padding."""
    gaps = xyz[table][:, None] - centers[:, None, None] - kernel[:, :, None]
    return gaps.norm(dim=3).where(table[:, None] >= 0, torch.inf)


def naive_sums(xyz, centers, table, kernel, extent, features):
    return (1 - distances(xyz, centers, table, kernel) / extent).clamp(min=0) @ features[table]


def with_gradients(op, device, xyz, centers, table, kernel, features):
    kernel, features = (values.to(device, copy=True).requires_grad_() for values in (kernel, features))
    sums = op(xyz.to(device), centers.to(device), table.to(device), kernel, EXTENT, features)
    sums.backward(torch.arange(sums.numel()).sin().view_as(sums).to(device))
    return sums.cpu(), kernel.grad.cpu(), features.grad.cpu()


@on_one_device
@given(
    st.integers(0, 1000),
    st.sampled_from([1, 5, 40]),
    st.sampled_from([1, 9, 15]),
    st.sampled_from([1, 8, 35]),
    st.booleans(),
)
def test_sums_and_their_gradients_match_the_formula(device, seed, width, size, channels, own_kernels):
    arguments = case(seed, centres=2, width=width, size=size, channels=channels, own_kernels=own_kernels)
    expected = with_gradients(naive_sums, "cpu", *arguments)
    torch.testing.assert_close(with_gradients(kernel_sums, device, *arguments), expected, rtol=1e-4, atol=1e-4)


def test_a_neighbour_on_a_kernel_point_counts_in_full_and_pulls_nowhere(device):
    origin, table = torch.zeros(1, 3), torch.zeros(1, 1, dtype=torch.int64)
    sums, pull, _ = with_gradients(kernel_sums, device, origin, origin, table, origin[None], torch.tensor([[2.0, 3.0]]))
    assert sums.tolist() == [[[2, 3]]]
    assert pull.tolist() == [[[0, 0, 0]]]


def test_gradients_are_the_same_bits_on_any_number_of_threads():
    arguments = case(0, points=200, centres=400, width=20, size=15, channels=8, own_kernels=True)
    alone, threads = with_gradients(kernel_sums, "cpu", *arguments), torch.get_num_threads()
    try:
        torch.set_num_threads(3)
        shared = with_gradients(kernel_sums, "cpu", *arguments)
    finally:
        torch.set_num_threads(threads)
    torch.testing.assert_close(shared, alone, rtol=0, atol=0)
    torch.testing.assert_close(shared, with_gradients(naive_sums, "cpu", *arguments), rtol=1e-4, atol=1e-4)


def test_a_row_ends_at_an_index_that_is_no_point(device):
    xyz, centers, _, kernel, features = (values.to(device) for values in case(1, centres=1))
    wild, tame = torch.tensor([[[3, 20, 4]], [[3, -1, -1]]], device=device)
    assert torch.equal(*(kernel_sums(xyz, centers, table, kernel, 9.0, features) for table in (wild, tame)))
    assert closest_neighbors(xyz, centers, wild, kernel).unique().tolist() == [3]
    assert torch.equal(neighbor_max(features, wild)[0], features[3])


def test_closest_neighbours_match_a_full_search(device):
    xyz, centers, table, kernel, _ = case(2, centres=30, size=15, own_kernels=True)
    expected = table.gather(1, distances(xyz, centers, table, kernel).argmin(dim=2))
    assert (expected == -1).any()
    assert torch.equal(closest_neighbors(*(t.to(device) for t in (xyz, centers, table, kernel))).cpu(), expected)


def test_neighbour_max_and_its_gradient_leave_out_the_padding(device):
    _, _, table, _, features = case(3, centres=30, channels=11)
    features = (features - 5).requires_grad_()
    expected = features[table].where(table[..., None] >= 0, -torch.inf).amax(dim=1).nan_to_num(neginf=0)
    found, weights = neighbor_max(features.to(device), table.to(device)).cpu(), torch.rand_like(expected)
    assert torch.equal(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(maxima, features, weights) for maxima in (found, expected)))


def test_shapes_that_do_not_fit_are_refused():
    xyz, centers, table, kernel, features = case(0)
    with pytest.raises(ValueError, match="as many features"):
        kernel_sums(xyz, centers, table, kernel, EXTENT, features[1:])
    with pytest.raises(ValueError, match="kernel_points of shape"):
        kernel_sums(xyz, centers, table, kernel.expand(2, -1, -1), EXTENT, features)
    with pytest.raises(ValueError, match="int64"):
        neighbor_max(features, table.int())
