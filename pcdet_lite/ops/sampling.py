"""Farthest point sampling."""

import torch
from torch import Tensor

from pcdet_lite.ops.backend.arguments import Array, Offsets, as_count, as_offsets, as_rows, cloud_of_rows, local_float32
from pcdet_lite.ops.backend.dispatch import kernel, on_any_device
from pcdet_lite.ops.backend.launch import launch, launch_over

THREADS = 512  # kThreads in farthest_point_sample.cu


@on_any_device
def farthest_point_sample(
    xyz: Array, count: int, *, offsets: Offsets | None = None, features: Array | None = None
) -> Tensor:
    """Take each cloud's first point, then always the point farthest from those taken. Ties go to the lowest index.

    Args:
        xyz: `[N, 3]` points.
        count: How many to take from each cloud.
        offsets: `[B + 1]` where each cloud's rows start, and then N. None is one cloud.
        features: `[N, C]` values that count towards the distance, as xyz does.

    Returns:
        `[B, count]` indices into `xyz`. None comes twice, and -1 follows once a cloud is used up.
    """
    xyz = as_rows("xyz", xyz, 3)
    offsets = as_offsets("offsets", offsets, xyz)
    points = local_float32(xyz, offsets, xyz, offsets)
    if features is not None:
        features = as_rows("features", features, beside=xyz)
        if len(features) != len(xyz):
            raise ValueError(f"features has {len(features)} rows, but xyz has {len(xyz)}.")
        points = torch.cat([points, features.detach().float()], dim=1).contiguous()
    samples = offsets.new_empty(len(offsets) - 1, as_count("count", count))
    _sample(points, offsets, samples)
    return samples


@kernel("farthest_point_sample", writes=["samples"])
def _sample(points: Tensor, offsets: Tensor, samples: Tensor) -> None:
    (total, dims), (clouds, count) = points.shape, samples.shape
    if total == 0:
        samples.fill_(-1)
        return
    keys = cloud_of_rows(offsets, total)
    low, high = points[:, :3].aminmax(dim=0)
    launch_over(total, "farthest_point_sample.cu", "curve_keys", points, total, dims, low, high, keys)
    order = keys.argsort()
    columns = points.index_select(0, order).T.contiguous()
    distances = points.new_empty(total)
    arguments = (points, columns, order, total, dims, offsets, count, distances, samples)
    launch("farthest_point_sample.cu", "farthest_point_sample", clouds, THREADS, *arguments)
