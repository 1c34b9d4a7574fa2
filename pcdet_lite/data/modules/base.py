"""What the DataModules of both tasks share: splits, measuring, the fixed stages, and the loaders."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
import torch
from lightning import LightningDataModule

from pcdet_lite.data.augment.transforms import Transform, augment
from pcdet_lite.data.classes import ClassSelection
from pcdet_lite.data.datasets.base import Dataset
from pcdet_lite.data.loading import Failure, Loader, spare_cores
from pcdet_lite.data.sampling.frames import Draw, RankBatches, Sampler, batched, rank_share
from pcdet_lite.data.settings import Augmentation, DataSettings, Pasting
from pcdet_lite.data.splits import resolve_splits, spread
from pcdet_lite.data.stats.auto_space import choose_flip, refuse_map_coordinates
from pcdet_lite.data.stats.sample import measure_sample
from pcdet_lite.data.stats.summary import SplitSummary, read_checked
from pcdet_lite.lightning_compat import loop_position
from pcdet_lite.processing.crop import crop
from pcdet_lite.processing.model_input import to_model_input
from pcdet_lite.processing.pack import pack
from pcdet_lite.structures import Batch, Choice, DataSpec, DataStats, InputSpec, Scene, Task, UserError
from pcdet_lite.structures.geometry import in_range
from pcdet_lite.structures.mappings import merged
from pcdet_lite.structures.specs import Measurement

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BatchBuilder(ABC):
    """Turns draws into a batch, in a loader worker. The order of the stages is fixed here."""

    dataset: Dataset
    frames: np.ndarray  # [F] str; an array, since workers would slowly copy a list of strings
    selection: ClassSelection
    spec: DataSpec
    input_spec: InputSpec
    augmentation: Augmentation
    transforms: Sequence[Transform]

    def __call__(self, draws: Sequence[Draw]) -> Batch:
        return pack([self.example(draw) for draw in draws], self.spec, self.input_spec)

    def example(self, draw: Draw) -> Scene:
        rng = np.random.default_rng(draw.seed)
        scene = self.compose(draw, rng)
        scene = self.augment(scene, draw, rng)
        for transform in self.transforms:
            scene = transform(scene, rng)
        return to_model_input(self.crop(scene), self.spec, self.input_spec, rng)

    def augment(self, scene: Scene, draw: Draw, rng: np.random.Generator) -> Scene:
        return augment(scene, self.augmentation, rng, self.spec.ground_height)

    def crop(self, scene: Scene) -> Scene:
        return crop(scene, self.input_spec.crop_range(self.spec.point_range))

    @abstractmethod
    def compose(self, draw: Draw, rng: np.random.Generator) -> Scene:
        """Read the draw's window, recentre it, and paste into it."""


