"""What an audit of the data reports."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

Severity = Literal["serious", "warning", "note"]  # the worst first
LISTED_PLACES = 5


@dataclass(frozen=True)
class Place:
    """Where a finding applies: a frame, or one box of it.

    Args:
        frame: The frame's id.
        file: The file to open, labels or scan. None if the dataset has no files.
        box: The box's number among the frame's boxes, from 1, in the order in which they are read.
        class_name: The box's class, as the labels spell it.
        detail: What is particular to this place, such as the box's size.
    """

    frame: str
    file: Path | None = None
    box: int | None = None
    class_name: str | None = None
    detail: str = ""

    def __str__(self) -> str:
        where = f"frame {self.frame}" if self.file is None else str(self.file)
        if self.file is not None and self.frame.rpartition("/")[2] not in self.file.name:
            where += f", frame {self.frame}"
        if self.box is not None:
            where += f", box {self.box} ({self.class_name})"
        return f"{where}: {self.detail}" if self.detail else where


@dataclass(frozen=True)
class Finding:
    """One thing that looks wrong in a dataset. `str(finding)` is the text that `check` prints.

    Args:
        kind: A fixed name for the kind of fault, such as `duplicate_scans`.
        severity: `serious` spoils the training or its score, `warning` asks for a look at some files, and `note`
            needs no action.
        message: What was found, in whole sentences.
        advice: What to do about it.
        places: Every frame or box that has the fault, the clearest first. Empty if it lies in the settings.
    """

    kind: str
    severity: Severity
    message: str
    advice: str
    places: tuple[Place, ...] = ()

    def __str__(self) -> str:
        return self.text()

    def text(self, places: int | None = LISTED_PLACES) -> str:
        """The message, the advice, and a line for each of the first `places`. None lists them all."""
        listed = self.places[:places]
        more = [f"  and {len(self.places) - len(listed):,} more"] if len(self.places) > len(listed) else []
        return "\n".join([f"{self.message} {self.advice}", *(f"  {place}" for place in listed), *more])


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    """The worst first. Findings of one severity keep their order."""
    return sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))
