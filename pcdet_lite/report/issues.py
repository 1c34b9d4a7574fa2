"""The labels to look at again: where the model disagrees with them, and what the audit found."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from pcdet_lite.data.datasets.base import Dataset
from pcdet_lite.io.files.atomic import atomic_write
from pcdet_lite.io.files.text import as_spreadsheet_text
from pcdet_lite.structures import Finding

COLUMNS = ("frame", "kind", "class", "x", "y", "z", "score")
MOST_PLACES = 2_000  # of one finding
FIRST_PLACES = 5  # of each serious finding, that come before the model's issues


@dataclass
class Issue:
    frame: str
    kind: str
    detail: str
    file: Path | None
    class_name: str | None = None
    box: np.ndarray | None = None  # [7] in the file's coordinates; None if it concerns the whole frame
    score: float | None = None  # of the detection that raised it
    view: int | None = None  # its index among the page's views


def ranked_issues(of_model: Sequence[Issue], findings: Iterable[Finding], dataset: Dataset) -> list[Issue]:
    """The first places of each serious finding, then the model's issues, then all other places, the worst first."""
    boxes_of, first, rest = cache(dataset.boxes), list[Issue](), list[Issue]()
    for finding in findings:
        for number, place in enumerate(finding.places[:MOST_PLACES]):
            boxes = None if place.box is None else boxes_of(place.frame)
            box = None if boxes is None or place.box is None else boxes.geometry[place.box - 1]
            detail = place.detail or finding.message
            issue = Issue(place.frame, finding.kind, detail, place.file, place.class_name, box)
            (first if finding.severity == "serious" and number < FIRST_PLACES else rest).append(issue)
    return [*first, *of_model, *rest]


def write_issues(path: Path, issues: Iterable[Issue]) -> None:
    with atomic_write(path) as temporary, temporary.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for issue in issues:
            centre = [None] * 3 if issue.box is None else issue.box[:3].round(4).tolist()
            texts = map(as_spreadsheet_text, (issue.frame, issue.kind, issue.class_name or ""))
            writer.writerow([*texts, *centre, None if issue.score is None else round(issue.score, 4)])
