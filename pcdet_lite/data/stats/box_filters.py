"""Count the training objects that each filter keeps."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pcdet_lite.data.classes import ClassSelection, counted
from pcdet_lite.data.stats.summary import SplitSummary
from pcdet_lite.structures import DataSpec, UserError
from pcdet_lite.structures.geometry import in_range

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BoxFilters:
    """Masks over the summary's boxes. Each filter applies to what the one before it kept."""

    summary: SplitSummary
    selection: ClassSelection
    spec: DataSpec

    @cached_property
    def labels(self) -> np.ndarray:
        return self.selection.labels(self.summary.box_names.tolist())[self.summary.box_name_index]

    @cached_property
    def listed(self) -> np.ndarray:
        return (self.labels >= 0) & ~self.summary.box_ignore

    @cached_property
    def in_range(self) -> np.ndarray:
        centres, half_height = self.summary.box_centres(self.spec.recentre), self.summary.box_geometry[:, 5] / 2
        bottom, top = self.spec.point_range[2::3]
        reaches_in = (centres[:, 2] + half_height > bottom) & (centres[:, 2] - half_height < top)
        return self.listed & in_range(centres[:, :2], self.spec.point_range) & reaches_in

    @cached_property
    def learned(self) -> np.ndarray:
        return self.in_range & (self.summary.box_point_counts > 0)

    @cached_property
    def frame_counts(self) -> np.ndarray:
        """[frames, classes] the objects left to learn."""
        counts = np.zeros((len(self.summary.has_boxes), len(self.spec.classes)), np.int64)
        np.add.at(counts, (self.summary.box_frames[self.learned], self.labels[self.learned]), 1)
        return counts

    def box_sizes(self) -> dict[str, tuple[float, ...]]:
        """Each class's median l, w, h. A class with no object gets that of all objects."""
        sizes, labels = self.summary.box_geometry[self.learned, 3:6], self.labels[self.learned]
        return {
            name: tuple(np.median(sizes[labels == label] if label in labels else sizes, axis=0).round(3).tolist())
            for label, name in enumerate(self.spec.classes)
        }

    def explain(self) -> None:
        """Say what is left to learn and what was removed. Stop if nothing is left."""
        if not self.learned.any():
            raise UserError(f"No object to learn: {self._cause()}")
        counts = self.frame_counts.sum(axis=0)
        learned = counted(dict(zip(self.spec.classes, counts, strict=True)))
        ignored = np.array([self.selection.is_ignored(name) for name in self.summary.box_names.tolist()])
        ignored = ignored[self.summary.box_name_index] | self.summary.box_ignore
        removed = {
            f"of unlisted classes ({self._names(~self.listed & ~ignored)})": ~self.listed & ~ignored,
            f"ignored ({self._names(ignored)})": ignored,
            "outside data.point_range": self.listed & ~self.in_range,
            "with no point": self.in_range & ~self.learned,
        }
        left_out = ", ".join(f"{mask.sum():,} {reason}" for reason, mask in removed.items() if mask.any())
        log.info(f"Objects to learn: {learned}." + (f" Left out: {left_out}." if left_out else ""))
        if absent := [name for name, count in zip(self.spec.classes, counts, strict=True) if not count]:
            log.warning(f"No training object is left of {', '.join(absent)}. Sampling and pasting pass over it.")

    def _names(self, boxes: np.ndarray) -> str:
        return ", ".join(self.summary.box_names[np.unique(self.summary.box_name_index[boxes])])

    def _cause(self) -> str:
        total, frames = len(self.labels), len(self.summary.has_boxes)
        if not self.summary.has_boxes.any() and self.summary.has_point_labels.any():
            return (
                f"this model finds boxes, but the {frames} training frames have point labels only.\n"
                "Choose a segmenter, such as model=kpconv_small."
            )
        if not total:
            state = "hold no box" if self.summary.has_boxes.any() else "have no box labels"
            return f"the {frames} training frames {state}.\nCheck data.root and data.splits.train."
        if not self.listed.any():
            return (
                f"data.classes is [{', '.join(self.spec.classes)}], but the {total:,} labels hold only "
                f"{self._names(~self.listed)}.\nSet data.classes to some of those, or rename them with data.class_map."
            )
        if not self.in_range.any():
            centres = self.summary.box_centres(self.spec.recentre)[self.listed]
            span = np.concatenate([centres.min(axis=0), centres.max(axis=0)]).round(1).tolist()
            return (
                f"all {len(centres):,} objects of data.classes lie outside data.point_range "
                f"{list(self.spec.point_range)}. Their centres span {span}.\nWiden data.point_range, or set it to auto."
            )
        return (
            f"none of the {self.in_range.sum():,} boxes in range holds a point.\n"
            "Check that the labels and the scans share one frame and one unit."
        )
