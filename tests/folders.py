"""Folders of scans and labels, as users bring them."""

from dataclasses import replace

import numpy as np

from pcdet_lite.data import Demo, DetectionDataModule, Folder
from tests.commands import CONF, run
from tests.io.point_files import write_las

AUTO = {
    **dict.fromkeys(("recentre", "ground_height", "length_scale"), "auto"),
    "augment": {"flip_x": "auto", "flip_y": "auto"},
    "num_workers": 0,
}


def demo_scenes(count):
    """Generated scans, thinned to a quarter."""
    scenes = (Demo().read(f"train_{index:04}") for index in range(count))
    return [scene.take(np.arange(0, len(scene), 4)) for scene in scenes]


def moved(scene, scale=1.0, shift=(0.0, 0.0, 0.0)):
    geometry = scene.boxes.geometry * [*[scale] * 6, 1] + [*shift, 0, 0, 0, 0]
    xyz = scene.xyz.astype(np.float64) * scale + shift
    return replace(scene, xyz=xyz, boxes=replace(scene.boxes, geometry=geometry))


def write_scan(path, scene):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = np.column_stack([scene.xyz, *scene.features.values()])
    if path.suffix == ".las":
        write_las(path, rows * (1, 1, 1, 255))
    elif path.suffix.lower() == ".bin":
        rows.astype(np.float32).tofile(path)
    elif path.suffix == ".npy":
        np.save(path, rows)
    else:
        np.savetxt(path, rows, "%.3f")


def write_labels(path, boxes):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (f"{' '.join(map(str, box))} {name}\n" for box, name in zip(boxes.geometry, boxes.names, strict=True))
    path.write_text("".join(lines), encoding="utf-8")


def write_folder(root, scenes, suffix=".npy"):
    for scene in scenes:
        write_scan(root / "points" / f"{scene.frame_id}{suffix}", scene)
        if scene.boxes is not None:
            write_labels(root / "labels" / f"{scene.frame_id}.txt", scene.boxes)
    return root


def folder_data(root, **settings):
    return DetectionDataModule(Folder(root), **AUTO | settings)


def train(root, run_dir, *overrides, model="tiny_centerpoint_pillar"):
    presets = (f"--config-dir={CONF}", f"model={model}", "logger=csv", "data=folder")
    return run("train", *presets, f"data.root={root}", f"run_dir={run_dir}", *overrides)
