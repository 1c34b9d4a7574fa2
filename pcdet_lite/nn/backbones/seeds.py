"""From a level of the pyramid to the fixed number of points that 3DSSD's candidate layer takes."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pcdet_lite import ops
from pcdet_lite.nn.heads.vote.candidates import Foreground, Seeds
from pcdet_lite.nn.layers.kpconv.pyramid import Level
from pcdet_lite.nn.layers.set_abstraction import PointSet, even_offsets
from pcdet_lite.ops.backend.arguments import constant
from pcdet_lite.structures import UserError


class SeedSampler(nn.Module):
    """Keep the points that look most like parts of objects, and spread the seeds among those."""

    def __init__(self, in_channels: int, kept: int, seeds: int) -> None:
        super().__init__()
        if seeds > kept:
            raise UserError(f"model.seeds is {seeds}, but they are picked from model.foreground_points, {kept}.")
        self.kept, self.seeds = kept, seeds
        self.classifier = nn.Linear(in_channels, 1)

    def forward(self, level: Level, features: Tensor, extent: Sequence[float]) -> Seeds:
        # A short cloud repeats its points. An empty one is the appended spot, in a corner of the range.
        xyz, features = torch.cat([level.xyz, constant([extent[:3]], level.xyz)]), F.pad(features, (0, 0, 0, 1))
        starts, counts = level.offsets[:-1, None], level.offsets.diff()[:, None]
        slots = torch.arange(counts.max().clamp(min=self.kept).item(), device=counts.device)
        torch._check(slots.shape[0] >= self.kept)  # for export, where the count is a symbol
        rows = torch.where(counts > 0, starts + slots % counts.clamp(min=1), level.xyz.shape[0])

        logits = self.classifier(features).float().index_select(0, rows.flatten()).view_as(rows)
        best = logits.detach().where(slots < counts, -torch.inf).argsort(dim=1, descending=True, stable=True)
        kept = rows.gather(1, best[:, : self.kept])
        points = _pick(xyz, features, kept)
        spread = ops.farthest_point_sample(points.xyz.flatten(0, 1), self.seeds, offsets=even_offsets(points.xyz))
        return Seeds(_pick(xyz, features, kept.take(spread)), points, [Foreground(xyz[rows], logits)])


def _pick(xyz: Tensor, features: Tensor, rows: Tensor) -> PointSet:
    return PointSet(xyz[rows], features.index_select(0, rows.flatten()).unflatten(0, rows.shape))
