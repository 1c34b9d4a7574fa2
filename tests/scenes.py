"""Small scenes, and a dataset that holds them in memory."""

import uuid

import numpy as np

from pcdet_lite.data import Dataset
from pcdet_lite.structures import Boxes, Scene

RANGE = (-20.0, -20.0, -3.0, 20.0, 20.0, 3.0)
CAR = (8.0, 3.0, -0.9, 4.0, 1.8, 1.6, 0.5)


class InMemory(Dataset):
    """The last `val` scenes validate."""

    def __init__(self, scenes, val=1):
        self.scenes, self.val, self.key = {scene.frame_id: scene for scene in scenes}, val, uuid.uuid4().hex

    def frames(self):
        return list(self.scenes)

    def splits(self):
        return {"val": self.frames()[len(self.scenes) - self.val :]}

    def files(self, frames):
        return []

    def read(self, frame):
        return self.scenes[frame]

    def cache_key(self, frames, *settings):
        return super().cache_key(frames, self.key, *settings)


def inside(xyz, box, margin=0.0):
    """Which points lie in an `x y z l w h yaw` box, by complex numbers."""
    local = ((xyz[:, 0] - box[0]) + 1j * (xyz[:, 1] - box[1])) * np.exp(-1j * box[6])
    return (np.array(box[3:6]) / 2 + margin >= np.abs([local.real, local.imag, xyz[:, 2] - box[2]]).T).all(axis=1)


def street(frame_id, boxes=(CAR,), names=None, ground=500, per_box=40, ground_z=-1.75, seed=0):
    """Flat ground with intensity below 0.5, and `per_box` points of intensity 1 in each box."""
    rng = np.random.default_rng(seed)
    parts = [np.column_stack([rng.uniform(-19, 19, (ground, 2)), np.full(ground, ground_z), rng.random(ground) / 2])]
    for box in boxes:
        local = rng.uniform(-0.45, 0.45, (per_box, 3)) * box[3:6]
        turned = (local[:, 0] + 1j * local[:, 1]) * np.exp(1j * box[6])
        parts.append(
            np.column_stack([turned.real + box[0], turned.imag + box[1], local[:, 2] + box[2], np.ones(per_box)])
        )
    points = np.concatenate(parts).astype(np.float32)
    labels = Boxes.of(boxes, ["Car"] * len(boxes) if names is None else names)
    return Scene(frame_id, points[:, :3].copy(), {"intensity": points[:, 3].copy()}, labels)


def streets(count, **options):
    """Frames whose one car stands in a different place each."""
    places = [(12 * np.cos(angle), 12 * np.sin(angle)) for angle in np.linspace(0, 2 * np.pi, count, endpoint=False)]
    return [street(f"{i:03}", [(*xy, *CAR[2:])], seed=i, **options) for i, xy in enumerate(places)]


def survey(frame_id, side=300, cars=25, seed=0):
    """A slope of 1 in 20 in map coordinates, with 40 points of intensity 1 in each car."""
    rng, corner = np.random.default_rng(seed), np.array([400_000.0, 5_000_000.0, 250.0])
    places = rng.permutation(np.mgrid[10 : side - 5 : 10, 10 : side - 5 : 10].reshape(2, -1).T)[:cars]
    boxes = [(x, y, x / 20 + 0.85, *CAR[3:6], rng.uniform(-3, 3)) for x, y in places]
    scene = street(frame_id, boxes, ground=0, seed=seed)
    ground = rng.uniform(0, side, (side * side // 3, 2))
    return Scene(
        frame_id,
        np.concatenate([np.column_stack([ground, ground[:, 0] / 20]), scene.xyz]) + corner,
        {"intensity": np.append(rng.random(len(ground)) / 2, scene.features["intensity"])},
        Boxes.of(np.add(boxes, [*corner, 0, 0, 0, 0]), scene.boxes.names),
    )
