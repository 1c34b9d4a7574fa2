"""A dataset and a head from outside the package. From this folder:

python -m pcdet_lite.train --config-dir conf data=crates model=crate_finder run_dir=run
python -m pcdet_lite.evaluate ckpt=run/checkpoints/best.ckpt plugins=[crates]
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pcdet_lite.data import Dataset
from pcdet_lite.structures import Batch, Boxes, DataSpec, Decoded, Scene


class Crates(Dataset):
    """Cubes of 2 m on a floor. Your own `read` would open a file, and `files` would list it."""

    def __init__(self, count: int = 20) -> None:
        self.count = count

    def frames(self) -> list[str]:
        return [f"{number:03}" for number in range(self.count)]

    def files(self, frames: Sequence[str]) -> list[Path]:
        return []

    def read(self, frame: str) -> Scene:
        rng = np.random.default_rng(int(frame))
        centres = np.column_stack([np.array([-9, 0, 9]) + rng.uniform(-3, 3, 3), rng.uniform(-12, 12, 3), np.ones(3)])
        floor = rng.uniform(-16, 16, (1500, 3)) * (1, 1, 0)
        crates = centres.repeat(150, axis=0) + rng.uniform(-1, 1, (450, 3))
        boxes = Boxes.of(np.column_stack([centres, np.tile([2, 2, 2, 0], (3, 1))]), ["Crate"] * 3)
        return Scene(frame, np.concatenate([floor, crates]), boxes=boxes)


class FixedSizeHead(nn.Module):
    """For one class of upright cubes, it only has to say which cells of the map hold a centre."""

    def __init__(self, channels: int, data: DataSpec, side: float) -> None:
        super().__init__()
        self.side, self.cells = side, nn.Conv2d(channels, 1, 3, padding=1)

    def forward(self, bev: Tensor) -> Tensor:
        return self.cells(bev)[:, 0].float()  # [B, rows, columns]

    def losses(self, logits: Tensor, batch: Batch) -> dict[str, Tensor]:
        places, target = self._places(logits, batch), torch.zeros_like(logits).flatten(1)
        nearness = (1 - torch.cdist(batch.boxes[:, :2], places) / self.side).clamp(min=0)
        target.index_add_(0, batch.box_cloud, nearness * ~batch.box_ignore[:, None])
        return {"cells": 10 * F.binary_cross_entropy_with_logits(logits.flatten(1), target.clamp(max=1))}

    def decode(self, logits: Tensor, batch: Batch, score_threshold: float) -> list[Decoded]:
        peaks = (logits == F.max_pool2d(logits, 5, stride=1, padding=2)) & (logits.sigmoid() >= score_threshold)
        shape = logits.new_tensor([self.side / 2, self.side, self.side, self.side, 0])
        found = []
        for scores, kept in zip(logits.flatten(1).sigmoid(), peaks.flatten(1), strict=True):
            xy = self._places(logits, batch)[kept]
            boxes = torch.cat([xy, shape.expand(len(xy), -1)], dim=1)
            found.append(Decoded(boxes, scores[kept], torch.zeros_like(scores[kept], dtype=torch.long)))
        return found

    def _places(self, logits: Tensor, batch: Batch) -> Tensor:
        """[rows·columns, 2] the cells' centres. The map covers the batch's extent."""
        (rows, columns), (x_min, y_min, _, x_max, y_max, _) = logits.shape[1:], batch.extent
        xs = x_min + (torch.arange(columns) + 0.5) * (x_max - x_min) / columns
        ys = y_min + (torch.arange(rows) + 0.5) * (y_max - y_min) / rows
        return torch.cartesian_prod(ys, xs).flip(1).to(logits.device)
