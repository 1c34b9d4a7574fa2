"""The nuScenes detection benchmark: its scores and its submission."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pcdet_lite.io.benchmarks.nuscenes_boxes import CLASSES, NuScenesSample, write_results
from pcdet_lite.metrics.nuscenes_protocol import ERRORS, in_scope, score_class
from pcdet_lite.metrics.report import Report, Table
from pcdet_lite.structures import Detections


class NuScenesBenchmark:
    """The nuScenes detection benchmark, for `Scoring(benchmark=...)`. It takes no arguments."""

    def score(self, references: Sequence[NuScenesSample], found: Sequence[Detections]) -> Report:
        """Score detections as the nuScenes devkit does. Frames without labels are passed over.

        Args:
            references: Each frame's `NuScenes.reference(frame)`.
            found: Each frame's detections, in metres in the lidar's frame.

        Returns:
            A report with `nuscenes/NDS`, `nuscenes/mAP`, `nuscenes/mATE` and so on, and for each class
            `nuscenes/CLASS/AP`, `nuscenes/CLASS/ATE` and so on. It is empty if no frame has labels.
        """
        gt_boxes, results, labelled = [], [], np.zeros(len(CLASSES), int)
        for sample, part in zip(references, found, strict=True):
            if sample.annotations is None:
                continue
            objects, detections = sample.annotations, sample.to_results(part)
            gt_boxes.append(objects[in_scope(objects, sample.ego, objects) & (objects["points"] != 0)])
            results.append(detections[in_scope(detections, sample.ego, objects)])
            labelled += np.bincount(objects["label"], minlength=len(CLASSES))[: len(CLASSES)]
        if not gt_boxes:
            return Report()

        by_class = {}
        for label, name in enumerate(CLASSES):
            precision, errors = score_class(name, _of_class(gt_boxes, label), _of_class(results, label))
            by_class[name] = {"AP": 100 * precision} | errors
        means = {key: float(np.mean([row[key] for row in by_class.values() if key in row])) for key in ("AP", *ERRORS)}
        nds = (5 * means["AP"] + 100 * sum(max(0, 1 - means[key]) for key in ERRORS)) / 10

        scores = {"nuscenes/NDS": nds} | {f"nuscenes/m{key}": value for key, value in means.items()}
        scores |= {f"nuscenes/{name}/{key}": value for name, row in by_class.items() for key, value in row.items()}
        counted = np.bincount(np.concatenate([part["label"] for part in gt_boxes]), minlength=len(CLASSES))
        rows: list[list[str | int | float]] = [
            [name, int(count), int(total - count), *(row.get(key, "-") for key in means)]
            for (name, row), count, total in zip(by_class.items(), counted, labelled, strict=True)
        ]
        rows.append(["all", int(counted.sum()), int((labelled - counted).sum()), *means.values()])
        table = Table(f"nuScenes: NDS {nds:.2f}", ("class", "objects", "ignored", *means), rows, key="nuScenes")
        return Report(scores, [table], _explain(found[0], counted))

    def write_submission(self, references: Sequence[NuScenesSample], found: Sequence[Detections], folder: Path) -> None:
        """Write the file that the nuScenes server takes.

        Args:
            references: Each frame's `NuScenes.reference(frame)`.
            found: Each frame's detections, in metres in the lidar's frame.
            folder: Where `results_nusc.json` goes.
        """
        write_results(folder / "results_nusc.json", references, found)

    def write_tracks(self, references: Sequence[NuScenesSample], tracked: Sequence[Detections], folder: Path) -> None:
        """Write the file that the server of nuScenes' tracking benchmark takes.

        Args:
            references: Each frame's `NuScenes.reference(frame)`.
            tracked: Each frame's objects with `track_ids`, in metres in the lidar's frame.
            folder: Where `tracking_nusc.json` goes.
        """
        write_results(folder / "tracking_nusc.json", references, tracked, tracked=True)


def _of_class(samples: Sequence[np.ndarray], label: int) -> list[np.ndarray]:
    return [boxes.compress(boxes["label"] == label) for boxes in samples]


def _explain(detections: Detections, counted: np.ndarray) -> list[str]:
    notes, learned = [], [name.lower() for name in detections.classes]
    if others := [name for name in detections.classes if name.lower() not in CLASSES]:
        notes.append(f"nuScenes scores only its ten classes, so it passes over {', '.join(others)}.")
    if zero := [name for name, count in zip(CLASSES, counted, strict=True) if not count or name not in learned]:
        notes.append(
            f"nuScenes averages over all ten classes, and those that the model or the frames lack score 0: "
            f"{', '.join(zero)}."
        )
    if detections.velocity is None:
        notes.append("The model gives no velocity, so its boxes stand still, which costs NDS through AVE and AAE.")
    return notes
