"""The DataModule for detectors: whole frames or chips, with boxes and pasting."""

import logging
import math
from dataclasses import replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from pcdet_lite.data.augment.gt_database import GTDatabase
from pcdet_lite.data.augment.gt_sampler import GTSampler
from pcdet_lite.data.classes import ClassSelection
from pcdet_lite.data.modules.base import BatchBuilder, DataModule
from pcdet_lite.data.modules.examples import ChipBatchBuilder, FrameBatchBuilder
from pcdet_lite.data.sampling.chip_sampler import ChipSampler, FrameLayout
from pcdet_lite.data.sampling.chips import Chips, chip_side, choose_chips, frame_layouts
from pcdet_lite.data.sampling.frames import BalancedSampler, Sampler, UniformSampler
from pcdet_lite.data.sampling.windows import WindowIndex
from pcdet_lite.data.stats.auto import derive_spec
from pcdet_lite.data.stats.box_filters import BoxFilters
from pcdet_lite.data.stats.conventions import ConventionEvidence
from pcdet_lite.data.stats.sample import measure_clouds
from pcdet_lite.structures import Choice, DataSpec, DataStats, InputSpec

log = logging.getLogger(__name__)

QUOTA_FACTOR, MIN_QUOTA, MAX_QUOTA = 5, 5, 20
COLUMNS_PER_CHIP = 4


class DetectionDataModule(DataModule):
    """Loads a dataset for training and validating a detector. Frames with no label file are not trained on.

    Args:
        dataset: The frames, such as `Folder("my_data")`.
        transforms: Your own augmentations, each called as `transform(scene, rng)` after the built-in ones.
        seed: Decides the sampling and the augmentation.
        spec: A checkpoint's classes, range and features. With it, nothing is derived from the data again.
        **settings: The keys under `data`, which `DataSettings` describes.

    Example:
        >>> data = DetectionDataModule(Folder("scans"), classes=["Car"], batch_size=2)
    """

    task = "detection"

    @cached_property
    def box_filters(self) -> BoxFilters:
        box_filters = BoxFilters(self.summary, self.selection, self.spec)
        box_filters.explain()
        return box_filters

    @cached_property
    def labelled_frames(self) -> np.ndarray:
        """The ids that a draw's `frame` indexes."""
        return np.array(self.frames("train"))[self._labelled]

    @cached_property
    def chips(self) -> Chips | None:
        if self.spec.chip_range is None:
            return None
        frames, side = self.labelled_frames.tolist(), chip_side(self.spec) / COLUMNS_PER_CHIP
        index = WindowIndex.of(self.dataset, frames, self.spec, side, self.settings.cache_dir, self.num_workers)
        return Chips(index, self.spec)

    @cached_property
    def layouts(self) -> list[FrameLayout]:
        return frame_layouts(self.box_filters, self._labelled)

    @cached_property
    def mined(self) -> list[tuple[int, float, float]]:
        """The frame, x and y of the model's false positives. The sampler shares this list."""
        return []

    @cached_property
    def convention_evidence(self) -> ConventionEvidence | None:
        frames = np.array(self.frames("train"))[np.unique(self.summary.box_frames)].tolist()
        return ConventionEvidence.of(self.dataset, frames, self.settings.cache_dir, self.num_workers)

    @cached_property
    def stats(self) -> DataStats:
        points_per_frame = self._points_per_frame()
        box_filters = self.box_filters
        counts = dict(zip(self.spec.classes, box_filters.frame_counts.sum(axis=0).tolist(), strict=True))
        frames, total = len(self._labelled), sum(counts.values())
        stats = DataStats(frames, points_per_frame, counts, box_filters.box_sizes(), total / frames, self._measure)
        if self.chips is not None:
            clouds = [xyz for xyz in self.chips.sample(self.layouts) if len(xyz)] or [np.zeros((1, 3), np.float32)]
            measure = partial(measure_clouds, clouds, self.spec)
            points = float(np.median(list(map(len, clouds))))
            objects = stats.objects_per_view * min(points / points_per_frame, 1)
            stats = replace(stats, points_per_frame=points, objects_per_view=objects, measure=measure)
        if self.settings.paste.quota == "auto":
            quotas = {
                name: min(max(math.ceil(QUOTA_FACTOR * count / stats.frames), MIN_QUOTA), MAX_QUOTA)
                for name, count in counts.items()
            }
            reason = f"{QUOTA_FACTOR} times a frame's usual count, from {MIN_QUOTA} to {MAX_QUOTA}"
            self.choices["paste.quota"] = Choice(quotas, reason)
        return stats

    def with_splits(self, splits: dict[str, list[str]]) -> Self:
        other = super().with_splits(splits)
        other.chips = None  # which would copy all the points into the cache
        return other

    def sampler(self, input_spec: InputSpec) -> Sampler:
        if self.chips is not None:
            settings = self.settings
            negatives = None if settings.negative_chips == "auto" else settings.negative_chips
            balanced = settings.sampler == "balanced"
            return ChipSampler(
                self.layouts, self.chips.side, negatives, balanced, settings.epoch_size, self.seed, self.mined
            )
        if self.settings.sampler == "uniform":
            return UniformSampler(self.stats.frames, self.settings.epoch_size or self.stats.frames, self.seed)
        holds = self.box_filters.frame_counts[self._labelled] > 0
        return BalancedSampler(holds, self.settings.epoch_size or int(holds.sum()), self.seed)

    def examples(self, input_spec: InputSpec) -> BatchBuilder:
        frames = self.labelled_frames
        shared = (self.dataset, frames, self.selection, self.spec, input_spec, self.augmentation, self.transforms)
        if self.chips is None:
            return FrameBatchBuilder(*shared, self._gt_sampler)
        return ChipBatchBuilder(*shared, self._gt_sampler, self.chips)

    @cached_property
    def _labelled(self) -> np.ndarray:
        return self._with_labels(self.summary.has_boxes)

    @cached_property
    def _gt_sampler(self) -> GTSampler | None:
        classes, quota = list(self.stats.class_counts), self.settings.paste.quota
        if quota == "auto":
            quotas = self.choices["paste.quota"].value
        else:
            quotas = quota if isinstance(quota, dict) else dict.fromkeys(classes, quota)
        if unknown := set(quotas) - {*classes, *self.summary.box_names.tolist()}:
            log.warning(f"data.paste.quota names {', '.join(sorted(unknown))}, which no training label holds.")
        if not any(quotas.get(name) for name in classes):
            return None
        frames, cache_dir = self.frames("train"), self.settings.cache_dir
        database = GTDatabase.of(self.dataset, frames, self.spec, cache_dir, self.num_workers)
        return GTSampler(database, self.selection, quotas, self.spec, self.settings.paste)

    def _derive_spec(self) -> DataSpec:
        summary, settings = self.summary, self.settings
        names = summary.box_names.tolist()
        counts = dict(zip(names, np.bincount(summary.box_name_index, minlength=len(names)).tolist(), strict=True))
        if settings.classes == "auto":
            listed = np.array([name not in settings.ignore for name in names], bool)
        else:
            listed = ClassSelection(settings.classes, settings.class_map or {}, ()).labels(names) >= 0
        spec, choices = derive_spec(settings, summary, counts, listed[summary.box_name_index])
        selection = ClassSelection(spec.classes, settings.class_map or {}, settings.ignore)
        spec, chip_choices = choose_chips(settings, BoxFilters(summary, selection, spec))
        self.choices |= choices | chip_choices
        return spec
