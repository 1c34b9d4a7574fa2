"""The sparse half of kernel point convolution: features gathered onto kernel points.

`neighbors` [M, H] is what `ball_query` returns. `kernel_points` are relative to their centre: [1, K, 3] for all centres
alike, or [M, K, 3] for a kernel each.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pcdet_lite.ops.backend.arguments import as_neighbors, as_rows
from pcdet_lite.ops.backend.dispatch import kernel, on_any_device
from pcdet_lite.ops.backend.launch import WARP, launch_over
from pcdet_lite.structures.integers import ceil_div

SOURCE = "kernel_points.cu"


@on_any_device
def kernel_sums(
    xyz: Tensor, centers: Tensor, neighbors: Tensor, kernel_points: Tensor, extent: float, features: Tensor
) -> Tensor:
    """[N, C] features -> [M, K, C] float32: their sum over each centre's neighbours, as each kernel point sees it.

    A neighbour's weight falls linearly from 1 on the kernel point to 0 at `extent` from it. The gradient reaches the
    features and the kernel points.
    """
    geometry = _checked(xyz, centers, neighbors, kernel_points)
    features = as_rows("features", features, beside=xyz)
    if len(features) != len(xyz) or not extent > 0:
        raise ValueError(f"{len(xyz)} points need as many features, not {len(features)}, and an extent above 0.")
    return KernelSums.apply(*geometry, float(extent), features.float().contiguous())


@on_any_device
def closest_neighbors(xyz: Tensor, centers: Tensor, neighbors: Tensor, kernel_points: Tensor) -> Tensor:
    """[M, K] the neighbour that lies closest to each kernel point, or -1 for a centre that has none."""
    geometry = _checked(xyz, centers, neighbors, kernel_points.detach())
    closest = geometry[2].new_empty(len(centers), kernel_points.shape[1])
    _closest(*geometry, closest)
    return closest


def _checked(
    xyz: Tensor, centers: Tensor, neighbors: Tensor, kernel_points: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    xyz, centers = as_rows("xyz", xyz, 3).detach(), as_rows("centers", centers, 3, beside=xyz).detach()
    neighbors, shape = as_neighbors(neighbors, beside=xyz), list(kernel_points.shape)
    if len(neighbors) != len(centers) or len(shape) != 3 or shape[0] not in (1, len(centers)) or shape[2] != 3:
        raise ValueError(
            f"{len(centers)} centers need as many rows of neighbors, not {len(neighbors)}, and kernel_points of shape "
            f"[1 or {len(centers)}, K, 3], not {shape}."
        )
    return xyz.float().contiguous(), centers.float().contiguous(), neighbors, kernel_points.float().contiguous()


class KernelSums(torch.autograd.Function):
    """The backward pass finds the influences again, which costs less than keeping them."""

    @staticmethod
    def forward(
        ctx: Any, xyz: Tensor, centers: Tensor, neighbors: Tensor, points: Tensor, extent: float, features: Tensor
    ) -> Tensor:
        sums = features.new_empty(len(centers), points.shape[1], features.shape[1])
        _sums(xyz, centers, neighbors, points, extent, features, sums)
        ctx.save_for_backward(xyz, centers, neighbors, points, features)
        ctx.extent = extent
        return sums

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_sums: Tensor) -> tuple[Tensor | None, ...]:
        xyz, centers, neighbors, points, features = ctx.saved_tensors
        grad_sums, grad_points, grad_features = grad_sums.contiguous(), None, None
        if ctx.needs_input_grad[3]:
            grad_points = points.new_empty(len(centers), *points.shape[1:])
            _points_backward(xyz, centers, neighbors, points, ctx.extent, features, grad_sums, grad_points)
            grad_points = grad_points.sum_to_size(points.shape)
        if ctx.needs_input_grad[5]:
            grad_features = torch.zeros_like(features)
            _sums_backward(xyz, centers, neighbors, points, ctx.extent, grad_sums, grad_features)
        return None, None, None, grad_points, None, grad_features


@kernel("kernel_sums", writes=["sums"])
def _sums(
    xyz: Tensor, centers: Tensor, neighbors: Tensor, points: Tensor, extent: float, features: Tensor, sums: Tensor
) -> None:
    geometry = _geometry(xyz, centers, neighbors, points)
    launch_over(_threads(sums), SOURCE, "kernel_sums", *geometry, extent, features, features.shape[1], sums)


@kernel("kernel_sums_backward", writes=["grad"])
def _sums_backward(
    xyz: Tensor, centers: Tensor, neighbors: Tensor, points: Tensor, extent: float, grad_sums: Tensor, grad: Tensor
) -> None:
    geometry = _geometry(xyz, centers, neighbors, points)
    launch_over(_threads(grad_sums), SOURCE, "kernel_sums_backward", *geometry, extent, grad_sums, grad.shape[1], grad)


@kernel("kernel_points_backward", writes=["grad"])
def _points_backward(
    xyz: Tensor,
    centers: Tensor,
    neighbors: Tensor,
    points: Tensor,
    extent: float,
    features: Tensor,
    grad_sums: Tensor,
    grad: Tensor,
) -> None:
    arguments = (*_geometry(xyz, centers, neighbors, points), extent, features, grad_sums, features.shape[1], grad)
    launch_over(len(centers) * points.shape[1] * WARP, SOURCE, "kernel_points_backward", *arguments)


@kernel("closest_neighbors", writes=["closest"])
def _closest(xyz: Tensor, centers: Tensor, neighbors: Tensor, points: Tensor, closest: Tensor) -> None:
    launch_over(closest.numel(), SOURCE, "closest_neighbors", *_geometry(xyz, centers, neighbors, points), closest)


def _geometry(xyz: Tensor, centers: Tensor, neighbors: Tensor, points: Tensor) -> tuple[Tensor | int | bool, ...]:
    """GEOMETRY_PARAMETERS in the source."""
    return xyz, len(xyz), centers, neighbors, *neighbors.shape, points, points.shape[1], len(points) == 1


def _threads(sums: Tensor) -> int:
    rows, size, channels = sums.shape
    return rows * size * ceil_div(channels, WARP) * WARP
