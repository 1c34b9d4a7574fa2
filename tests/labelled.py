"""Clouds with point labels, in memory and in the public datasets' layouts."""

import numpy as np

from pcdet_lite.data import SegmentationDataModule
from pcdet_lite.structures import Scene
from tests.scenes import InMemory


class Labelled(InMemory):
    point_classes = ("ground", "wall", "never")
    point_class_ids = (1, 2, 65)


def yard(frame_id, count=1500, side=20.0, seed=0):
    """Square ground at z = 0 and, with a tenth of the points, a wall along one of its edges."""
    rng = np.random.default_rng(seed)
    xyz, wall = rng.uniform(-0.5, 0.5, (count, 3)) * (side, side, 0), np.arange(count) % 10 == 0
    xyz[wall, 0], xyz[wall, 2] = side / 2, rng.uniform(0.05, 0.2, wall.sum()) * side
    features = {"intensity": rng.random(count, np.float32)}
    return Scene(frame_id, xyz.astype(np.float32), features, point_labels=wall.astype(np.int16))


def yards(count=2, **options):
    return [yard(f"{index:03}", seed=index, **options) for index in range(count)]


def segmentation_data(scenes=None, **settings):
    return SegmentationDataModule(Labelled(scenes or yards()), **{"num_workers": 0, "batch_size": 2} | settings)


def write_scan(root, frame, scene, ids=None):
    """In SemanticKITTI's layout. `frame` is like 00/000000."""
    sequence, stem = frame.split("/")
    points = np.column_stack([scene.xyz, scene.features["intensity"]])
    for folder, suffix, values, dtype in (("velodyne", "bin", points, "<f4"), ("labels", "label", ids, "<u4")):
        if values is not None:
            path = root / "sequences" / sequence / folder / f"{stem}.{suffix}"
            path.parent.mkdir(parents=True, exist_ok=True)
            np.asarray(values).astype(dtype).tofile(path)


def write_semantickitti(root):
    """Four training scans of road and building, one that validates, and one without labels that tests."""
    frames = ["00/000000", "00/000001", "00/000002", "03/000000", "08/000000", "11/000000"]
    for frame, scene in zip(frames, yards(6), strict=True):
        write_scan(root, frame, scene, None if frame == frames[-1] else np.array([40, 50])[scene.point_labels])
    return root


def write_room(root, frame, objects):
    """In S3DIS's layout. `objects` maps a file's stem to its text."""
    folder = root / frame / "Annotations"
    folder.mkdir(parents=True)
    for stem, text in objects.items():
        (folder / f"{stem}.txt").write_text(text, newline="")
