"""The point labels of a user's folder: in files of their own, or in a column of the scans."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pcdet_lite import io
from pcdet_lite.data.cache import cached_arrays, fingerprint
from pcdet_lite.data.loading import parallel_map
from pcdet_lite.io.labels.point_labels import NO_LABEL, class_ids, class_names, read_point_labels
from pcdet_lite.io.layout import Layout
from pcdet_lite.io.points.cloud import plain_name
from pcdet_lite.structures import UNLABELLED, UserError

log = logging.getLogger(__name__)

# Every LAS file has a classification, so it comes last.
LABEL_COLUMNS = ("label", "labels", "class", "semantic", "semantic_label", "sem_class", "category", "classification")
MAX_CLASSES = 1000


class PointLabelSource:
    """A class is named by its id, unless labelCloud has named it. The ids are found in one cached pass."""

    def __init__(
        self, layout: Layout, columns: Sequence[str] | None, column: str | None, cache_dir: str | None
    ) -> None:
        self.layout, self.columns = layout, columns
        self.column = self._usual_column() if column == "auto" else column and plain_name(column)
        files = layout.scans if self.column else layout.point_labels
        key = fingerprint([*files.values(), Path(__file__)], columns, self.column)
        self.ids: list[int] = cached_arrays(cache_dir, "ids", key, self._find_ids)["ids"].tolist() if files else []
        if column == "auto" and len(self.ids) < 2:  # a column that was never filled in
            self.column, self.ids = None, []
        elif column == "auto":
            log.info(f"Point labels come from the column {self.column}. Set data.label_column to choose another.")
        named = class_names(next(iter(files.values()))) if files and files is layout.point_labels else {}
        self.names = [named.get(number, str(number)) for number in self.ids]

    def has_labels(self, frame: str) -> bool:
        return bool(self.column) or frame in self.layout.point_labels

    def read(self, frame: str, cloud: io.PointCloud) -> np.ndarray | None:
        """[N] indices into `names`, or UNLABELLED."""
        if not self.has_labels(frame):
            return None
        ids = self._file_ids(frame, cloud)
        return np.where(_is_class(ids), np.searchsorted(self.ids, ids), UNLABELLED).astype(np.int16)

    def _file_ids(self, frame: str, cloud: io.PointCloud | None = None) -> np.ndarray:
        if not self.column:
            path = self.layout.point_labels[frame]
            if cloud is None and path.suffix.lower() == ".bin":  # the scan's count tells its number type
                cloud = io.read_points(self.layout.scans[frame], columns=self.columns)
            return read_point_labels(path, None if cloud is None else len(cloud)).ids
        path = self.layout.scans[frame]
        features = (io.read_points(path, columns=self.columns) if cloud is None else cloud).features
        if self.column not in features:
            raise UserError(
                f"{path} has no column {self.column}: beside xyz it has [{', '.join(features)}].\n"
                "Set data.label_column to one of those, or name the file's columns with data.columns."
            )
        return class_ids(path, np.nan_to_num(features[self.column], nan=UNLABELLED))

    def _usual_column(self) -> str | None:
        features = io.read_points(next(iter(self.layout.scans.values())), columns=self.columns).features
        return next((name for name in LABEL_COLUMNS if name in features), None)

    def _find_ids(self) -> dict[str, np.ndarray]:
        frames, found = list(filter(self.has_labels, self.layout.scans)), np.zeros(0, np.int32)
        for frame, ids in zip(frames, parallel_map(self._file_ids, frames, 0, "Finding the classes"), strict=True):
            found = np.union1d(found, np.unique(ids[_is_class(ids)]))
            if len(found) > MAX_CLASSES:
                raise UserError(
                    f"Up to frame {frame} the point labels hold {len(found):,} different ids, and the limit is "
                    f"{MAX_CLASSES:,} classes.\nLabel each point with its class, not with its object."
                )
        return {"ids": found}


def _is_class(ids: np.ndarray) -> np.ndarray:
    return (ids >= 0) & (ids != NO_LABEL)
