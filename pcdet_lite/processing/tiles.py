"""Cover a scene of any size with overlapping tiles, and merge what is found in them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pcdet_lite import ops
from pcdet_lite.processing.grid_index import GridIndex
from pcdet_lite.processing.recentre import cloud_centre, drop_missed, move_origin
from pcdet_lite.structures import DataSpec, Detections, Scene
from pcdet_lite.structures.geometry import in_range

MARGIN_SHARES = (0.1, 0.25)  # of a tile's side
SEAM_SHARE = 0.25  # of the margin
SAME_OBJECT_IOU = 0.1
PICTURED_TILES = 5  # across


@dataclass(frozen=True)
class Tiling:
    """Each tile is the model's view, moved. The tiles' cores meet edge to edge, and their margins overlap."""

    data: DataSpec

    @property
    def margin(self) -> np.ndarray:
        """[2] wide enough that an object centred in a tile's core lies wholly in the tile."""
        sides = np.subtract(self.data.view[3:5], self.data.view[:2])
        return np.clip(self.data.object_diagonal, *np.outer(MARGIN_SHARES, sides))

    @property
    def core(self) -> tuple[np.ndarray, np.ndarray]:
        return self.data.view[:2] + self.margin, self.data.view[3:5] - self.margin

    def tiles(self, scene: Scene, crop_range: Sequence[float] | None = None) -> Iterator[Scene]:
        """The tiles that hold a point, each in its own frame. One of them is the view that an untiled scene gets."""
        scene = drop_missed(scene)
        (low, high), view = self.core, np.array(self.data.view)
        step, anchor = high - low, cloud_centre(scene.xyz)[:2] * self.data.recentre
        columns = GridIndex(scene.xyz, step.min() / 2)
        reach = columns.side / 2 + self.margin
        near = columns.occupied()[:, None] + reach * np.array(list(itertools.product((-1, 0, 1), repeat=2)))
        for place in np.unique(np.floor((near - anchor - low) / step).reshape(-1, 2), axis=0):
            origin = anchor + place * step
            tile = localize(scene.take(columns.within(origin + view[:2], origin + view[3:5])), origin, self.data)
            if (inside := in_range(tile.xyz, crop_range or self.data.view)).any():
                yield tile.take(inside)

    def merge(self, parts: Sequence[tuple[np.ndarray, Detections]]) -> Detections:
        """From each tile's origin and boxes, both in the file's coordinates, to one box for each object."""
        if not parts:
            return Detections.empty(self.data.classes)
        found, (low, high) = Detections.concatenate([boxes for _, boxes in parts]), self.core
        centres = np.concatenate([boxes.boxes[:, :2] - origin[:2] for origin, boxes in parts])
        beyond = (np.maximum(low - centres, centres - high) / self.margin).max(axis=1)
        # Two tiles may each place an object in the other's core. So both keep it near the seam, and the better wins.
        kept = [np.flatnonzero(beyond < -2 * SEAM_SHARE)]
        for label in np.unique(found.labels):
            rivals = np.flatnonzero((beyond >= -2 * SEAM_SHARE) & (beyond <= SEAM_SHARE) & (found.labels == label))
            kept.append(rivals[ops.nms_bev(found.boxes[rivals], found.scores[rivals], SAME_OBJECT_IOU).numpy()])
        found = found[np.concatenate(kept)]
        return found[np.argsort(-found.scores, kind="stable")]


def some_tiles(scene: Scene, data: DataSpec) -> tuple[float, ...]:
    """A range in which a picture can still show objects: a few tiles around the middle of the scene."""
    half = PICTURED_TILES * max(np.subtract(data.view[3:5], data.view[:2])) / 2
    middle, sample = cloud_centre(scene.xyz)[:2], scene.xyz[:: len(scene) // 10_000 + 1, :2]
    low = np.maximum(middle - half, sample.min(axis=0, initial=np.inf).clip(max=middle) - 1)
    high = np.minimum(middle + half, sample.max(axis=0, initial=-np.inf).clip(min=middle) + 1)
    return (*low.tolist(), -np.inf, *high.tolist(), np.inf)


def localize(scene: Scene, place: np.ndarray, data: DataSpec) -> Scene:
    """A part of a large scene, as seen from `place` [2]. Recentred data counts heights from the part's own ground."""
    ground = cloud_centre(scene.xyz[in_range(scene.xyz[:, :2] - place, data.view)])[2] if data.recentre else 0.0
    return move_origin(scene, np.array([*place, ground], np.float64))
