import pytest
import torch

from pcdet_lite.nn.layers.mlp import mlp
from pcdet_lite.nn.layers.set_abstraction import PointSet, SAScale, SetAbstraction


def padded_group(pool, xyz, features, centre, inner):
    """The published form for one centre: the first K hits, spare slots filled with the first hit."""
    squared = (xyz - centre).square().sum(dim=1)
    hits = ((squared == 0) | ((squared >= inner**2) & (squared < pool.scale.radius**2))).nonzero()[:, 0]
    slots = torch.cat([hits, hits[:1].expand(pool.scale.neighbors)])[: pool.scale.neighbors]
    return pool.layers(torch.cat([xyz[slots] - centre, features[slots]], dim=1)).amax(dim=0)


@pytest.mark.parametrize(("channels", "shells"), [(1, True), (12, True), (12, False)])
def test_real_neighbours_give_the_values_and_gradients_of_padded_groups(channels, shells):
    torch.manual_seed(0)
    layer = SetAbstraction(channels, [SAScale(0.3, 8, (8, 16)), SAScale(0.8, 6, (8, 8))], shells)
    xyz, features = torch.rand(2, 60, 3) * 2, torch.randn(2, 60, channels, requires_grad=True)
    layer(PointSet(xyz, features), xyz[:, :10])  # moves the running statistics off 0 and 1
    layer.eval()

    ours = layer(PointSet(xyz, features), xyz[:, :10]).features.flatten(0, 1)
    scales = list(zip(layer.scales, (0.0, 0.3 * shells), strict=True))
    padded = torch.stack(
        [
            torch.cat([padded_group(pool, xyz[b], features[b], centre, inner) for pool, inner in scales])
            for b in range(2)
            for centre in xyz[b, :10]
        ]
    )
    torch.testing.assert_close(ours, padded)
    inputs = [features, *layer.parameters()]
    gradients = [torch.autograd.grad(result.square().sum(), inputs) for result in (ours, padded)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("rows", [0, 1])
def test_one_row_or_none_passes_batch_norm_in_training(rows):
    layers = mlp([3, 4])
    assert layers(torch.ones(rows, 3)).shape == (rows, 4)
    assert layers[1].running_var.tolist() == [1] * 4
