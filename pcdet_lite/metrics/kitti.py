"""The KITTI object benchmark: its scores and its result files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pcdet_lite.io.benchmarks.kitti_camera import KittiFrame
from pcdet_lite.io.benchmarks.kitti_objects import KittiObjects, read_objects, write_objects
from pcdet_lite.metrics.kitti_protocol import DIFFICULTIES, MIN_OVERLAPS, SLOTS, Comparison
from pcdet_lite.metrics.report import Report, Table
from pcdet_lite.structures import Detections, UserError

NO_ALPHA = -10  # how a result file says that it gives no orientation


class KittiBenchmark:
    """The KITTI object benchmark, for `Scoring(benchmark=...)`. It takes no arguments."""

    def score(self, references: Sequence[KittiFrame], found: Sequence[Detections]) -> Report:
        """Score detections as KITTI does, for those of their classes that it ranks.

        Args:
            references: Each frame's `Kitti.reference(frame)`: its calibration and its labels.
            found: Each frame's detections, in metres in the lidar's frame.

        Returns:
            A report with `kitti/CLASS/METRIC/DIFFICULTY/R40` and `R11`. It is empty if a frame has no labels.
        """
        if not found or any(frame.labels is None for frame in references):
            return Report()
        results = [frame.to_results(part) for frame, part in zip(references, found, strict=True)]
        return _score(references, results, found[0].classes)

    def score_results(self, references: Sequence[KittiFrame], folder: Path) -> Report:
        """Score a folder of result files, for the classes that occur in them. It needs no calibration.

        Args:
            references: Each frame's `Kitti.reference(frame)`.
            folder: Holds `STEM.txt` for every frame in KITTI's result format, directly or in `data/`.

        Returns:
            A report with the same keys as that of `score`.

        Raises:
            UserError: A frame has no labels or no result file.
        """
        if unlabelled := [frame.stem for frame in references if frame.labels is None]:
            raise UserError(f"Frame {unlabelled[0]} has no labels to score {folder} against. Choose a labelled split.")
        if not folder.is_dir():
            raise UserError(f"There is no folder {folder}. Set results= to a folder of KITTI result files.")
        if (folder / "data").is_dir():  # where KITTI's own kit keeps them
            folder = folder / "data"
        paths = [folder / f"{frame.stem}.txt" for frame in references]
        if missing := [path.name for path in paths if not path.is_file()]:
            raise UserError(
                f"{folder} has no result file for {len(missing)} of the split's {len(paths)} frames, such as "
                f"{missing[0]}. Check that the results are for this split. A frame with no box needs an empty file."
            )
        results = [read_objects(path, scored=True) for path in paths]
        classes = np.unique(KittiObjects.concatenate(results).names).tolist()
        return _score(references, results, classes or list(MIN_OVERLAPS))

    def write_submission(self, references: Sequence[KittiFrame], found: Sequence[Detections], folder: Path) -> None:
        """Write the result files that the KITTI server takes.

        Args:
            references: Each frame's `Kitti.reference(frame)`.
            found: Each frame's detections, in metres in the lidar's frame.
            folder: Where each frame's `STEM.txt` goes.
        """
        for frame, part in zip(references, found, strict=True):
            write_objects(folder / f"{frame.stem}.txt", frame.to_results(part))


def _score(references: Sequence[KittiFrame], results: Sequence[KittiObjects], classes: Sequence[str]) -> Report:
    ranked = [name for name in MIN_OVERLAPS if name.lower() in map(str.lower, classes)]
    notes = []
    if others := [name for name in classes if name.capitalize() not in MIN_OVERLAPS]:
        notes.append(f"KITTI scores only {', '.join(MIN_OVERLAPS)}, so it passes over {', '.join(others)}.")
    if not ranked:
        return Report(notes=notes)

    comparison = Comparison([frame.labels for frame in references if frame.labels is not None], results)
    scores = {}
    rows: list[list[str | int | float]] = []
    counts: list[list[str | int | float]] = []
    for name in ranked:
        for metric, (min_overlap, curves) in _class_curves(comparison, name).items():
            key = f"kitti/{name}/{metric}"
            for level, curve in zip(DIFFICULTIES, curves, strict=True):
                scores[f"{key}/{level}/R40"] = 100 * float(curve[1:].mean())
                scores[f"{key}/{level}/R11"] = 100 * float(curve[::4].mean())
            r40 = [scores[f"{key}/{level}/R40"] for level in DIFFICULTIES]
            rows.append([name, metric, str(min_overlap), *r40, scores[f"{key}/moderate/R11"]])
        masks = [comparison.objects(name, difficulty) for difficulty in DIFFICULTIES.values()]
        counts.append([name, *(f"{counted.sum()} / {ignored.sum()}" for counted, ignored in masks)])
        notes += _explain(comparison, name, [int(counted.sum()) for counted, _ in masks])
    tables = [
        Table("KITTI average precision, R40", ("class", "metric", "IoU", *DIFFICULTIES, "moderate R11"), rows),
        Table("KITTI objects, counted / ignored", ("class", *DIFFICULTIES), counts),
    ]
    return Report(scores, tables, notes)


def _class_curves(comparison: Comparison, name: str) -> dict[str, tuple[float, np.ndarray]]:
    """By metric: the overlap that it asks for, and its `[difficulty, SLOTS]` curves."""
    strict, loose = MIN_OVERLAPS[name]
    metrics = {}
    for metric, min_overlap in {
        "3d": strict,
        "bev": strict,
        "3d_loose": loose,
        "bev_loose": loose,
        "bbox": strict,
    }.items():
        space = metric.removesuffix("_loose")
        curves = np.stack([comparison.curves(name, level, space, min_overlap) for level in DIFFICULTIES.values()])
        metrics[metric] = min_overlap, curves[:, 0]
        if metric == "bbox" and not (comparison.results.alpha == NO_ALPHA).any():
            metrics["aos"] = min_overlap, curves[:, 1]
    return metrics


def _explain(comparison: Comparison, name: str, counted: Sequence[int]) -> list[str]:
    """Why the protocol may give good boxes a poor score."""
    notes = []
    for objects, kind in ((comparison.labels, "labels"), (comparison.results, "detections")):
        heights = objects.image_heights[np.char.lower(objects.names) == name.lower()]
        if flat := int((heights == 0).sum()):
            notes.append(
                f"KITTI ignores {flat} of the {len(heights)} {name} {kind} because their 2D box is empty, as in "
                "`0 0 0 0`: it counts only what is 25 pixels high in the image. val/mAP needs no image."
            )
    if not any(counted):
        notes.append(f"No {name} label counts at any KITTI difficulty, so its KITTI scores are 0.")
    elif few := {level: count for level, count in zip(DIFFICULTIES, counted, strict=True) if count < SLOTS}:
        caps = ", ".join(f"{100 * max(n - 1, 0) / (SLOTS - 1):g} on {level} ({n} objects)" for level, n in few.items())
        notes.append(f"KITTI's recall steps need {SLOTS} objects, so even perfect {name} boxes get an R40 of {caps}.")
    return notes
