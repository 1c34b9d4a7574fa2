"""CenterPoint's sparse backbone on KITTI scans, against spconv's CPU build: from voxels to the map, tables included.

python scripts/bench/sparse_backbone.py KITTI/training/velodyne/000003.bin [more scans]
"""

import argparse
import ctypes
import re
import time
from pathlib import Path

import numpy as np
import spconv.pytorch as spconv
import torch
import yaml

from pcdet_lite import ops
from pcdet_lite.nn.sparse.backbone import Residual, SparseBackbone, SparseConv, SparseStage
from pcdet_lite.nn.sparse.tensor import VoxelFeatures
from pcdet_lite.runs.allocator import keep_freed_memory
from pcdet_lite.runs.build import checked
from pcdet_lite.runs.config import CONF_DIR

VOXEL, RANGE = (0.08, 0.08, 0.1), (0, -39.68, -3, 69.12, 39.68, 1.1)  # the KITTI recipe's 41 layers
ROUNDS = 4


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


def peak_megabytes(run):
    """How far the process grows during `run`, after it has returned all free memory to Linux."""

    def status(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024

    run()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    run()
    return status("VmHWM") - before


def best_milliseconds(runs):
    """`runs` holds (threads, function). They take turns, so that a busy moment hits all alike."""
    times = np.empty((ROUNDS, len(runs)))
    for turn, index in np.ndindex(times.shape):
        threads, run = runs[index]
        torch.set_num_threads(threads)
        start = time.perf_counter()
        run()
        times[turn, index] = time.perf_counter() - start
    torch.set_num_threads(1)
    return 1000 * times.min(axis=0)


def measure(scan, backbone, peer):
    points = torch.from_numpy(np.fromfile(scan, np.float32).reshape(-1, 4))
    cells = ops.voxelize(points, VOXEL, RANGE)
    voxels = VoxelFeatures(cells.mean(points), cells.coords, cells.grid, 1)

    @torch.no_grad()
    def ours():
        return backbone.eval()(voxels)

    @torch.no_grad()
    def theirs():
        return peer.eval()(spconv.SparseConvTensor(voxels.features, voxels.coords.int(), voxels.grid, 1)).dense()

    def training():
        backbone.train()(voxels).square().sum().backward()

    training()  # which also gives the norms this scan's statistics
    expected = theirs().transpose(1, 2).flatten(1, 2)
    torch.testing.assert_close(ours(), expected, rtol=0, atol=1e-4 * float(expected.max()))
    assert expected.max() > 0.1
    memory = [peak_megabytes(run) for run in (ours, theirs, training)]
    one, peer_one, two, train_one, train_two = best_milliseconds(
        [(1, ours), (1, theirs), (2, ours), (1, training), (2, training)]
    )
    name = f"`{scan.name}`, {len(cells.coords):,} voxels"
    print(f"| {name} | spconv, forward | {peer_one:.0f} ms | | | {memory[1]:.0f} MB |")
    print(f"| | ours, forward | {one:.0f} ms | {peer_one / one:.1f}× | {two:.0f} ms | {memory[0]:.0f} MB |")
    print(f"| | ours, forward and backward | {train_one:.0f} ms | | {train_two:.0f} ms | {memory[2]:.0f} MB |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path)
    scans = parser.parse_args().scans
    keep_freed_memory()
    torch.set_num_threads(1)  # spconv's CPU build gives wrong values on more
    torch.manual_seed(0)
    stages = yaml.safe_load((CONF_DIR / "model/centerpoint.yaml").read_text(encoding="utf-8"))["model"]["sparse_stages"]
    backbone = SparseBackbone(4, 41, checked(list[SparseStage], stages, "sparse_stages"))
    for module in backbone.modules():
        if isinstance(module, SparseConv):
            module.norm.momentum = 1.0
    peer = spconv.SparseSequential(*(in_spconv(stage, str(level)) for level, stage in enumerate(backbone.stages)))
    print("| Scan | Pass | One thread | Against spconv | Two threads | Peak memory |\n|---|---|---|---|---|---|")
    for scan in scans:
        measure(scan, backbone, peer)


if __name__ == "__main__":
    main()
