"""Find classes that are misspelt, too rare to learn, or missing from a split."""

import itertools
import re
from collections.abc import Iterator

import numpy as np

from pcdet_lite.data.audit.evidence import Evidence
from pcdet_lite.data.classes import counted
from pcdet_lite.structures import Finding, Place

TYPO_SHARE, SHORTEST_NAME = 0.1, 5  # a typo is this rare beside its word; shorter words differ by a letter anyway
MOST_NAMES = 200  # that are compared in pairs
FEW_BOXES, MANY_BOXES = 5, 100  # in a class, and in all


class ClassUse:
    """How often, and where, the labels use each of the dataset's names."""

    def __init__(self, evidence: Evidence, of_boxes: bool) -> None:
        self.evidence, self.of_boxes = evidence, of_boxes
        if of_boxes:
            names, index = np.unique(evidence.names, return_inverse=True)
            trains = evidence.is_train[evidence.box_frames]
            counts = [np.bincount(index[mask], minlength=len(names)) for mask in (trains, ~trains)]
        else:
            names, by_frame = np.array(evidence.data.dataset.point_classes), evidence.of_frames("label_counts")
            counts = [by_frame[mask].sum(axis=0) for mask in (evidence.is_train, ~evidence.is_train)]
        self.train, val = (dict(zip(names.tolist(), part.tolist(), strict=True)) for part in counts)
        self.total = {name: count + val[name] for name, count in self.train.items() if count + val[name]}

    def places(self, names: list[str]) -> tuple[Place, ...]:
        if self.of_boxes:
            return self.evidence.boxes_at(np.flatnonzero(np.isin(self.evidence.names, names)))
        columns = np.isin(self.evidence.data.dataset.point_classes, names)
        return self.evidence.labels_at(np.flatnonzero(self.evidence.of_frames("label_counts")[:, columns].any(axis=1)))


def spellings(use: ClassUse) -> Iterator[Finding]:
    """Names that differ in case or spacing, and rare names one slip away from a common one."""
    selection, groups = use.evidence.data.selection, dict[str, list[str]]()
    for name in sorted(use.total, key=lambda name: (-use.total[name], name)):
        groups.setdefault(re.sub(r"[\s_-]", "", name.casefold()), []).append(name)
    for common, rare in itertools.combinations(list(groups)[:MOST_NAMES], 2):
        if common in groups and rare in groups:
            is_rare = use.total[groups[rare][0]] <= max(TYPO_SHARE * use.total[groups[common][0]], 1)
            if (rare.removesuffix("s") == common.removesuffix("s")) or (is_rare and _is_typo(rare, common)):
                groups[common] += groups.pop(rare)
    merged = dict(selection.class_map)
    for group in groups.values():
        learned = [selection.rename(name) for name in group if selection.rename(name) in selection.classes]
        others = [name for name in group if learned and selection.rename(name) != learned[0]]
        if others := [name for name in others if not selection.is_ignored(name)]:
            # A later override replaces an earlier one, so each advice includes those before it.
            merged |= dict.fromkeys(others, learned[0])
            mapping = ",".join(f"{name}:{target}" for name, target in merged.items())
            yield Finding(
                "class_spellings",
                "serious",
                f"The labels hold {' beside '.join(group)}, which count as different classes.",
                f'To merge them, add "data.class_map={{{mapping}}}".',
                use.places(others),
            )


def _is_typo(rare: str, common: str) -> bool:
    """Whether one letter is added, dropped, changed or swapped. A digit or a last letter may name a subtype."""
    if re.sub(r"\D", "", rare) != re.sub(r"\D", "", common):
        return False
    at = next((i for i, (a, b) in enumerate(zip(rare, common, strict=False)) if a != b), min(len(rare), len(common)))
    ours, theirs = rare[at:], common[at:]
    if ours[1::-1] + ours[2:] == theirs or (at and ours[1:] == theirs and ours[0] == rare[at - 1]):
        return True
    changed = ours[1:] == theirs[1:] and len(ours) > 1 and at > 0
    return len(common) >= SHORTEST_NAME and (changed or ours[1:] == theirs or ours == theirs[1:])


def class_zero(use: ClassUse) -> Iterator[Finding]:
    data = use.evidence.data
    if "0" in data.spec.classes and data.settings.classes == "auto":
        advice = "If it marks unlabelled points, add data.ignore=[0]."
        yield Finding("class_zero", "serious", "Class 0 is learned like any other.", advice)


def rare_classes(use: ClassUse) -> Iterator[Finding]:
    counts = {
        name: int(use.evidence.is_train[use.evidence.box_frames[rows]].sum())
        for name, rows in use.evidence.classes.items()
    }
    if sum(counts.values()) >= MANY_BOXES and (rare := {name: n for name, n in counts.items() if 0 < n < FEW_BOXES}):
        yield Finding(
            "rare_classes",
            "note",
            f"There is little to learn from: {counted(rare)}.",
            "Label more, merge them into another class with data.class_map, or list them in data.ignore.",
            use.evidence.boxes_at(np.concatenate([use.evidence.classes[name] for name in rare])),
        )


def validation_classes(use: ClassUse) -> Iterator[Finding]:
    data, val = use.evidence.data, use.evidence.data.summary_of("val")
    names = val.box_names.tolist()
    if not use.of_boxes:
        names = np.array(data.dataset.point_classes)[val.label_counts.any(axis=0)].tolist()
    labels = data.selection.labels(names)
    if not (labels >= 0).any():
        message = "The validation frames hold no label of data.classes, so they give no score."
        yield Finding("no_score", "serious", message, "Set data.splits.val.")
    unseen = [n for n, label in zip(names, labels, strict=True) if label < 0 and not data.selection.is_ignored(n)]
    if unseen and data.settings.classes == "auto":
        yield Finding(
            "validation_only_class",
            "serious",
            f"Only the validation frames hold {', '.join(unseen)}, which will be neither learned nor scored.",
            "Move some of those frames to data.splits.train, or list the class in data.ignore.",
            use.places(unseen),
        )
