"""Even out a cloud's density: one point for each occupied cell of a grid."""

from dataclasses import replace

import numpy as np

from pcdet_lite import ops
from pcdet_lite.structures import UNLABELLED, Scene
from pcdet_lite.structures.geometry import bounds_of

REACH = 2**22  # cells from the origin. Farther out, float32 cannot tell one from the next.


def grid_cells(xyz: np.ndarray, cell: float) -> ops.Voxels:
    """The cells of a grid with a corner at the origin. A stray point beyond REACH is in none."""
    corners = np.floor(np.array(bounds_of(xyz)) / cell).clip(-REACH, REACH) + np.repeat([-1, 2], 3)
    return ops.voxelize(xyz, cell, (corners * cell).tolist())


def subsample(scene: Scene, cell: float) -> tuple[Scene, np.ndarray]:
    """Each cell's barycentre, mean features and commonest label, and [N] each point's cell, or -1."""
    voxels = grid_cells(scene.xyz, cell)
    cell_of, labels = voxels.point_voxel.numpy(), scene.point_labels
    means = voxels.mean(np.column_stack([scene.xyz, *scene.features.values()])).numpy()
    if labels is not None:
        labels = _commonest(labels, cell_of, len(means))
    features = dict(zip(scene.features, means[:, 3:].T, strict=True))
    return replace(scene, xyz=means[:, :3].astype(np.float32), features=features, point_labels=labels), cell_of


def _commonest(labels: np.ndarray, cell_of: np.ndarray, cells: int) -> np.ndarray:
    counted, classes = (labels != UNLABELLED) & (cell_of >= 0), int(labels.max(initial=0)) + 1
    votes = np.bincount((cell_of * classes + labels)[counted], minlength=cells * classes).reshape(cells, classes)
    return np.where(votes.any(axis=1), votes.argmax(axis=1), UNLABELLED).astype(labels.dtype)
