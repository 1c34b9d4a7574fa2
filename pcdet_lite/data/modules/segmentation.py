"""The DataModule for segmenters: spheres of labelled points."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pcdet_lite.data.classes import counted
from pcdet_lite.data.modules.base import BatchBuilder, DataModule
from pcdet_lite.data.sampling.frames import Draw, Sampler
from pcdet_lite.data.sampling.spheres import SphereCenters, SphereSampler
from pcdet_lite.data.sampling.windows import WindowIndex, read_recentred
from pcdet_lite.data.stats.auto import derive_spec
from pcdet_lite.processing.spheres import cut_sphere
from pcdet_lite.structures import Choice, DataSpec, DataStats, InputSpec, Scene, UserError

log = logging.getLogger(__name__)

# Frames up to this size are read whole for each sphere. It covers one sweep of a 128-beam lidar: those are quick to
# read and come by the ten thousand, so a sorted copy would only fill the disk.
LARGEST_READ_WHOLE = 300_000
COLUMNS_PER_RADIUS = 2
UNBOUNDED = (-np.inf,) * 3 + (np.inf,) * 3


@dataclass(frozen=True)
class SphereBatchBuilder(BatchBuilder):
    """A draw's window is the sphere's `x y z radius`."""

    index: WindowIndex | None  # of the large frames
    index_rows: np.ndarray  # [F] each frame's number in the index, or -1

    def compose(self, draw: Draw, rng: np.random.Generator) -> Scene:
        assert draw.window is not None
        centre, radius = np.array(draw.window[:3]), draw.window[3]
        if self.index is not None and (row := self.index_rows[draw.frame]) >= 0:
            scene = self.index.read(row, centre[:2], radius)
        else:
            scene = read_recentred(self.dataset, self.spec, str(self.frames[draw.frame]))
        scene = self.selection.select(replace(scene, boxes=None), self.dataset.point_classes)
        return cut_sphere(scene, centre, radius, self.spec.recentre).scene

    def crop(self, scene: Scene) -> Scene:
        """A sphere stays whole: the range only says where its centre may lie."""
        return scene


class SegmentationDataModule(DataModule):
    """Loads a dataset with point labels for training and validating a segmenter, which learns on spheres.

    Unlabelled points, and those of unlisted or ignored classes, are seen but not learned.

    Args:
        dataset: The frames, such as `Folder("my_data")`.
        transforms: Your own augmentations, each called as `transform(scene, rng)` after the built-in ones.
        seed: Decides the sampling and the augmentation.
        spec: A checkpoint's classes, range and features. With it, nothing is derived from the data again.
        **settings: The keys under `data`, which `DataSettings` describes.
    """

    task = "segmentation"

    @cached_property
    def stats(self) -> DataStats:
        classes, labels = self.spec.classes, self.selection.labels(self.dataset.point_classes)
        totals = self.summary.label_counts.sum(axis=0)
        counts = {name: int(totals[labels == label].sum()) for label, name in enumerate(classes)}
        if not any(counts.values()):
            held = ", ".join(name for name, total in zip(self.dataset.point_classes, totals, strict=True) if total)
            raise UserError(
                f"No point to learn: data.classes is [{', '.join(classes)}], but the labels hold only {held}.\n"
                "Set data.classes to some of those, or rename them with data.class_map."
            )
        left_out = int(self.summary.point_counts.sum()) - sum(counts.values())
        log.info(f"Points to learn: {counted(counts)}." + f" Unlabelled or ignored: {left_out:,}." * (left_out > 0))
        if absent := [name for name, count in counts.items() if not count]:
            log.warning(f"No training point is labelled {', '.join(absent)}. Sampling passes over it.")
        return DataStats(len(self._labelled), self._points_per_frame(), counts, {}, measure=self._measure)

    def sampler(self, input_spec: InputSpec) -> Sampler:
        settings, radius, frames = self.settings, self._radius(input_spec), self._labelled
        sphere_centers = SphereCenters.of(
            self.dataset, frames, self.selection, self.spec, radius, settings.cache_dir, self.num_workers
        )
        if not len(sphere_centers.frames):
            raise UserError(
                f"No labelled point of data.classes lies in data.point_range {list(self.spec.point_range)}.\n"
                "Widen it, or set it to auto."
            )
        return SphereSampler(
            sphere_centers, radius, settings.sampler == "balanced", settings.epoch_size or len(frames), self.seed
        )

    def examples(self, input_spec: InputSpec) -> BatchBuilder:
        frames, index = np.array(self._labelled), None
        large = self.summary.point_counts[self.summary.has_point_labels] > LARGEST_READ_WHOLE
        if large.any():
            # The range limits only the spheres' centres, so the index keeps every point.
            spec, side = replace(self.spec, point_range=UNBOUNDED), self._radius(input_spec) / COLUMNS_PER_RADIUS
            cache_dir, workers = self.settings.cache_dir, self.num_workers
            index = WindowIndex.of(
                self.dataset, frames[large].tolist(), spec, side, cache_dir, workers, point_labels=True
            )
        shared = (self.dataset, frames, self.selection, self.spec, input_spec, self.augmentation, self.transforms)
        return SphereBatchBuilder(*shared, index, np.where(large, large.cumsum() - 1, -1))

    def _radius(self, input_spec: InputSpec) -> float:
        """The spheres' radius in the data's units."""
        if input_spec.sphere_radius is None:
            raise ValueError("Segmentation trains on spheres, so the InputSpec must state a sphere_radius.")
        return input_spec.sphere_radius * self.spec.length_scale

    @cached_property
    def _labelled(self) -> list[str]:
        return [self.frames("train")[frame] for frame in self._with_labels(self.summary.has_point_labels)]

    def _choose_flip(self, axis: int) -> Choice:
        return Choice(0.5, "a sphere is mirrored about its own centre")

    def _derive_spec(self) -> DataSpec:
        summary, names = self.summary, self.dataset.point_classes
        if not summary.label_counts.any():
            advice = (
                "Check data.root and data.splits.train. With data=folder, data.label_column names a column of labels."
            )
            if summary.has_boxes.any():
                advice = "They have boxes, so choose a detector, such as model=kpconv_det_small."
            raise UserError(
                f"This model labels points, but the {len(summary.point_counts)} training frames have no point labels.\n"
                + advice
            )
        counts = dict(zip(names, summary.label_counts.sum(axis=0).tolist(), strict=True))
        no_boxes = np.zeros(len(summary.box_frames), bool)
        spec, choices = derive_spec(self.settings, summary, counts, no_boxes, range_percentile=0)
        self.choices |= choices
        ids = dict(zip(names, self.dataset.point_class_ids or range(len(names)), strict=True))
        class_ids = tuple(self._id_of(name, ids) for name in spec.classes)
        return replace(spec, class_ids=class_ids, unlabelled_id=self.dataset.unlabelled_id)

    def _id_of(self, name: str, ids: dict[str, int]) -> int:
        """A renamed or merged class is written as the first of the dataset's classes in it."""
        class_map = self.settings.class_map or {}
        sources = [source for source in ids if class_map.get(source, source) == name]
        if name in ids and (name in sources or not sources):
            return int(ids[name])
        if not sources:
            raise UserError(
                f"data.classes lists {name}, but the dataset's classes are {', '.join(ids)}.\n"
                "Choose among those, or rename one with data.class_map."
            )
        return int(ids[sources[0]])
