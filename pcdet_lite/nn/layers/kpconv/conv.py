"""The convolution: out(x) = Σ_k W_k Σ_i max(0, 1 − |x_i − x − p_k| / σ) f_i."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from pcdet_lite.nn.layers.kpconv.kernel import KERNEL_SIZE, random_kernel
from pcdet_lite.nn.layers.kpconv.pyramid import Neighborhoods
from pcdet_lite.ops.kernel_points import closest_neighbors, kernel_sums

RADIUS, EXTENT = 2.5, 1.2  # the kernel's radius and σ, in cells
REPULSION_REACH = 1.2  # in σ
WIDE = 64  # outputs. From here the sums cost little beside the product, so they are gathered again, and not kept.


@dataclass(frozen=True)
class Deformation:
    """Where one layer moved its kernel points, and the two terms that keep them useful."""

    neighbors: Neighborhoods
    points: Tensor  # [M, K, 3]
    extent: float

    def fit(self) -> Tensor:
        """The mean squared distance, in σ, from a kernel point to its closest neighbour."""
        closest = closest_neighbors(self.neighbors.xyz, self.neighbors.centres, self.neighbors.table, self.points)
        gaps = self.neighbors.xyz[closest] - self.neighbors.centres[:, None] - self.points
        return (gaps / self.extent).square().sum() / max(closest.numel(), 1)

    def repulsion(self) -> Tensor:
        points = self.points / self.extent
        distances = torch.cdist(points, points.detach(), compute_mode="donot_use_mm_for_euclid_dist")
        others = 1 - torch.eye(KERNEL_SIZE, device=points.device)
        return ((REPULSION_REACH - distances).relu().square() * others).sum() / max(len(points) * KERNEL_SIZE, 1)


class KPConv(nn.Module):
    """A deformable one moves its kernel points, for each centre, by the output of a rigid one."""

    kernel_points: Tensor

    def __init__(self, in_channels: int, out_channels: int, cell: float, deformable: bool = False) -> None:
        super().__init__()
        self.extent = EXTENT * cell
        # Outputs first, as in a linear layer: for narrow layers the CPU's matrix products are far quicker that way.
        bound = (in_channels * out_channels) ** -0.5
        self.weight = nn.Parameter(torch.empty(out_channels, KERNEL_SIZE, in_channels).uniform_(-bound, bound))
        self.register_buffer("kernel_points", random_kernel(RADIUS * cell))
        self.offsets = Offsets(in_channels, cell) if deformable else None

    def forward(self, features: Tensor, neighbors: Neighborhoods, deformations: list[Deformation]) -> Tensor:
        """[N, in] -> [M, out]. A deformable layer adds itself to `deformations`."""
        points = self.kernel_points[None]
        if self.offsets is not None:
            points = points + self.extent * self.offsets(features, neighbors)
            deformations.append(Deformation(neighbors, points, self.extent))
        if torch.is_grad_enabled() and len(self.weight) >= WIDE:
            return checkpoint(
                self._convolve, features, neighbors, points, use_reentrant=False, preserve_rng_state=False
            )
        return self._convolve(features, neighbors, points)

    def _convolve(self, features: Tensor, neighbors: Neighborhoods, points: Tensor) -> Tensor:
        sums = kernel_sums(neighbors.xyz, neighbors.centres, neighbors.table, points, self.extent, features)
        return F.linear(sums.flatten(1), self.weight.flatten(1))


class Offsets(nn.Module):
    detached = False  # whether the features get no gradient from here

    def __init__(self, in_channels: int, cell: float) -> None:
        super().__init__()
        self.conv = KPConv(in_channels, 3 * KERNEL_SIZE, cell)
        self.bias = nn.Parameter(torch.zeros(3 * KERNEL_SIZE))

    def forward(self, features: Tensor, neighbors: Neighborhoods) -> Tensor:
        """[M, K, 3] in σ. They are geometry, so they stay in float32."""
        features = features.detach() if self.detached else features
        with torch.autocast(features.device.type, enabled=False):
            return (self.conv(features, neighbors, []) + self.bias).unflatten(1, (KERNEL_SIZE, 3))
