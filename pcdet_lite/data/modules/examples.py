"""A detector's training examples: whole frames, or chips."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pcdet_lite.data.augment.gt_sampler import GTSampler
from pcdet_lite.data.augment.transforms import augment
from pcdet_lite.data.modules.base import BatchBuilder
from pcdet_lite.data.sampling.chips import Chips
from pcdet_lite.data.sampling.frames import Draw
from pcdet_lite.data.settings import Augmentation
from pcdet_lite.data.stats.summary import read_checked
from pcdet_lite.processing.crop import crop, ignore_unless
from pcdet_lite.processing.features import select_features
from pcdet_lite.processing.recentre import recentre
from pcdet_lite.structures import Boxes, Scene
from pcdet_lite.structures.geometry import box_aabbs, in_range

CHIP_SPARE = 1.5  # a chip is read this much wider, so that it is still full when turned and scaled
CHIP_TRIES = 3


@dataclass(frozen=True)
class FrameBatchBuilder(BatchBuilder):
    gt_sampler: GTSampler | None

    def compose(self, draw: Draw, rng: np.random.Generator) -> Scene:
        frame = str(self.frames[draw.frame])
        scene = select_features(replace(read_checked(self.dataset, frame), point_labels=None), self.spec)
        plane = None if self.spec.recentre else self.dataset.ground_plane(frame)
        return self._pasted(recentre(scene, self.spec.recentre), draw, plane, rng)

    def _pasted(self, raw: Scene, draw: Draw, ground_plane: Sequence[float] | None, rng: np.random.Generator) -> Scene:
        """Objects of unlisted classes are not learned, but they are still in the way."""
        scene = self.selection.select(raw, ())
        if self.gt_sampler is None or not len(scene) or draw.progress >= 1 - self.gt_sampler.settings.off_for:
            return scene
        return self.gt_sampler(scene, (raw.boxes or Boxes.of()).geometry, ground_plane, rng)


@dataclass(frozen=True)
class ChipBatchBuilder(FrameBatchBuilder):
    """A draw's window is the chip's x and y, then the x and y of each object that it was placed for."""

    chips: Chips

    def compose(self, draw: Draw, rng: np.random.Generator) -> Scene:
        assert draw.window is not None
        scene = self.chips.read(draw.frame, draw.window[:2], spare=CHIP_SPARE)
        # Pasting into a negative chip could cover the very thing that it is there to show.
        return self._pasted(scene, draw, None, rng) if draw.window[2:] else self.selection.select(scene, ())

    def augment(self, scene: Scene, draw: Draw, rng: np.random.Generator) -> Scene:
        """The first try that leaves the chip's own objects whole. Flips alone always do."""
        assert draw.window is not None
        boxes, places = scene.boxes or Boxes.of(), np.reshape(draw.window[2:], (-1, 2)) - draw.window[:2]
        own = np.isclose(boxes.geometry[:, None, :2], places, atol=1e-3).all(axis=2).any(axis=1)
        outline, ground = scene.take(np.zeros(0, int)), self.spec.ground_height
        for seed in rng.integers(2**63, size=CHIP_TRIES):
            moved = augment(outline, self.augmentation, np.random.default_rng(seed), ground)
            if self._whole(moved.boxes or boxes)[own].all():
                return augment(scene, self.augmentation, np.random.default_rng(seed), ground)
        flips = Augmentation(flip_x=self.augmentation.flip_x, flip_y=self.augmentation.flip_y, rotation=0, scale=(1, 1))
        return augment(scene, flips, rng, ground)

    def crop(self, scene: Scene) -> Scene:
        """A box that the chip's edge cuts is neither an object nor background."""
        scene = crop(scene, self.spec.view)
        return ignore_unless(scene, self._whole(scene.boxes)) if scene.boxes else scene

    def _whole(self, boxes: Boxes) -> np.ndarray:
        aabbs = box_aabbs(boxes.geometry)
        return in_range(aabbs[:, :2], self.spec.view) & in_range(aabbs[:, 2:], self.spec.view)
