"""Layers over packed rows `[N, C]`."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class RowNorm(nn.BatchNorm1d):
    """Batch norm that also takes one row or none. They have no statistics, so they get the running ones."""

    synced = False  # whether its statistics are those of all ranks

    def forward(self, rows: Tensor) -> Tensor:
        if rows.numel() > self.num_features:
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
    for before, after in pairwise(widths):
        layers += [nn.Linear(before, after), RowNorm(after, eps=eps), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)
