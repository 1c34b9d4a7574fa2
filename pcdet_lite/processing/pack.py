"""Pack fitted scenes of any sizes into one batch."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from pcdet_lite.structures import Batch, Boxes, DataSpec, InputSpec, Scene
from pcdet_lite.structures.geometry import bounds_of


def pack(scenes: Sequence[Scene], data: DataSpec, input_spec: InputSpec) -> Batch:
    per_scene = [scene.boxes or Boxes.of() for scene in scenes]
    per_scene = [part[np.argsort(part.ignore, kind="stable")] for part in per_scene]
    boxes = Boxes.concatenate(per_scene)
    label_of = {name: label for label, name in enumerate(data.classes)}
    point_labels = [scene.point_labels for scene in scenes if scene.point_labels is not None]
    points = np.concatenate([np.column_stack([scene.xyz, *scene.features.values()]) for scene in scenes])
    return Batch(
        points=torch.from_numpy(points).float(),
        offsets=_offsets([len(scene) for scene in scenes]),
        boxes=torch.from_numpy(boxes.geometry).float(),
        box_labels=torch.tensor([label_of.get(name, -1) for name in boxes.names], dtype=torch.int64),
        box_ignore=torch.from_numpy(boxes.ignore),
        box_velocity=torch.from_numpy(boxes.velocity).float(),
        box_offsets=_offsets([len(part) for part in per_scene]),
        point_labels=torch.from_numpy(np.concatenate(point_labels)).long()
        if len(point_labels) == len(scenes)
        else None,
        extent=bounds_of(points[:, :3])
        if input_spec.sphere_radius
        else padded_extent(data.extent, input_spec.grid_multiple),
        frame_ids=tuple(scene.frame_id for scene in scenes),
        origins=np.stack([scene.origin for scene in scenes]),
    )


def padded_extent(extent: tuple[float, ...], multiple: Sequence[float] | None) -> tuple[float, ...]:
    """The extent with its upper faces moved out to the next whole multiple."""
    if multiple is None:
        return extent
    # The slack keeps 0.3 / 0.1 at three cells, whichever way the division rounds.
    upper = (
        low + step * max(1, math.ceil((high - low) / step - 1e-6))
        for low, high, step in zip(extent[:3], extent[3:], multiple, strict=True)
    )
    return (*extent[:3], *upper)


def _offsets(sizes: list[int]) -> torch.Tensor:
    return torch.tensor([0, *sizes]).cumsum(0)
