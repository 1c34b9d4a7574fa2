"""The training and validation splits as one table, whose rows can be traced to their files."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from pcdet_lite.data.modules.base import DataModule
from pcdet_lite.processing.recentre import drop_missed
from pcdet_lite.structures import Place
from pcdet_lite.structures.findings import Severity
from pcdet_lite.structures.integers import ceil_div

SERIOUS_SHARE = 0.1  # of the boxes or frames: a fault this common spoils the training
GROUND_FILL = 0.15  # points that reach no higher in a box are the ground

Detail = Callable[[int], str]


@dataclass
class Evidence:
    """F frames and their M boxes. A frame that both trains and validates is listed once, as training."""

    data: DataModule
    _label_files: dict[int, Path | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        train, val = self.data.frames("train"), self.data.frames("val")
        self._summaries = self.data.summary, self.data.summary_of("val")
        trained = set(train)
        self._own = np.array([True] * len(train) + [frame not in trained for frame in val])
        self.frames: list[str] = [*train, *(frame for frame in val if frame not in trained)]
        self.is_train = np.arange(len(self.frames)) < len(train)

        rows = np.concatenate([self._summaries[0].box_frames, self._summaries[1].box_frames + len(train)])
        self._own_boxes = self._own[rows]
        self.box_frames = (np.cumsum(self._own) - 1)[rows[self._own_boxes]]
        self.geometry = self.of_boxes("box_geometry")
        self.names = np.concatenate([part.box_names[part.box_name_index] for part in self._summaries])[self._own_boxes]

    def of_frames(self, name: str) -> np.ndarray:
        """[F, ...] a field of SplitSummary."""
        return np.concatenate([getattr(part, name) for part in self._summaries])[self._own]

    def of_boxes(self, name: str) -> np.ndarray:
        """[M, ...] a field of SplitSummary."""
        return np.concatenate([getattr(part, name) for part in self._summaries])[self._own_boxes]

    def feature_levels(self, name: str) -> np.ndarray:
        """[F] the magnitude that most of a feature's values stay below, or 0 in a split that lacks it."""
        columns = (
            dict(zip(part.feature_names.tolist(), part.feature_levels.T, strict=True)) for part in self._summaries
        )
        parts = zip(columns, self._summaries, strict=True)
        return np.concatenate([levels.get(name, np.zeros(len(part.widths))) for levels, part in parts])[self._own]

    @cached_property
    def labels(self) -> np.ndarray:
        """[M] indices into data.classes. -1 for a box that is neither learned nor scored, and so not audited."""
        labels = np.concatenate(
            [self.data.selection.labels(part.box_names.tolist())[part.box_name_index] for part in self._summaries]
        )
        return np.where(self.of_boxes("box_ignore"), -1, labels[self._own_boxes])

    @cached_property
    def classes(self) -> dict[str, np.ndarray]:
        """The rows of each learned class that has boxes."""
        rows = {name: np.flatnonzero(self.labels == label) for label, name in enumerate(self.data.spec.classes)}
        return {name: members for name, members in rows.items() if len(members)}

    @cached_property
    def listed(self) -> np.ndarray:
        """The rows of all learned classes."""
        return np.flatnonzero(self.labels >= 0)

    @cached_property
    def vacant(self) -> np.ndarray:
        """[M] whether a box holds no point, or only the ground."""
        return self.of_boxes("box_fill") < GROUND_FILL

    def read_around(self, rows: np.ndarray, most_frames: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For some of the frames of these boxes: the boxes' rows, and the frame's [N, 3] real returns."""
        frames = np.unique(self.box_frames[rows])
        for frame in frames[:: ceil_div(len(frames), most_frames) or 1]:
            yield rows[self.box_frames[rows] == frame], drop_missed(self.data.dataset.read(self.frames[frame])).xyz

    def boxes_at(self, rows: np.ndarray, detail: Detail = lambda row: "") -> tuple[Place, ...]:
        frames = self.box_frames[rows]
        numbers = rows - np.searchsorted(self.box_frames, frames) + 1
        return tuple(
            Place(self.frames[frame], self._label_file(frame), number, str(self.names[row]), detail(row))
            for row, frame, number in zip(rows.tolist(), frames.tolist(), numbers.tolist(), strict=True)
        )

    def labels_at(self, frames: np.ndarray, detail: Detail = lambda frame: "") -> tuple[Place, ...]:
        return tuple(Place(self.frames[row], self._label_file(row), detail=detail(row)) for row in frames.tolist())

    def scans_at(self, frames: np.ndarray, detail: Detail = lambda frame: "") -> tuple[Place, ...]:
        scan_file = self.data.dataset.scan_file
        return tuple(Place(self.frames[i], scan_file(self.frames[i]), detail=detail(i)) for i in frames.tolist())

    def size_of(self, row: int) -> str:
        return sizes(self.geometry[row, 3:6])

    def centre_of(self, row: int) -> str:
        return f"at ({', '.join(f'{value:.10g}' for value in self.geometry[row, :3].round(2))})"

    def _label_file(self, frame: int) -> Path | None:
        if frame not in self._label_files:
            self._label_files[frame] = self.data.dataset.label_file(self.frames[frame])
        return self._label_files[frame]


def severity_of(faulty: int, total: int) -> Severity:
    """One faulty box or frame is a warning, and so are a few among many."""
    return "serious" if faulty > 1 and faulty >= SERIOUS_SHARE * total else "warning"


def spread_of(values: np.ndarray) -> np.ndarray:
    """The standard deviation along the first axis, estimated so that outliers do not move it."""
    return 1.4826 * np.median(np.abs(values - np.median(values, axis=0)), axis=0)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def sizes(values: np.ndarray) -> str:
    return " × ".join(map(number, values))


def count_of(count: int, one: str, many: str) -> str:
    """`1 box holds`, or `1,200 boxes hold`."""
    return f"{count:,} {one if count == 1 else many}"
