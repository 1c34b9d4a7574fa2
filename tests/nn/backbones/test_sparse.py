import logging
import sys

import pytest
import torch

from pcdet_lite.nn.backbones import sparse as backbone
from pcdet_lite.nn.backbones.sparse import SparseBackbone, SparseStage
from pcdet_lite.nn.layers.sparse import spconv_backend, tensor
from pcdet_lite.nn.layers.sparse.spconv_backend import SpconvTensor, on_best_backend, spconv_works
from pcdet_lite.nn.layers.sparse.tensor import SparseTensor, VoxelFeatures
from pcdet_lite.nn.voxel_grid import VoxelGrid
from pcdet_lite.ops.sparse_table import ConvGeometry

CPU = torch.device("cpu")
STAGES = [  # the published ones, narrower
    SparseStage(8, blocks=2),
    SparseStage(8, blocks=1, stride=(2, 2, 2)),
    SparseStage(16, blocks=1, stride=(2, 2, 2)),
    SparseStage(16, blocks=1, stride=(2, 2, 2), pad_z=False),
    SparseStage(16, kernel=(1, 1, 3), stride=(1, 1, 2), pad_z=False),
]


@pytest.fixture
def spconv():
    """Its real CPU build."""
    module = pytest.importorskip("spconv.pytorch")
    if not sys.modules["spconv.cppconstants"].CPU_ONLY_BUILD:
        pytest.skip("spconv is a CUDA build")
    return module


@pytest.fixture
def verdict(caplog):
    """Runs the self-test anew, and gives its result and its one line."""

    def run():
        spconv_works.cache_clear()
        with caplog.at_level(logging.INFO, "pcdet_lite"):
            works = spconv_works(CPU) or spconv_works(CPU)
        spconv_works.cache_clear()
        (line,) = [record.message for record in caplog.records if record.name == spconv_backend.__name__]
        return works, line

    return run


def random_voxels(depth, device="cpu"):
    torch.manual_seed(0)
    coords = (torch.rand(2, depth, 16, 24) < 0.05).nonzero()
    coords = coords[torch.randperm(len(coords))].T.contiguous().T  # in no order, and not contiguous
    return VoxelFeatures(torch.randn(len(coords), 4).to(device), coords.to(device), (depth, 16, 24), 2)


def published(depth):
    return SparseBackbone(4, VoxelGrid((1, 1, 1), 0, depth), STAGES)


def settled(voxels):
    """A backbone in eval mode whose norms have these voxels' statistics, so that its values do not fade."""
    network = published(voxels.grid[0]).to(voxels.features.device)
    torch.optim.swa_utils.update_bn([[voxels]], network)
    return network.eval()


@pytest.mark.parametrize("depth", [1, 2, 3, 7, 8, 13, 16, 40, 41, 50])
def test_a_lone_voxel_at_the_top_or_bottom_of_any_depth_reaches_the_map(depth):
    network = published(depth).eval()
    for parameter in network.parameters():
        torch.nn.init.constant_(parameter, 0.5)
    coords = torch.tensor([[0, 0, 0, 0], [1, depth - 1, 15, 23]])
    bev = network(VoxelFeatures(torch.ones(2, 4), coords, (depth, 16, 24), 2)).to_map()
    assert bev.shape == (2, network.out_channels * network.out_depth, 2, 3)
    assert bev.any(dim=1).nonzero().tolist() == [[0, 0, 0], [1, 1, 2]]


def test_each_table_is_built_once_and_the_depths_are_the_published_ones(monkeypatch):
    built, build = [], tensor.neighbor_table
    monkeypatch.setattr(tensor, "neighbor_table", lambda *given: built.append(given[1:]) or build(*given))
    bev = published(41)(random_voxels(41)).to_map()
    assert [grid[0] for grid, window in built if window.submanifold] == [41, 21, 11, 5]
    assert [grid[0] for grid, window in built if not window.submanifold] == [41, 21, 11, 5]
    assert bev.shape[1] == 2 * 16


@pytest.mark.parametrize("depth", [41, 16, 3])
def test_the_same_weights_give_the_same_map_on_spconv(spconv, monkeypatch, depth):
    voxels = random_voxels(depth)
    network = settled(voxels)
    with torch.no_grad():
        ours, names = network(voxels).to_map(), list(network.state_dict())
        monkeypatch.setattr(backbone, "on_best_backend", SpconvTensor.of)
        with torch.autocast("cpu", torch.bfloat16):
            theirs = network(voxels).to_map()
    assert ours.max() > 0.5
    torch.testing.assert_close(theirs, ours, rtol=1e-3, atol=1e-3)
    assert list(network.state_dict()) == names


def test_spconv_s_cpu_build_passes_the_forward_self_test_but_cannot_train(spconv, verdict):
    before = torch.get_rng_state()
    assert spconv_backend._agrees(CPU, gradients=False)
    works, line = verdict()
    assert not works
    assert "uses our own kernels, because spconv failed its self-test" in line
    assert torch.equal(torch.get_rng_state(), before)


def test_the_self_test_notices_another_weight_layout(spconv, verdict, monkeypatch):
    convolve = SpconvTensor.convolve
    monkeypatch.setattr(SpconvTensor, "convolve", lambda self, weight, window: convolve(self, weight.flip(1), window))
    assert "spconv gave wrong values" in verdict()[1]


def test_without_spconv_one_line_says_so(verdict, monkeypatch):
    monkeypatch.setitem(sys.modules, "spconv.pytorch", None)
    assert verdict() == (False, "Sparse convolution on cpu uses our own kernels, because spconv is not installed.")


def test_the_cpu_never_uses_spconv():
    assert isinstance(on_best_backend(random_voxels(3)), SparseTensor)


@pytest.mark.gpu
def test_a_gpu_gives_the_cpu_s_map_on_its_best_backend():
    network = settled(random_voxels(41))
    with torch.no_grad():
        expected = network(random_voxels(41)).to_map()
        torch.testing.assert_close(
            network.cuda()(random_voxels(41, "cuda")).to_map().cpu(), expected, rtol=0.02, atol=0.02
        )


def test_spconv_agrees_on_a_kernel_of_one_voxel(spconv):
    voxels = random_voxels(3)
    weight = torch.randn(6, 1, 1, 1, voxels.features.shape[1])
    window = ConvGeometry((1, 1, 1), (1, 1, 1), (0, 0, 0))
    expected = voxels.features @ weight.flatten(1).T
    torch.testing.assert_close(SpconvTensor.of(voxels).convolve(weight, window).features, expected)


def test_spconv_builds_one_table_for_each_level_and_each_stride(spconv, monkeypatch):
    built, build = [], spconv.ops.get_indice_pairs
    monkeypatch.setattr(spconv.ops, "get_indice_pairs", lambda *args: built.append(args[9]) or build(*args))
    network = settled(random_voxels(41))
    with torch.no_grad():
        network.stages(SpconvTensor.of(random_voxels(41)))
    assert sorted(built) == [False] * 4 + [True] * 4  # whether each is submanifold


def test_an_spconv_that_would_crash_is_never_run(spconv, verdict, monkeypatch):
    monkeypatch.setattr("spconv.__version__", "2.3.6")
    assert "2.3.6 is too old" in verdict()[1]
