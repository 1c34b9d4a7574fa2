"""What every scorer returns, and what a public benchmark provides."""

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


@dataclass(frozen=True)
class Report:
    scores: dict[str, float] = field(default_factory=dict)  # flat keys; percent, or an error in its unit
    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # sentences that explain a surprising score
    curves: dict[str, np.ndarray] = field(default_factory=dict)  # class -> [K, 2] recall, precision
    confusion: np.ndarray | None = None  # [C, C + 1] points by true and predicted class; the last is no class

    def __or__(self, other: Report) -> Report:
        return Report(
            self.scores | other.scores,
            self.tables + other.tables,
            self.notes + other.notes,
            self.curves | other.curves,
            self.confusion if other.confusion is None else other.confusion,
        )


def lower_is_better(name: str) -> bool:
    return re.search(r"(^|/)(loss|error|m?A[TSOVA]E)(/|$)", name) is not None
