"""Training on chips: when to, at what size, and how one is read."""

import logging
import math
from dataclasses import dataclass, replace

import numpy as np

from pcdet_lite.data.sampling.chip_sampler import FrameLayout, cover_with_chips
from pcdet_lite.data.sampling.windows import WindowIndex
from pcdet_lite.data.settings import DataSettings
from pcdet_lite.data.stats.auto_space import rounded
from pcdet_lite.data.stats.box_filters import BoxFilters
from pcdet_lite.processing.recentre import GROUND_PERCENTILE
from pcdet_lite.processing.tiles import localize
from pcdet_lite.structures import Choice, DataSpec, Scene, UserError
from pcdet_lite.structures.geometry import box_aabbs, in_range
from pcdet_lite.structures.integers import ceil_div

log = logging.getLogger(__name__)

WIDEST_FRAME, FULLEST_FRAME = 200.0, 1_000_000  # that a model holds at once; the width is in the model's frame
OBJECTS_ACROSS, DIAGONALS_ACROSS, SMALLEST_CHIP = 8, 3, 16.0
HEADROOM = 2.0  # object heights that a chip keeps below and above its objects
SAMPLE_CHIPS = 32


def choose_chips(settings: DataSettings, box_filters: BoxFilters) -> tuple[DataSpec, dict[str, Choice]]:
    """The census's spec with the objects' size and, if chips are on, their range."""
    spec, summary, choices = box_filters.spec, box_filters.summary, {}
    if not box_filters.learned.any():
        return spec, {}  # the census will say why
    diagonals = np.hypot(*summary.box_geometry[box_filters.learned, 3:5].T)
    spec = replace(spec, object_diagonal=float(np.percentile(diagonals, 99)))
    if (on := settings.chips) == "auto":
        choices["chips"] = _needed(box_filters)
        on = choices["chips"].value
    if not on:
        return spec, choices
    if (side := settings.chip_size) == "auto":
        usual = np.median(summary.box_geometry[box_filters.learned, 3:5].max(axis=1))
        sides = (OBJECTS_ACROSS * usual, DIAGONALS_ACROSS * spec.object_diagonal, SMALLEST_CHIP * spec.length_scale)
        side = float(f"{max(sides):.2g}")
        choices["chip_size"] = Choice(
            side, f"{OBJECTS_ACROSS} usual objects across, or {DIAGONALS_ACROSS} of the largest"
        )
    bottom, top = _local_heights(box_filters, side) if spec.recentre else spec.point_range[2::3]
    return replace(spec, chip_range=(-side / 2, -side / 2, bottom, side / 2, side / 2, top)), choices


def chip_side(spec: DataSpec) -> float:
    return spec.view[3] - spec.view[0]


@dataclass(frozen=True)
class Chips:
    """The labelled training frames, ready to be cut into chips."""

    index: WindowIndex
    spec: DataSpec

    @property
    def side(self) -> float:
        return chip_side(self.spec)

    def read(self, frame: int, centre: tuple[float, ...], spare: float = 1.0) -> Scene:
        """A chip in its own frame. With `spare`, that many times as wide, to be cropped after augmenting."""
        place = np.array(centre)
        return localize(self.index.read(frame, place, spare * self.side / 2), place, self.spec)

    def sample(self, layouts: list[FrameLayout]) -> list[np.ndarray]:
        """[N, 3] the points of some positive chips, always the same ones."""
        rng = np.random.default_rng(0)
        filled = rng.permutation([frame for frame, layout in enumerate(layouts) if len(layout.aabbs)])[:SAMPLE_CHIPS]
        chips = [
            (frame, centre) for frame in filled for centre, _ in cover_with_chips(layouts[frame].aabbs, self.side, rng)
        ]
        clouds = (self.read(*chips[at]).xyz for at in rng.permutation(len(chips))[:SAMPLE_CHIPS])
        return [xyz[in_range(xyz, self.spec.view)] for xyz in clouds]


def frame_layouts(box_filters: BoxFilters, frames: np.ndarray) -> list[FrameLayout]:
    """For each of these frames of the survey. Objects that no chip can hold are reported."""
    summary, spec = box_filters.summary, box_filters.spec
    geometry = np.column_stack([summary.box_centres(spec.recentre), summary.box_geometry[:, 3:]])[box_filters.learned]
    aabbs, labels = box_aabbs(geometry), box_filters.labels[box_filters.learned]
    _report_oversized(aabbs, chip_side(spec))
    points = summary.points(spec.recentre)
    inside = in_range(points, spec.point_range)
    points, point_frames, box_frames = (
        points[inside, :2],
        summary.sample_frames[inside],
        summary.box_frames[box_filters.learned],
    )
    layouts = []
    for frame in frames:
        boxes, sampled = (slice(*owners.searchsorted([frame, frame + 1])) for owners in (box_frames, point_frames))
        layouts.append(FrameLayout(aabbs[boxes], labels[boxes], points[sampled]))
    return layouts


def _report_oversized(aabbs: np.ndarray, side: float) -> None:
    widths = (aabbs[:, 2:] - aabbs[:, :2]).max(axis=1)
    if count := int((widths > side).sum()):
        message = (
            f"{count:,} of the {len(aabbs):,} objects are wider than a chip of {side:g}, so they cannot be learned. "
            f"Set data.chip_size={math.ceil(1.5 * widths.max())}."
        )
        if count == len(aabbs):
            raise UserError(message)
        log.warning(message)


def _needed(box_filters: BoxFilters) -> Choice:
    spec, summary = box_filters.spec, box_filters.summary
    width = max(np.subtract(spec.point_range[3:5], spec.point_range[:2]))
    points = np.median(summary.point_counts) * in_range(summary.points(spec.recentre), spec.point_range).mean()
    if width > WIDEST_FRAME * spec.length_scale:
        return Choice(
            True, f"scenes are {width:,.0f} across, and a model holds {WIDEST_FRAME * spec.length_scale:,.0f}"
        )
    if points > FULLEST_FRAME and width > 2 * OBJECTS_ACROSS * np.median(summary.box_geometry[box_filters.learned, 3]):
        return Choice(True, f"scenes have {points:,.0f} points, and a model holds {FULLEST_FRAME:,}")
    return Choice(False, "a model can hold a whole scene")


def _local_heights(box_filters: BoxFilters, side: float) -> tuple[float, float]:
    """The z range of a chip, from its own ground. On a hillside that is far less than the scene's."""
    summary = box_filters.summary
    points, learned = summary.points(True), np.flatnonzero(box_filters.learned)
    boxes = learned[:: ceil_div(len(learned), 8 * SAMPLE_CHIPS)]
    centres, heights = summary.box_centres(True)[boxes], summary.box_geometry[boxes, 5]
    above = []
    for centre, frame in zip(centres, summary.box_frames[boxes], strict=True):
        own = points[slice(*summary.sample_frames.searchsorted([frame, frame + 1]))]
        distances = np.abs(own[:, :2] - centre[:2]).max(axis=1)
        above.append(centre[2] - np.percentile(own[distances <= max(side / 2, distances.min()), 2], GROUND_PERCENTILE))
    low, high = np.percentile(above, [1, 99]) + HEADROOM * np.percentile(heights, 99) * np.array([-1, 1])
    return rounded(min(low, 0.0)), rounded(high)
