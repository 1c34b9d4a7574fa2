"""The DataModule for detectors: whole frames with boxes, and pasting."""

import logging
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pcdet_lite.data.census import Census
from pcdet_lite.data.classes import ClassSelection
from pcdet_lite.data.conventions import ConventionTest
from pcdet_lite.data.datamodule import DataModule, Examples
from pcdet_lite.data.derive import derive_spec
from pcdet_lite.data.objects import ObjectDatabase
from pcdet_lite.data.paste import Paster
from pcdet_lite.data.samplers import BalancedSampler, Draw, Sampler, UniformSampler
from pcdet_lite.data.survey import read_checked
from pcdet_lite.inputs.fit import select_features
from pcdet_lite.inputs.recentre import recentre
from pcdet_lite.structures import Choice, DataSpec, DataStats, InputSpec, Scene

log = logging.getLogger(__name__)

QUOTA_FACTOR, MIN_QUOTA, MAX_QUOTA = 5, 5, 20


@dataclass(frozen=True)
class DetectionExamples(Examples):
    paster: Paster | None

    def compose(self, draw: Draw, rng: np.random.Generator) -> Scene:
        frame = str(self.frames[draw.frame])
        scene = replace(read_checked(self.dataset, frame), point_labels=None)
        scene = select_features(self.selection.select(scene, ()), self.spec.features)
        scene = recentre(scene, self.spec.recentre)
        if self.paster is None or not len(scene):
            return scene
        return self.paster(scene, None if self.spec.recentre else self.dataset.ground_plane(frame), rng)


class DetectionDataModule(DataModule):
    """Frames with boxes. Frames without a label file are left out of training: they are not background."""

    @cached_property
    def census(self) -> Census:
        census = Census(self.survey, self.selection, self.spec)
        census.explain()
        return census

    @cached_property
    def convention_test(self) -> ConventionTest | None:
        frames = np.array(self.frames("train"))[np.unique(self.survey.box_frames)].tolist()
        return ConventionTest.of(self.dataset, frames, self.settings.cache_dir, self.num_workers)

    @cached_property
    def stats(self) -> DataStats:
        points_per_frame = self._points_per_frame()
        census = self.census
        counts = dict(zip(self.spec.classes, census.frame_counts.sum(axis=0).tolist(), strict=True))
        stats = DataStats(len(self._labelled), points_per_frame, counts, census.box_sizes(), self._measure)
        if self.settings.paste.quota == "auto":
            quotas = {
                name: min(max(math.ceil(QUOTA_FACTOR * count / stats.frames), MIN_QUOTA), MAX_QUOTA)
                for name, count in counts.items()
            }
            reason = f"{QUOTA_FACTOR} times a frame's usual count, from {MIN_QUOTA} to {MAX_QUOTA}"
            self.choices["paste.quota"] = Choice(quotas, reason)
        return stats

    def sampler(self, wanted: InputSpec) -> Sampler:
        if self.settings.sampler == "uniform":
            return UniformSampler(self.stats.frames, self.settings.epoch_size or self.stats.frames, self.seed)
        holds = self.census.frame_counts[self._labelled] > 0
        return BalancedSampler(holds, self.settings.epoch_size or int(holds.sum()), self.seed)

    def examples(self, wanted: InputSpec) -> Examples:
        frames = np.array(self.frames("train"))[self._labelled]
        return DetectionExamples(
            self.dataset,
            frames,
            self.selection,
            self.spec,
            wanted,
            self.augmentation,
            self.transforms,
            self._paster,
        )

    @cached_property
    def _labelled(self) -> np.ndarray:
        return self._with_labels(self.survey.has_boxes)

    @cached_property
    def _paster(self) -> Paster | None:
        classes, quota = list(self.stats.class_counts), self.settings.paste.quota
        if quota == "auto":
            quotas = self.choices["paste.quota"].value
        else:
            quotas = quota if isinstance(quota, dict) else dict.fromkeys(classes, quota)
        if unknown := set(quotas) - {*classes, *self.survey.box_names.tolist()}:
            log.warning(f"data.paste.quota names {', '.join(sorted(unknown))}, which no training label holds.")
        if not any(quotas.get(name) for name in classes):
            return None
        frames, cache_dir = self.frames("train"), self.settings.cache_dir
        database = ObjectDatabase.of(self.dataset, frames, self.spec, cache_dir, self.num_workers)
        return Paster(database, self.selection, quotas, self.spec.point_range, self.settings.paste)

    def _derive_spec(self) -> DataSpec:
        survey, settings = self.survey, self.settings
        names = survey.box_names.tolist()
        counts = dict(zip(names, np.bincount(survey.box_name_index, minlength=len(names)).tolist(), strict=True))
        if settings.classes == "auto":
            wanted = np.array([name not in settings.ignore for name in names], bool)
        else:
            wanted = ClassSelection(settings.classes, settings.class_map or {}, ()).labels(names) >= 0
        spec, choices = derive_spec(settings, survey, counts, wanted[survey.box_name_index])
        self.choices |= choices
        return spec
