"""Layers over packed rows `[N, C]`."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F


class RowNorm(nn.BatchNorm1d):
    """Batch norm that also takes one row or none. They have no statistics, so they get the running ones."""

    def forward(self, rows: Tensor) -> Tensor:
        if rows.numel() > self.num_features:
            return super().forward(rows)
        return F.batch_norm(rows, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)


def mlp(widths: Sequence[int], eps: float = 1e-5) -> nn.Sequential:
    """Linear, batch norm and ReLU from each width to the next."""
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [nn.Linear(before, after), RowNorm(after, eps=eps), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)
