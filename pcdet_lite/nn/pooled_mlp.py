"""The maximum of an MLP over groups of rows."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pcdet_lite import ops
from pcdet_lite.nn.mlp import RowNorm
from pcdet_lite.ops.dispatch import float32_on_cpu
from pcdet_lite.ops.linear_max import LinearMax


def pooled(layers: Sequence[nn.Module], rows: Tensor, offsets: Tensor) -> Tensor:
    """[E, C] -> [S, C']: `layers`, which are the end of an `mlp`, then the maximum over each run of rows."""
    hidden, last = layers[:-3], layers[-3:]
    for layer in hidden:
        rows = layer(rows)
    if len(last) == 3 and len(rows) > 1 and float32_on_cpu(rows):
        linear, norm, _ = last
        assert isinstance(linear, nn.Linear) and isinstance(norm, RowNorm)
        if norm.training and not norm.synced:
            return _pool_first(linear, norm, rows, offsets)
    for layer in last:
        rows = layer(rows)
    return ops.segment_max(rows, offsets)


def _pool_first(linear: nn.Linear, norm: RowNorm, rows: Tensor, offsets: Tensor) -> Tensor:
    """Norm and ReLU keep the order within a channel, or reverse it, so only each group's extreme need pass them."""
    weight, sign = linear.weight, torch.where(norm.weight < 0, -1.0, 1.0)
    maxima, row_mean, covariance = LinearMax.apply(rows, weight * sign[:, None], offsets)
    mean, variance = weight @ row_mean, ((weight @ covariance) * weight).sum(dim=1).clamp(min=0)
    norm.track(mean + linear.bias, variance, len(rows))
    # The bias cancels, but DDP waits for its gradient.
    centred = maxima * sign - (mean + 0 * linear.bias)
    normed = torch.addcmul(norm.bias, centred, norm.weight * (variance + norm.eps).rsqrt())
    return normed.relu_() * (offsets.diff() > 0)[:, None]
