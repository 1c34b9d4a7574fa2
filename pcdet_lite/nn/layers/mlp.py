"""Layers over packed rows `[N, C]`."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pcdet_lite import ops
from pcdet_lite.ops.backend.dispatch import float32_on_cpu
from pcdet_lite.ops.cpu_fast.linear_max import LinearMax


class SafeBatchNorm1d(nn.BatchNorm1d):
    """Batch norm that also takes one row or none. They have no statistics, so they get the running ones."""

    synced = False  # whether its statistics are those of all ranks

    def forward(self, rows: Tensor) -> Tensor:
        if torch.compiler.is_compiling():  # in an export the count is a symbol, and torch's norm asks whether it is 0
            torch._check(rows.shape[0] > 0)
        if not self.training or rows.numel() > self.num_features:
            return super().forward(rows)
        return F.batch_norm(rows, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)

    @torch.no_grad()
    def track(self, mean: Tensor, variance: Tensor, count: int) -> None:
        """Move the running statistics, as `forward` would on `count` rows with these moments."""
        assert self.running_mean is not None and self.running_var is not None and self.num_batches_tracked is not None
        self.num_batches_tracked += 1
        momentum = 1 / int(self.num_batches_tracked) if self.momentum is None else self.momentum
        self.running_mean.lerp_(mean, momentum)
        self.running_var.lerp_(variance * count / (count - 1), momentum)


def mlp(widths: Sequence[int], eps: float = 1e-5) -> nn.Sequential:
    """Linear, batch norm and ReLU from each width to the next."""
    layers: list[nn.Module] = []
    for in_channels, out_channels in pairwise(widths):
        layers += [nn.Linear(in_channels, out_channels), SafeBatchNorm1d(out_channels, eps=eps), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


@torch.no_grad()
def copy_outputs(layer: Any, source: Any, rows: Mapping[int, int]) -> list[int]:
    """Give these outputs of a linear layer or convolution the weights of the source's. Returns them."""
    ours, theirs = list(rows), list(rows.values())
    layer.weight[ours], layer.bias[ours] = source.weight[theirs], source.bias[theirs]
    return ours


def pooled(layers: Sequence[nn.Module], rows: Tensor, offsets: Tensor) -> Tensor:
    """[E, C] -> [S, C']: `layers`, which are the end of an `mlp`, then the maximum over each run of rows."""
    hidden, last = layers[:-3], layers[-3:]
    for layer in hidden:
        rows = layer(rows)
    if len(last) == 3 and float32_on_cpu(rows) and len(rows) > 1:
        linear, norm, _ = last
        assert isinstance(linear, nn.Linear) and isinstance(norm, SafeBatchNorm1d)
        if norm.training and not norm.synced:
            return _pool_first(linear, norm, rows, offsets)
    for layer in last:
        rows = layer(rows)
    return ops.segment_max(rows, offsets)


def _pool_first(linear: nn.Linear, norm: SafeBatchNorm1d, rows: Tensor, offsets: Tensor) -> Tensor:
    """Norm and ReLU keep the order within a channel, or reverse it, so only each group's extreme need pass them."""
    weight, sign = linear.weight, torch.where(norm.weight < 0, -1.0, 1.0)
    maxima, row_mean, covariance = LinearMax.apply(rows, weight * sign[:, None], offsets)
    mean, variance = weight @ row_mean, ((weight @ covariance) * weight).sum(dim=1).clamp(min=0)
    norm.track(mean + linear.bias, variance, len(rows))
    # The bias cancels, but DDP waits for its gradient.
    centred = maxima * sign - (mean + 0 * linear.bias)
    normed = torch.addcmul(norm.bias, centred, norm.weight * (variance + norm.eps).rsqrt())
    return normed.relu_() * (offsets.diff() > 0)[:, None]
