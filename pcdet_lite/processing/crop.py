"""Cut a scene to the range."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from pcdet_lite import ops
from pcdet_lite.structures import Scene
from pcdet_lite.structures.geometry import in_range


def box_of_points(xyz: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """[N] the first of the `[M, 7]` boxes that holds each point, or -1."""
    return ops.points_in_boxes(torch.from_numpy(xyz), torch.from_numpy(boxes.astype(xyz.dtype))).numpy()


def count_points(xyz: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """[M] the points in each box. A point in two boxes counts for the smaller, so a rider is not lost in a bus."""
    order = np.argsort(boxes[:, 3:6].prod(axis=1), kind="stable")
    owner = box_of_points(xyz, boxes[order])
    return np.bincount(order[owner[owner >= 0]], minlength=len(boxes))


def crop(scene: Scene, point_range: Sequence[float]) -> Scene:
    """Drop the points outside the range. A box whose centre is outside, or that keeps no point, becomes ignored."""
    scene = ignore_unseen(scene.take(in_range(scene.xyz, point_range)))
    return ignore_unless(scene, in_range(scene.boxes.geometry[:, :2], point_range)) if scene.boxes else scene


def ignore_unseen(scene: Scene) -> Scene:
    return ignore_unless(scene, count_points(scene.xyz, scene.boxes.geometry) > 0) if scene.boxes else scene


def ignore_unless(scene: Scene, counted: np.ndarray) -> Scene:
    assert scene.boxes is not None
    return replace(scene, boxes=replace(scene.boxes, ignore=scene.boxes.ignore | ~counted))
