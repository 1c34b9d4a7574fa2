"""Random changes to a training scene. Points, boxes and velocities move together."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from pcdet_lite import ops
from pcdet_lite.data.settings import Augmentation
from pcdet_lite.processing.crop import box_of_points
from pcdet_lite.structures import Scene
from pcdet_lite.structures.geometry import rotate_z, wrap_angle

Transform = Callable[[Scene, np.random.Generator], Scene]

OBJECT_TRIES = 20


def augment(scene: Scene, settings: Augmentation, rng: np.random.Generator, ground_height: float = 0.0) -> Scene:
    scene = move_scene(move_objects(scene, settings, rng), settings, rng, ground_height)
    if settings.noise:
        scene = replace(scene, xyz=scene.xyz + settings.noise * rng.standard_normal(scene.xyz.shape, np.float32))
    if settings.drop_features and rng.random() < settings.drop_features:
        scene = replace(scene, features={name: np.zeros_like(column) for name, column in scene.features.items()})
    return scene


def overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[M, K] whether two boxes meet, seen from above."""
    return ops.box_iou_bev(torch.from_numpy(first).float(), torch.from_numpy(second).float()).numpy() > 0


def move_scene(scene: Scene, settings: Augmentation, rng: np.random.Generator, ground_height: float = 0.0) -> Scene:
    """Flip, rotate, scale and shift everything, as one map. Scaling leaves the ground at its height."""
    mirror = np.where(rng.random(3) < np.array([settings.flip_x, settings.flip_y, 0], float), -1.0, 1.0)
    angle = rng.uniform(-settings.rotation, settings.rotation)
    scale = rng.uniform(min(settings.scale), max(settings.scale))
    shift = rng.normal(0, settings.translation, 3)
    stretch = 1.0 if settings.stretch == (1, 1) else rng.uniform(min(settings.stretch), max(settings.stretch), 3)
    matrix = rotate_z(np.diag(mirror), angle) * scale * stretch  # row i is the image of axis i
    shift[2] += ground_height * (1 - matrix[2, 2])

    boxes = scene.boxes
    if boxes is not None:
        yaw = boxes.geometry[:, 6]
        heading = np.column_stack([np.cos(yaw), np.sin(yaw)]) @ matrix[:2, :2]
        # A stretch shears a box a little. Its length, its footprint's area and its height stay true.
        along, area = np.linalg.norm(heading, axis=1), abs(np.linalg.det(matrix[:2, :2]))
        growth = np.column_stack([along, area / along, np.full(len(boxes), matrix[2, 2])])
        centres, sizes = boxes.geometry[:, :3] @ matrix + shift, boxes.geometry[:, 3:6] * growth
        geometry = np.column_stack([centres, sizes, np.arctan2(heading[:, 1], heading[:, 0])])
        boxes = replace(boxes, geometry=geometry, velocity=boxes.velocity @ matrix[:2, :2])
    # In torch, which keeps to one thread in a loader worker. NumPy's matrix product would start its own.
    xyz = torch.addmm(torch.from_numpy(shift).float(), torch.from_numpy(scene.xyz), torch.from_numpy(matrix).float())
    return replace(scene, xyz=xyz.numpy(), boxes=boxes)


def move_objects(scene: Scene, settings: Augmentation, rng: np.random.Generator) -> Scene:
    """Turn, shift and stretch each object with its points. One that finds no free place stays."""
    still = not settings.object_rotation and not any(settings.object_spread) and settings.object_scale == (1, 1)
    if still or not scene.boxes:
        return scene
    before = scene.boxes.geometry
    after = _free_places(before, settings, rng)

    owner = box_of_points(scene.xyz, before)
    inside = np.flatnonzero(owner >= 0)
    old, new = before[owner[inside]], after[owner[inside]]
    local = rotate_z(scene.xyz[inside] - old[:, :3], -old[:, 6]) * (new[:, 3:6] / old[:, 3:6])
    xyz = scene.xyz.copy()
    xyz[inside] = rotate_z(local, new[:, 6]) + new[:, :3]
    velocity = rotate_z(scene.boxes.velocity, after[:, 6] - before[:, 6])
    return replace(scene, xyz=xyz, boxes=replace(scene.boxes, geometry=after, velocity=velocity))


def _free_places(boxes: np.ndarray, settings: Augmentation, rng: np.random.Generator) -> np.ndarray:
    """[M, 7] for each box its first try that meets no other box, before or after that one's move."""
    placed, spread = boxes.copy(), settings.object_spread
    waiting = np.arange(len(boxes))
    for _ in range(OBJECT_TRIES):
        tries, count = boxes[waiting], len(waiting)
        tries[:, : len(spread)] += rng.normal(0, spread, (count, len(spread)))
        tries[:, 3:6] *= rng.uniform(min(settings.object_scale), max(settings.object_scale), (count, 3))
        tries[:, 2] += (tries[:, 5] - boxes[waiting, 5]) / 2  # the bottom stays on the ground
        tries[:, 6] = wrap_angle(tries[:, 6] + rng.uniform(-settings.object_rotation, settings.object_rotation, count))
        meets = overlap(tries, np.concatenate([placed, tries]))
        meets[np.arange(count), waiting] = False
        free = ~meets[:, : len(boxes)].any(axis=1) & ~np.tril(meets[:, len(boxes) :], -1).any(axis=1)
        placed[waiting[free]] = tries[free]
        waiting = waiting[~free]
        if not len(waiting):
            break
    return placed