class DataModule(LightningDataModule, ABC):
    """The base of the two DataModules: training batches fitted to the trainer's model, and whole scenes to score.

    Args:
        dataset: The frames, such as `Folder("my_data")`.
        transforms: Your own augmentations, each called as `transform(scene, rng)` after the built-in ones.
        seed: Decides the sampling and the augmentation.
        spec: A checkpoint's classes, range and features. With it, nothing is derived from the data again.
        **settings: The keys under `data`, which `DataSettings` describes.
    """

    task: ClassVar[Task]

    def __init__(
        self,
        dataset: Dataset,
        *,
        transforms: Sequence[Transform] = (),
        seed: int = 0,
        spec: DataSpec | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        self.dataset, self.transforms, self.seed = dataset, transforms, seed
        self.settings = DataSettings(**merged(dataset.default_settings, settings))
        self.choices: dict[str, Choice] = {}
        self.test_split = "test"  # what `Trainer.test` scores
        self.monitor_frames: int | None = None  # if set, `val_dataloader` holds only so many, spread over the split
        self._spec = spec

    @property
    def spec(self) -> DataSpec:
        """What a model must know about the data. The first use measures the training split."""
        if self._spec is None:
            if not self.summary.point_counts.any():
                raise UserError(
                    f"None of the {len(self.splits['train'])} training scans holds a point. Check data.root."
                )
            if self.settings.recentre is False:
                refuse_map_coordinates(self.summary)
            self._spec = self._derive_spec()
            self.choices |= {f"augment.{key}": choice for key, choice in self._flips().items()}
        return self._spec

    @property
    @abstractmethod
    def stats(self) -> DataStats:
        """Measurements of what is left to learn. If nothing is, a UserError says which filter removed it."""

    @cached_property
    def splits(self) -> dict[str, list[str]]:
        return resolve_splits(self.dataset, self.settings.splits)

    @cached_property
    def summary(self) -> SplitSummary:
        summary = self.summary_of("train")
        if (affected := np.flatnonzero(summary.missed_counts)).size:
            log.warning(
                f"Leaving out {summary.missed_counts.sum():,} missed returns (NaN, infinite, or at 0, 0, 0), in "
                f"{len(affected)} frames such as {self.splits['train'][affected[0]]}."
            )
        return summary

    @property
    def selection(self) -> ClassSelection:
        return ClassSelection(self.spec.classes, self.settings.class_map or {}, self.settings.ignore)

    @property
    def augmentation(self) -> Augmentation:
        """With no `auto` left, and with its lengths in the data's units."""
        flips = {key: choice.value for key, choice in self._flips().items()}
        return replace(self.settings.augment.scaled(self.spec.length_scale), **flips)

    @property
    def num_workers(self) -> int:
        if self.settings.num_workers == "auto":
            return spare_cores(self.trainer.num_devices if self.trainer else 1)
        return self.settings.num_workers

    def frames(self, split: str) -> list[str]:
        if not self.splits.get(split):
            raise UserError(f"The {split} split has no frames. Check data.root, or list some in data.splits.{split}.")
        return self.splits[split]

    def with_splits(self, splits: dict[str, list[str]]) -> Self:
        """The same dataset, settings and spec over other frames, to look into and not to train on."""
        other = type(self)(self.dataset, spec=self.spec)
        other.settings, other.splits = replace(self.settings, paste=Pasting(quota=0)), splits
        return other

    def summary_of(self, split: str) -> SplitSummary:
        pasting = split == "train" and self.task == "detection" and bool(self.settings.paste.quota)
        return SplitSummary.of(self.dataset, self.frames(split), self.settings.cache_dir, self.num_workers, pasting)

    def train_dataloader(self, input_spec: InputSpec | None = None) -> Loader:
        """Batches for the trainer's model or, outside a trainer, for `input_spec`."""
        trainer = self.trainer
        if input_spec is None:
            input_spec = InputSpec() if trainer is None else trainer.lightning_module.input_spec  # type: ignore[assignment]
        assert isinstance(input_spec, InputSpec)
        batches = RankBatches(self.sampler(input_spec), self.settings.batch_size, *self._rank(), self._progress)
        if trainer is not None:
            by_steps = trainer.max_steps * trainer.accumulate_grad_batches / len(batches)
            limits = [limit for limit in (trainer.max_epochs or -1, by_steps) if limit > 0]
            batches = replace(batches, epochs=min(limits, default=batches.epochs))
        on_gpu = trainer is not None and trainer.strategy.root_device.type == "cuda"
        return Loader(self.examples(input_spec), batches, self.num_workers, pin_memory=on_gpu, lasting=True)

    def val_dataloader(self) -> Loader:
        return self.scene_loader("val", self.monitor_frames)

    def test_dataloader(self) -> Loader:
        return self.scene_loader(self.test_split)

    def scene_loader(self, split: str, at_most: int | None = None) -> Loader:
        """Lists of whole scenes. The model fits them itself, as in `predict`, but workers run its `preparation`."""
        jobs = batched(self.own_frames(split, at_most), self.settings.batch_size)
        prepare = (
            getattr(self.trainer.lightning_module, "preparation", None) if self.trainer and self.num_workers else None
        )
        return Loader(partial(_read_scenes, self.dataset, self.selection, prepare), jobs, self.num_workers)

    def own_frames(self, split: str, at_most: int | None = None) -> list[str]:
        """The frames that this rank scores."""
        return rank_share(spread(self.frames(split), at_most), *self._rank())

    def on_before_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        if isinstance(batch, Failure):
            raise UserError(batch.message)
        return batch

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch.to(device, non_blocking=device.type == "cuda") if isinstance(batch, Batch) else batch

    @abstractmethod
    def sampler(self, input_spec: InputSpec) -> Sampler: ...

    @abstractmethod
    def examples(self, input_spec: InputSpec) -> BatchBuilder: ...

    @abstractmethod
    def _derive_spec(self) -> DataSpec: ...

    def _flips(self) -> dict[str, Choice]:
        flips = {
            axis: key for axis, key in enumerate(("flip_x", "flip_y")) if getattr(self.settings.augment, key) == "auto"
        }
        return {key: self._choose_flip(axis) for axis, key in flips.items()}

    def _choose_flip(self, axis: int) -> Choice:
        return choose_flip(self.spec.view, axis)

    def _points_per_frame(self) -> float:
        """The median count in range. A split with none there stops the run."""
        summary, points = self.summary, self.summary.points(self.spec.recentre)
        inside = in_range(points, self.spec.point_range)
        if not inside.any():
            extent = np.concatenate([points.min(axis=0), points.max(axis=0)]).round(1).tolist()
            raise UserError(
                f"No training point lies in data.point_range {list(self.spec.point_range)}: the data spans {extent}.\n"
                "Set data.point_range to cover it, or to auto."
            )
        sampled = np.bincount(summary.sample_frames, minlength=len(summary.point_counts))
        kept = np.bincount(summary.sample_frames[inside], minlength=len(sampled))
        return float(np.median((summary.point_counts * kept / sampled.clip(min=1))[kept > 0]))

    def _measure(self, measurement: Measurement) -> dict[str, np.ndarray]:
        inside = in_range(self.summary.points(self.spec.recentre), self.spec.point_range)
        frames = [self.frames("train")[frame] for frame in np.unique(self.summary.sample_frames[inside])]
        return measure_sample(self.dataset, frames, self.spec, self.settings.cache_dir, measurement)

    def _with_labels(self, labelled: np.ndarray) -> np.ndarray:
        """The indices of the training frames in this mask. The others are reported."""
        if (missing := np.flatnonzero(~labelled)).size and labelled.any():
            example = self.frames("train")[missing[0]]
            log.warning(f"Leaving out {len(missing)} training frames that have no labels, such as {example}.")
        return np.flatnonzero(labelled)

    def _rank(self) -> tuple[int, int]:
        return (0, 1) if self.trainer is None else (self.trainer.global_rank, self.trainer.world_size)

    def _progress(self) -> tuple[int, int]:
        return (0, 0) if self.trainer is None else loop_position(self.trainer)


def _read_scenes(
    dataset: Dataset, selection: ClassSelection, prepare: Callable[[Scene], Scene] | None, frames: Sequence[str]
) -> list[Scene]:
    scenes = [selection.select(read_checked(dataset, frame), dataset.point_classes) for frame in frames]
    return scenes if prepare is None else list(map(prepare, scenes))
