"""The CPU ops beside their peers, on a real scan. Needs the `bench` extra.

.venv/bin/python -m scripts.bench.ops KITTI/training/velodyne/000003.bin
"""

import argparse
import os

os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # as the commands do; spinning would also slow the peers

import fpsample
import numpy as np
import shapely
import torch
from cumm import tensorview
from scipy.spatial import cKDTree
from spconv.utils import Point2VoxelCPU3d

from pcdet_lite import ops
from pcdet_lite.cli.main import keep_freed_memory
from scripts.bench.timing import figure, print_table, race, spread
from tests.ops.inputs import random_boxes
from tests.ops.polygons import footprints

THREADS = 2


def sampling(xyz):
    def ours():
        return ops.farthest_point_sample(xyz, 4096)[0].numpy()

    def peer(height):
        return lambda: fpsample.bucket_fps_kdline_sampling(xyz, 4096, height, start_idx=0)

    heights = range(4, 10)
    height = heights[race(*map(peer, heights), rounds=5, calls=1).min(1).argmin()]
    # The peer starts from its own first point, so ours is compared from there.
    theirs = peer(height)()
    start_first = np.r_[theirs[0], np.delete(np.arange(len(xyz), dtype=theirs.dtype), theirs[0])]
    same_start = start_first[ops.farthest_point_sample(xyz[start_first], 4096)[0]]
    assert len(np.intersect1d(same_start, theirs)) >= 0.99 * 4096  # near-ties round differently
    return "Exact FPS, 16,384 → 4,096", f"fpsample kd-line, height {height}", 3, race(ours, peer(height))


def ball_query(xyz, nearest):
    centers = xyz[ops.farthest_point_sample(xyz, 4096)[0]]

    def ours():
        return ops.ball_query(xyz, centers, 0.4, 32, nearest=nearest).numpy()

    def peer():
        tree = cKDTree(xyz, balanced_tree=False, compact_nodes=False)  # its fastest build
        return tree.query(centers, 32, distance_upper_bound=0.4, workers=THREADS)

    found, (distances, theirs) = ours(), peer()
    whole = np.isinf(distances[:, -1])  # elsewhere the first 32 are not the nearest 32
    same = np.sort(np.where(found < 0, len(xyz), found)) == np.sort(theirs)
    assert same.all(1)[whole | nearest].mean() > 0.999  # it measures in float64
    work = f"Ball query, 4,096 centres, radius 0.4, {'nearest' if nearest else 'first'} 32"
    return work, "SciPy cKDTree, two workers", 4, race(ours, peer)


def voxelize(scan, work, size, point_range, max_points, target):
    voxelizer = Point2VoxelCPU3d(size, point_range, 4, 70_000, max_points)

    def ours():
        return ops.voxelize(scan, size, point_range, max_points=max_points, max_voxels=70_000)

    def peer():
        return voxelizer.point_to_voxel(tensorview.from_numpy(scan))

    voxels, (_, coords, counts) = ours(), peer()
    np.testing.assert_array_equal(voxels.coords[:, 1:], coords.numpy())
    np.testing.assert_array_equal(voxels.counts, counts.numpy())
    return f"Voxelize {len(scan):,} points, {work}", "spconv CPU", target, race(ours, peer, calls=10)


def box_iou(scatter, rounds):
    a, b = random_boxes(500, 0, scatter), random_boxes(500, 1, scatter)

    def ours():
        return ops.box_iou_bev(a, b).numpy()

    def peer():
        first, second = footprints(a), footprints(b)
        shared = shapely.area(shapely.intersection(first[:, None], second))
        return shared / (shapely.area(first)[:, None] + shapely.area(second) - shared)

    np.testing.assert_allclose(ours(), peer(), atol=1e-9)
    work = f"Rotated IoU, 500 × 500, {(ours() > 0).mean():.1%} overlapping"
    return work, "shapely, vectorised", 50, race(ours, peer, rounds=rounds, calls=1)


def segment_max():
    lengths = torch.randint(1, 20, (20_000,), generator=torch.Generator().manual_seed(0))
    offsets, runs = torch.cat([lengths[:1] * 0, lengths.cumsum(0)]), torch.repeat_interleave(lengths)
    values = torch.rand(len(runs), 64, generator=torch.Generator().manual_seed(0), requires_grad=True)

    def with_gradient(maxima):
        return maxima, torch.autograd.grad(maxima, values, maxima)

    def ours():
        return with_gradient(ops.segment_max(values, offsets))

    def peer():
        index = runs[:, None].expand_as(values)
        return with_gradient(torch.zeros(len(lengths), 64).scatter_reduce(0, index, values, "amax"))

    assert torch.equal(ours()[0], peer()[0])
    return (
        "Segment maximum and gradient, 200,000 × 64",
        "torch scatter_reduce",
        None,
        race(ours, peer, rounds=7, calls=1),
    )


def results(scan):
    xyz = scan[np.random.default_rng(0).choice(len(scan), 16_384, replace=False), :3]
    yield sampling(xyz)
    yield ball_query(xyz, nearest=False)
    yield ball_query(xyz, nearest=True)
    yield voxelize(scan, "KITTI's voxels", [0.05, 0.05, 0.1], [0, -40, -3, 70.4, 40, 1], 5, 2)
    yield voxelize(scan, "nuScenes' voxels", [0.1, 0.1, 0.2], [-51.2, -51.2, -5, 51.2, 51.2, 3], 10, 2)
    yield box_iou(scatter=20, rounds=5)
    yield box_iou(scatter=4, rounds=3)
    yield segment_max()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", help="a full 360° KITTI scan")
    scan = np.fromfile(parser.parse_args().scan, np.float32).reshape(-1, 4)
    keep_freed_memory()
    torch.set_num_threads(THREADS)
    print_table(
        ["Work", "Peer", "Peer, ms", "Ours, ms", "Ratio", "Target"],
        (
            [
                work,
                peer,
                spread(theirs),
                spread(ours),
                figure(np.median(theirs / ours)) + "×",
                f"{target}×" if target else "",
            ]
            for work, peer, target, (ours, theirs) in results(scan)
        ),
    )


if __name__ == "__main__":
    main()
