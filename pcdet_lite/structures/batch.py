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
    """B clouds and their labels in the model's frame, packed end to end.

    Args:
        points: `[N, 3 + F]` float32 xyz, then the scaled features.
        offsets: `[B + 1]` int64; cloud `b` is `points[offsets[b]:offsets[b + 1]]`.
        boxes: `[M, 7]` float32 x y z l w h yaw. Within a cloud, ignored boxes come last.
        box_labels: `[M]` int64 indices into `data.classes`; -1 for a box of an ignored class.
        box_ignore: `[M]` bool. No loss may count these boxes as objects or as background.
        box_velocity: `[M, 2]` float32 per second; NaN where unknown.
        box_offsets: `[B + 1]` int64, as `offsets`.
        point_labels: `[N]` int64 indices into `data.classes`, or `UNLABELLED`. None for a detector.
        extent: xyz min, xyz max of the space that holds every point. Grids cover it.
        frame_ids: Each cloud's frame.
        origins: `[B, 3]` float64, where each cloud's (0, 0, 0) lies in its file.
    """

    points: Tensor
    offsets: Tensor
    boxes: Tensor
    box_labels: Tensor
    box_ignore: Tensor
    box_velocity: Tensor
    box_offsets: Tensor
    point_labels: Tensor | None
    extent: tuple[float, ...]
    frame_ids: tuple[str, ...]
    origins: np.ndarray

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
