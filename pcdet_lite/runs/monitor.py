"""The score that picks `best.ckpt`, stops a run early and ranks a sweep."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass

from pcdet_lite.structures import UserError


def lower_is_better(name: str) -> bool:
    return re.search(r"(^|/)(loss|error|m?A[TSOVA]E)(/|$)", name) is not None


@dataclass
class Monitor:
    name: str
    patience: int | None = None  # validations without a gain, after which the run stops
    best: float | None = None
    stale: int = 0  # validations since the last gain

    @property
    def exhausted(self) -> bool:
        return self.patience is not None and self.stale >= self.patience

    def update(self, scores: Mapping[str, float]) -> bool:
        """Whether these scores are the best so far. Of equal ones the later is, since it has trained longer."""
        if self.name not in scores:
            close = difflib.get_close_matches(self.name, scores, n=3, cutoff=0)
            raise UserError(
                f"monitor is {self.name}, which is not among the scores. The closest: {', '.join(close)}.\n"
                "Nothing is lost: give one of them, with this run_dir and resume=auto."
            )
        score = scores[self.name]
        gain = 1.0 if self.best is None else (score - self.best) * (-1 if lower_is_better(self.name) else 1)
        self.stale = 0 if gain > 0 else self.stale + 1
        if gain >= 0:
            self.best = score
        return gain >= 0
