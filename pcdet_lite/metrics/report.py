"""What every scorer returns."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | int | float]]
    key: str | None = None  # its name in logs, where the title holds a score and so changes


@dataclass(frozen=True)
class Report:
    """The result of scoring a split. `a | b` joins two reports.

    Args:
        scores: Flat keys such as `val/mAP`, as in `metrics.json`. Scores are in percent, and errors in their units.
        tables: What the commands print. Each has a `title`, `columns` and `rows`.
        notes: Sentences that explain a surprising score.
        curves: For each class of a detector, `[K, 2]` recall and precision, from 0 to 1.
        confusion: For a segmenter, `[C, C + 1]` points by true and predicted class. The last column is no class.
        thresholds: For each class of a detector that found an object, the score threshold with the best F1.
    """

    scores: dict[str, float] = field(default_factory=dict)
    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    curves: dict[str, np.ndarray] = field(default_factory=dict)
    confusion: np.ndarray | None = None
    thresholds: dict[str, float] = field(default_factory=dict)

    def __or__(self, other: Report) -> Report:
        return Report(
            self.scores | other.scores,
            self.tables + other.tables,
            self.notes + other.notes,
            self.curves | other.curves,
            self.confusion if other.confusion is None else other.confusion,
            self.thresholds | other.thresholds,
        )


def lower_is_better(name: str) -> bool:
    return re.search(r"(^|/)(loss|error|m?A[TSOVA]E|IDSW)(/|$)", name) is not None


def format_cell(value: str | int | float) -> str:
    if isinstance(value, float):
        return "-" if np.isnan(value) else f"{value:.2f}"
    return str(value)
