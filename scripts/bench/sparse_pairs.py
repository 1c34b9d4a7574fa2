"""What the GPU's sparse convolution holds and multiplies in the published backbone, counted on the CPU.

python -m scripts.bench.sparse_pairs NUSCENES_SWEEP

The cloud is the sweep ten times, each half a metre on. The peer is the gathering of whole windows.
"""

import sys
from unittest import mock

import numpy as np
import torch

from pcdet_lite import ops
from pcdet_lite.nn.layers.sparse.tensor import VoxelFeatures
from pcdet_lite.ops import sparse_conv
from scripts.bench.sparse_backbone import published_backbone
from scripts.bench.timing import figure, peak_megabytes, print_table

VOXEL, RANGE = (0.075, 0.075, 0.2), (-54, -54, -5, 54, 54, 3.2)


def main(sweep):
    scan = np.fromfile(sweep, np.float32).reshape(-1, 5)[:, :4]
    points = torch.from_numpy(np.concatenate([scan + np.float32([0.02 * i, 0.5 * i, 0, 0]) for i in range(10)]))
    cells, backbone, gathered = ops.voxelize(points, VOXEL, RANGE), published_backbone(), np.zeros(2)
    voxels, by_pairs = VoxelFeatures(cells.mean(points), cells.coords, cells.grid, 1), sparse_conv._ByPairs.apply

    def counted(features, weights, table):
        gathered[:] += np.array([table.pairs[2][-1], table.sources.numel()]) * features.shape[1] * 4 / 1e6
        return by_pairs(features, weights, table)

    with mock.patch.object(sparse_conv._ByTable, "apply", counted):
        with torch.no_grad():
            forward = peak_megabytes(lambda: backbone.eval()(voxels))
        pairs, windows = gathered
        both = peak_megabytes(lambda: backbone.train()(voxels).features.sum().backward())
    columns = ["Voxels", "Peak MB, forward", "With backward", "MB gathered in all", "As whole windows"]
    print_table(columns, [list(map(figure, (len(cells.coords), forward, both, pairs, windows)))])


if __name__ == "__main__":
    main(sys.argv[1])
