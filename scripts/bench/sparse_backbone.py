"""CenterPoint's sparse backbone on a KITTI scan, against spconv's CPU build: from voxels to the map, tables included.

python -m scripts.bench.sparse_backbone KITTI/training/velodyne/000001.bin
"""

import sys

import numpy as np
import spconv.pytorch as spconv
import torch
import yaml

from pcdet_lite import ops
from pcdet_lite.cli.main import keep_freed_memory
from pcdet_lite.config.instantiate import validate
from pcdet_lite.config.nested import CONF_DIR
from pcdet_lite.nn.backbones.sparse import Residual, SparseBackbone, SparseConv, SparseStage
from pcdet_lite.nn.layers.sparse.tensor import VoxelFeatures
from pcdet_lite.nn.voxel_grid import VoxelGrid
from scripts.bench.timing import figure, peak_megabytes, print_table, race, spread

VOXEL, RANGE = (0.08, 0.08, 0.1), (0, -39.68, -3, 69.12, 39.68, 1.1)  # the KITTI recipe's 41 layers
ROUNDS = 5


class SpconvResidual(spconv.SparseSequential):
    def forward(self, sparse):
        return sparse.replace_feature(super().forward(sparse).features.add_(sparse.features).relu_())


def in_spconv(module, level):
    """The same layers and weights, as spconv's modules. Each level's submanifold layers share a table."""
    if isinstance(module, SparseConv):
        window, sizes = module.window, (module.weight.shape[-1], len(module.weight))
        if window.submanifold:
            conv = spconv.SubMConv3d(*sizes, window.kernel, bias=False, indice_key=level)
        else:
            conv = spconv.SparseConv3d(*sizes, window.kernel, window.stride, window.padding, bias=False)
        conv.weight = module.weight
        return spconv.SparseSequential(conv, module.norm)
    if isinstance(module, torch.nn.Sequential):
        container = SpconvResidual if isinstance(module, Residual) else spconv.SparseSequential
        return container(*(in_spconv(child, level) for child in module))
    return torch.nn.ReLU(inplace=True)


def published_backbone():
    stages = yaml.safe_load((CONF_DIR / "model/centerpoint.yaml").read_text(encoding="utf-8"))["model"]["sparse_stages"]
    return SparseBackbone(4, VoxelGrid(VOXEL, RANGE[2], 41), validate(list[SparseStage], stages, "sparse_stages"))


def on_two_threads(job):
    def run():
        torch.set_num_threads(2)
        job()
        torch.set_num_threads(1)

    return run


def compare(scan):
    points = torch.from_numpy(np.fromfile(scan, np.float32).reshape(-1, 4))
    cells = ops.voxelize(points, VOXEL, RANGE)
    voxels = VoxelFeatures(cells.mean(points), cells.coords, cells.grid, 1)
    backbone = published_backbone()
    torch.optim.swa_utils.update_bn([[voxels]], backbone)  # or the values would fade to nothing in eval mode
    peer = spconv.SparseSequential(*(in_spconv(stage, str(level)) for level, stage in enumerate(backbone.stages)))

    @torch.no_grad()
    def ours():
        return backbone.eval()(voxels).to_map()

    @torch.no_grad()
    def theirs():
        return peer.eval()(spconv.SparseConvTensor(voxels.features, voxels.coords.int(), voxels.grid, 1)).dense()

    def training():
        backbone.train()(voxels).to_map().square().sum().backward()

    expected = theirs().transpose(1, 2).flatten(1, 2)
    assert expected.max() > 1
    torch.testing.assert_close(ours(), expected, rtol=0, atol=1e-3)
    memory = [figure(peak_megabytes(job)) for job in (theirs, ours, training)]
    peer_one, one, two = race(theirs, ours, on_two_threads(ours), rounds=ROUNDS, calls=1)
    train_one, train_two = race(training, on_two_threads(training), rounds=ROUNDS // 2 + 1, calls=1)
    print(f"{len(cells.coords):,} voxels\n")
    print_table(
        ["Pass", "One thread (ms)", "Speed-up", "Two threads (ms)", "Peak (MB)"],
        [
            ["spconv, forward", spread(peer_one), "", "", memory[0]],
            ["Ours, forward", spread(one), spread(peer_one / one), spread(two), memory[1]],
            ["Ours, forward and backward", spread(train_one), "", spread(train_two), memory[2]],
        ],
    )


if __name__ == "__main__":
    keep_freed_memory()
    torch.set_num_threads(1)  # spconv's CPU build gives wrong values on more
    torch.manual_seed(0)
    compare(sys.argv[1])
