"""What a segmenter returns."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Segmentation:
    """A class for each point of one cloud, in the input's order.

    Args:
        labels: `[N]` int16 indices into `classes`. A missed return, with NaN or at 0, 0, 0, is `UNLABELLED`.
        classes: The names of the model's classes.
        class_ids: How the dataset's label files number those classes.
        unlabelled_id: The id that is written for a point with no class.
    """

    labels: np.ndarray
    classes: tuple[str, ...]
    class_ids: tuple[int, ...]
    unlabelled_id: int

    @property
    def ids(self) -> np.ndarray:
        """[N] uint32: the labels in the dataset's own ids."""
        return np.array([*self.class_ids, self.unlabelled_id]).astype(np.uint32)[self.labels]

    @property
    def names(self) -> list[str]:
        """The class name of each point, or an empty one."""
        return np.array([*self.classes, ""], object)[self.labels].tolist()

    def __len__(self) -> int:
        return len(self.labels)
