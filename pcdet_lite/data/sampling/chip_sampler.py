"""Which chips an epoch draws: enough to hold every object, and a few where there is none (SNIPER)."""

import heapq
import itertools
import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pcdet_lite.data.sampling.frames import Draw, cycle, draw_seeds

STRIDES = 4  # candidate chips per side
MIN_NEGATIVES, NEGATIVE_SHARE = 1, 0.25  # `auto`: for each frame, and of its positive chips
PLACES_TRIED = 8  # for each negative chip
MINED_JITTER = 0.3  # of a chip's side


@dataclass(frozen=True)
class Chip:
    """One record holds all that is known of a chip, so no second list can fall out of step with it."""

    frame: int
    centre: tuple[float, float]
    labels: frozenset[int] = frozenset()  # of the objects that it was placed for; none in a negative chip
    places: tuple[float, ...] = ()  # x and y of each of them


@dataclass(frozen=True)
class FrameLayout:
    """What the sampler knows of one frame, after recentring."""

    aabbs: np.ndarray  # [M, 4] x and y min, x and y max of the objects to learn
    labels: np.ndarray  # [M]
    occupied: np.ndarray  # [S, 2] some of its points


@dataclass(frozen=True)
class ChipSampler:
    """A pure function of the layouts, the mined places, the seed and the epoch."""

    layouts: list[FrameLayout]
    side: float
    negatives: int | None  # for each frame; None follows its positive chips
    balanced: bool
    stated_size: int | None
    seed: int
    mined: list[tuple[int, float, float]] = field(default_factory=list)  # frame, x, y of false positives

    @cached_property
    def epoch_size(self) -> int:
        """The chip count changes between epochs and an epoch's length cannot, so the first count stands for all."""
        return self.stated_size or len(replace(self, mined=[]).chips(0))

    def draws(self, epoch: int) -> list[Draw]:
        """A window is the chip's centre, then its places."""
        chips, size = self.chips(epoch), self.epoch_size
        pools, shares = _pools_by_class(chips) if self.balanced else ([list(range(len(chips)))], np.ones(1))
        counts = np.diff(np.round(np.cumsum([0, *shares]) * size)).astype(int)
        chosen = [
            chips[pool[turn]]
            for index, (pool, count) in enumerate(zip(pools, counts, strict=True))
            for turn in cycle(len(pool), np.arange(count), self.seed, epoch, index)
        ]
        order, seeds = np.random.default_rng([self.seed, epoch]).permutation(size), draw_seeds(self.seed, epoch, size)
        return [Draw(chosen[at].frame, chosen[at].centre + chosen[at].places, seeds[at]) for at in order]

    def chips(self, epoch: int) -> list[Chip]:
        mined = defaultdict(list)
        for frame, *place in self.mined:
            mined[frame].append(place)
        chips = []
        for frame, layout in enumerate(self.layouts):
            rng = np.random.default_rng([self.seed, epoch, frame, 1])
            positives = cover_with_chips(layout.aabbs, self.side, rng)
            middles = (layout.aabbs[:, :2] + layout.aabbs[:, 2:]) / 2
            for centre, held in positives:
                labels, places = layout.labels[held].tolist(), middles[held].ravel().tolist()
                chips.append(Chip(frame, centre, frozenset(labels), tuple(places)))
            count = self.negatives
            if count is None:
                count = max(MIN_NEGATIVES, math.ceil(NEGATIVE_SHARE * len(positives)))
            negatives = self._negative_places(layout, np.array(mined[frame]).reshape(-1, 2), count, rng)
            chips += [Chip(frame, (x, y)) for x, y in negatives.tolist()]
        return chips

    def _negative_places(
        self, layout: FrameLayout, mined: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """[count or fewer, 2]: near the mined places first, then on occupied ground with no object in the chip."""
        mined = rng.permutation(mined)[:count]
        mined = mined + self.side * rng.uniform(-MINED_JITTER, MINED_JITTER, mined.shape)
        tried = rng.permutation(layout.occupied)[: PLACES_TRIED * (count - len(mined))]
        aabbs = layout.aabbs[np.argsort(layout.aabbs[:, 0])]
        widest = np.max(aabbs[:, 2] - aabbs[:, 0], initial=0)

        def is_free(place: np.ndarray) -> bool:
            low, high = place - self.side / 2, place + self.side / 2
            near = aabbs[slice(*aabbs[:, 0].searchsorted([low[0] - widest, high[0]]))]
            return not ((near[:, 2:] > low) & (near[:, :2] < high)).all(axis=1).any()

        return np.array([*mined, *itertools.islice(filter(is_free, tried), count - len(mined))]).reshape(-1, 2)


def cover_with_chips(
    aabbs: np.ndarray, side: float, rng: np.random.Generator
) -> list[tuple[tuple[float, float], list[int]]]:
    """Chips' centres, and the `[M, 4]` hulls that each holds wholly. Every hull that fits a chip is in one.

    The candidates lie on a lattice with a random offset. The one that holds the most uncovered hulls is taken next.
    """
    stride, offset = side / STRIDES, rng.uniform(0, side, 2)
    first = np.ceil((aabbs[:, 2:] - side / 2 - offset) / stride).astype(int)
    last = np.floor((aabbs[:, :2] + side / 2 - offset) / stride).astype(int)
    candidates: dict[tuple[float, float], set[int]] = defaultdict(set)
    for index in np.flatnonzero((aabbs[:, 2:] - aabbs[:, :2] <= side).all(axis=1)).tolist():
        xs, ys = ((offset[axis] + stride * np.arange(first[index, axis], last[index, axis] + 1)) for axis in (0, 1))
        # A hull nearly as large as a chip may fit none on the lattice.
        for centre in list(itertools.product(xs.tolist(), ys.tolist())) or [_middle(aabbs[index])]:
            candidates[centre].add(index)

    ties = rng.random(len(candidates)).tolist()
    queue = [(-len(held), tie, centre) for (centre, held), tie in zip(candidates.items(), ties, strict=True)]
    heapq.heapify(queue)
    chosen, covered = [], set[int]()
    while queue:
        count, tie, centre = heapq.heappop(queue)
        new = candidates[centre] - covered
        if len(new) == -count:
            chosen.append((centre, sorted(candidates[centre])))
            covered |= new
        elif new:  # its count is out of date, and can only have fallen
            heapq.heappush(queue, (-len(new), tie, centre))
    return chosen


def _middle(aabb: np.ndarray) -> tuple[float, float]:
    return float(aabb[0::2].mean()), float(aabb[1::2].mean())


def _pools_by_class(chips: list[Chip]) -> tuple[list[list[int]], np.ndarray]:
    """Indices of chips, and each pool's share of the draws. Negatives keep theirs, and the classes split the rest."""
    by_label, negatives = defaultdict(list), []
    for index, chip in enumerate(chips):
        for label in chip.labels:
            by_label[label].append(index)
        if not chip.labels:
            negatives.append(index)
    share = len(negatives) / len(chips)
    pools = [(by_label[label], (1 - share) / len(by_label)) for label in sorted(by_label)] + [(negatives, share)]
    return [pool for pool, _ in pools if pool], np.array([part for pool, part in pools if pool])
