"""From a dataset's class names to the classes being learned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pcdet_lite.structures import UNLABELLED, Boxes, Scene


def counted(counts: Mapping[str, int]) -> str:
    """`306 Car, 12 of class 7`, without the classes that have none."""
    named = ((count, f"of class {name}" if name[:1].isdigit() else name) for name, count in counts.items() if count)
    return ", ".join(f"{count:,} {name}" for count, name in named)


@dataclass(frozen=True)
class ClassSelection:
    classes: Sequence[str]
    class_map: Mapping[str, str]
    ignore: Sequence[str]

    def rename(self, name: str) -> str:
        return self.class_map.get(name, name)

    def is_ignored(self, name: str) -> bool:
        """Listing a class, or mapping a name onto one, outweighs `ignore`, which a dataset's preset may have set."""
        return self.rename(name) not in self.classes and (name in self.ignore or self.rename(name) in self.ignore)

    def labels(self, names: Sequence[str]) -> np.ndarray:
        """The index in `classes` of each of the dataset's names, or UNLABELLED."""
        label_of = {name: label for label, name in enumerate(self.classes)}
        return np.array([label_of.get(self.rename(name), UNLABELLED) for name in names], np.int64)

    def select_boxes(self, boxes: Boxes) -> Boxes:
        """Rename the boxes, flag those of ignored classes, and drop those of unlisted ones."""
        names = boxes.names.tolist()
        ignored = np.array([self.is_ignored(name) for name in names], bool)
        renamed = replace(
            boxes, names=np.array([self.rename(name) for name in names], str), ignore=boxes.ignore | ignored
        )
        return renamed[ignored | (self.labels(names) != UNLABELLED)]

    def select(self, scene: Scene, point_classes: Sequence[str]) -> Scene:
        boxes, point_labels = scene.boxes, scene.point_labels
        if boxes is not None:
            boxes = self.select_boxes(boxes)
        if point_labels is not None:
            # UNLABELLED is -1, so it picks the appended entry.
            point_labels = np.append(self.labels(point_classes), UNLABELLED).astype(np.int16)[point_labels]
        return replace(scene, boxes=boxes, point_labels=point_labels)
