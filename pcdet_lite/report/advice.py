"""The findings at the top of a report: the costliest errors in plain sentences, each with what to try."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pcdet_lite.metrics.box_errors import DUPLICATE, FALSE, KINDS, BoxErrors
from pcdet_lite.metrics.box_matches import NONE
from pcdet_lite.report.outcomes import Outcomes
from pcdet_lite.structures import Finding
from pcdet_lite.structures.geometry import wrap_angle

LEAST_COST = 1.0  # AP
FEW_POINTS = 10
FEW_OBJECTS = 20  # of a class, below which one object moves its AP by 5
MORE_DATA = "Label more frames that hold them, or train longer (trainer.max_epochs)."
CONFUSION_STEP = "See that the two are labelled consistently, or merge them with data.class_map."
PLACEMENT_STEPS = {
    "centre": "Try smaller voxels (model.voxel_size) or a larger preset, and see that the labels fit their points.",
    "height": "See from the side that the labels stand on the ground, and train longer (trainer.max_epochs).",
    "size": "See that the labels cover whole objects, hidden parts too. A class of very mixed sizes is better split.",
    "heading": "See that the labels' lengths lie along their objects, and raise data.augment.object_rotation.",
}


class Advice(NamedTuple):
    finding: str
    step: str


def audit_advice(findings: Iterable[Finding], severities: Sequence[str] = ("serious",)) -> list[Advice]:
    return [Advice(finding.message, finding.advice) for finding in findings if finding.severity in severities]


def box_advice(outcomes: Outcomes) -> Iterator[Advice]:
    """By the 3D AP that each kind of error costs."""
    matches = outcomes.matches
    if not matches.counted.any():
        return
    if not len(matches.scores):
        step = "Train longer. overfit_frames=4 shows within minutes whether the model can learn these labels."
        yield Advice(f"The model finds nothing, and there are {matches.counted.sum():,} objects to find.", step)
        return
    errors = BoxErrors.of(matches, in_3d=True)
    for kind, cost in sorted(errors.costs().items(), key=lambda item: -item[1]):
        if cost >= LEAST_COST and (advice := _explain(kind, outcomes, errors)):
            yield Advice(f"{advice.finding} Such errors cost {cost:.1f} points of 3D mAP.", advice.step)
    hits = outcomes.kept & (matches.matched != NONE)
    turned = abs(wrap_angle(matches.boxes[hits, 6] - matches.gt_boxes[matches.matched[hits], 6])) > np.pi / 2
    if turned.sum() > 0.2 * len(turned):
        step = "AP does not count this. If the direction matters to you, see that all labels point to the front."
        yield Advice(f"{turned.mean():.0%} of the found boxes face backwards.", step)


def _explain(kind: str, outcomes: Outcomes, errors: BoxErrors) -> Advice | None:
    if kind == "missed":
        return _missed(outcomes)
    if kind == "false":
        count = (outcomes.kept & (errors.kinds == FALSE)).sum()
        step = (
            "Go through the labels to look at again. If they are no objects, label more frames that hold such things."
        )
        return Advice(f"{count:,} confident detection(s) lie where there is no label.", step) if count else None
    if kind == "duplicate":
        count = (errors.kinds == DUPLICATE).sum()
        step = "Suppress more strictly: see `suppression` in the model's preset."
        return Advice(f"{count:,} detection(s) lie on an object that is found already.", step)
    matches, rows = outcomes.matches, errors.best_on_free_objects(KINDS.index(kind))
    pairs = Counter(zip(matches.gt_labels[errors.targets[rows]].tolist(), matches.labels[rows].tolist(), strict=True))
    if not pairs:
        return None
    (((true, seen), count),) = pairs.most_common(1)
    objects = (
        f"{count:,} of the {(matches.counted & (matches.gt_labels == true)).sum():,} {outcomes.classes[true]} objects"
    )
    if kind in PLACEMENT_STEPS:
        return Advice(f"{objects} get a box with the wrong {kind}.", PLACEMENT_STEPS[kind])
    return Advice(f"{objects} are taken for {outcomes.classes[seen]}.", CONFUSION_STEP)


def _missed(outcomes: Outcomes) -> Advice | None:
    """What sets the missed objects of the worst class apart from its found ones."""
    labels, counted = outcomes.matches.gt_labels, outcomes.matches.counted
    totals, misses = (np.bincount(labels[rows], minlength=len(outcomes.classes)) for rows in (counted, outcomes.missed))
    label = int((misses / (totals + FEW_OBJECTS)).argmax())
    name, missed, found = (
        outcomes.classes[label],
        outcomes.missed & (labels == label),
        outcomes.found & (labels == label),
    )
    if not missed.any():
        return None
    if found.any():
        far = float(f"{np.percentile(outcomes.distances[found], 80):.2g}")
        causes = {
            f"have fewer than {FEW_POINTS} points": (
                outcomes.point_counts < FEW_POINTS,
                "So few points show little. Use denser scans or several sweeps, or keep data.point_range to what the "
                "sensor sees well.",
            ),
            f"lie further away than {far:g}": (
                outcomes.distances > far,
                "Label more distant objects, or keep data.point_range to the distance that you need.",
            ),
        }
        for text, (has, step) in causes.items():
            if has[missed].mean() >= max(0.4, 2 * has[found].mean()):
                return Advice(f"{has[missed].mean():.0%} of the {missed.sum():,} missed {name} objects {text}.", step)
    return Advice(f"{missed.sum():,} of the {totals[label]:,} {name} objects are missed.", MORE_DATA)


def point_advice(confusion: np.ndarray, classes: Sequence[str]) -> Iterator[Advice]:
    """The commonest mistake about each class, by its share of that class. Tiny classes count less."""
    totals, wrong = confusion.sum(axis=1), confusion[:, :-1] * (1 - np.eye(len(classes), dtype=int))
    for label in np.argsort(-wrong.max(axis=1) / (totals + 0.001 * totals.sum() + 1)):
        if wrong[label].max() > 0.05 * totals[label]:
            name, other, share = classes[label], classes[wrong[label].argmax()], totals[label] / totals.sum()
            step = CONFUSION_STEP
            if share < 0.02:
                step = f"They are only {share:.2%} of the points. Label more of them, or try data.sampler=balanced."
            yield Advice(
                f"{wrong[label].max() / totals[label]:.0%} of the points of {name} are taken for {other}.", step
            )
