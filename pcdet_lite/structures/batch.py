"""What a model sees: clouds and their labels, packed end to end."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:  # the file readers use these records, and must import without torch
    import torch
    from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """B clouds in the model's own frame. Cloud `b` owns `points[offsets[b]:offsets[b + 1]]`, and boxes likewise."""

    points: Tensor  # [N, 3 + F] float32: xyz, then the scaled features
    offsets: Tensor  # [B + 1] int64
    boxes: Tensor  # [M, 7] float32; within a cloud, ignored boxes come last
    box_labels: Tensor  # [M] int64; -1 for a box of an ignored class
    box_ignore: Tensor  # [M] bool: no loss may count these as objects or as background
    box_velocity: Tensor  # [M, 2] float32; NaN where unknown
    box_offsets: Tensor  # [B + 1] int64
    point_labels: Tensor | None  # [N] int64, or UNLABELLED
    extent: tuple[float, ...]  # xyz min, xyz max of the space that holds every point; grids cover it
    frame_ids: tuple[str, ...]
    origins: np.ndarray  # [B, 3] float64: where each cloud's (0, 0, 0) lies in its file

    def __len__(self) -> int:
        return len(self.frame_ids)

    @property
    def xyz(self) -> Tensor:
        return self.points[:, :3]

    @property
    def features(self) -> Tensor:
        return self.points[:, 3:]

    @property
    def box_cloud(self) -> Tensor:
        """[M] the cloud that each box belongs to."""
        import torch

        return torch.repeat_interleave(self.box_offsets.diff(), output_size=len(self.boxes))

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Batch:
        return replace(self, **{name: t.to(device, non_blocking=non_blocking) for name, t in self._tensors().items()})

    def pin_memory(self) -> Batch:
        return replace(self, **{name: t.pin_memory() for name, t in self._tensors().items()})

    def _tensors(self) -> dict[str, Any]:
        from torch import Tensor

        return {f.name: value for f in fields(self) if isinstance(value := getattr(self, f.name), Tensor)}
