"""What a dataset must provide: it lists frames and reads them."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

from pcdet_lite.data.cache import fingerprint, full_repr
from pcdet_lite.io.labels.point_labels import NO_LABEL
from pcdet_lite.io.timeline import Moment, moments_of
from pcdet_lite.structures import Boxes, Scene


class Dataset(ABC):
    """The base of every dataset: it lists frames by id, and reads each as a `Scene`.

    A subclass defines `frames`, `read` and `files`. Its constructor's arguments are keys under `data`, and one named
    `cache_dir` receives the cache folder. examples/plugin/crates.py is a whole one.
    """

    point_classes: Sequence[str] = ()
    """The names that `Scene.point_labels` index."""

    point_class_ids: Sequence[int] = ()
    """How the label files number `point_classes`, if not from 0 up. Predictions are written in these ids."""

    unlabelled_id: int = NO_LABEL
    """The id written for a point that gets no class."""

    default_settings: ClassVar[Mapping[str, Any]] = {}
    """The DataModule's settings that suit this dataset, where the caller gives no others."""

    _arguments: str

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        dataset = super().__new__(cls)
        dataset._arguments = full_repr((args, sorted(kwargs.items())))
        return dataset

    @abstractmethod
    def frames(self) -> Sequence[str]:
        """Every frame id, in the order of recording where there is one."""

    @abstractmethod
    def read(self, frame: str) -> Scene:
        """The frame as its files hold it, with the files' own class names."""

    @abstractmethod
    def files(self, frames: Sequence[str]) -> Sequence[Path]:
        """The files that these frames are read from. What is cached about the frames expires when one changes."""

    def splits(self) -> Mapping[str, Sequence[str]]:
        """The dataset's own choice of `train`, `val` and `test` frames. Any may be missing."""
        return {}

    def sequence(self, frame: str) -> str | None:
        """The recording that a frame belongs to. `data.splits` can name it, and a hold-out never divides it."""
        return None

    def boxes(self, frame: str) -> Boxes | None:
        """`read(frame).boxes`. Override it where the labels can be read without the points."""
        return self.read(frame).boxes

    def rival_boxes(self, frame: str) -> Mapping[str, Boxes]:
        """The same boxes under each other convention that the files may follow, by the overrides that select it."""
        return {}

    def scan_file(self, frame: str) -> Path | None:
        """The file with a frame's points, which `check` names in its findings."""
        return next(iter(self.files([frame])), None)

    def label_file(self, frame: str) -> Path | None:
        """The file with a frame's labels, likewise."""
        return None

    def moments(self, frames: Sequence[str], rate: float | None) -> Sequence[Moment]:
        """Each frame's time in seconds and its pose, for tracking. `frames` is a whole sequence, and `rate` in Hz."""
        return moments_of([self.scan_file(frame) or Path(frame) for frame in frames], rate)

    def ground_plane(self, frame: str) -> Sequence[float] | None:
        """`a, b, c` of the road, `z = a·x + b·y + c`, where the dataset has it. Pasted objects stand on it."""
        return None

    def reference(self, frame: str) -> Any:
        """What the dataset's benchmark needs to score this frame and to write its submission."""
        return None

    def cache_key(self, frames: Sequence[str], *settings: object) -> str:
        """A key for what is derived from these frames. It covers their files, our arguments and the reader's code."""
        source = getattr(inspect.getmodule(type(self)), "__file__", "")
        files = [*self.files(frames), *([Path(source)] if source else [])]
        return fingerprint(files, type(self).__name__, self._arguments, [str(frame) for frame in frames], settings)
