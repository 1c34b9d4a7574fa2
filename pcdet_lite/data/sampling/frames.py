"""Which frames an epoch draws. A sampler is a pure function of its frames, the seed and the epoch."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from pcdet_lite.structures.integers import ceil_div


@dataclass(frozen=True)
class Draw:
    """One training example. All its randomness comes from `seed`, whichever worker makes it."""

    frame: int  # index into the training split
    window: tuple[float, ...] | None  # the part of the frame to read; None for all of it
    seed: int
    progress: float = 0.0  # the share of the run that is done when it is used


class Sampler(Protocol):
    @property
    def epoch_size(self) -> int: ...

    def draws(self, epoch: int) -> list[Draw]:
        """Exactly `epoch_size` draws."""
        ...


def cycle(size: int, positions: np.ndarray, *key: int) -> np.ndarray:
    """The items at these positions of an endless chain of seeded permutations of `range(size)`."""
    laps, places = np.divmod(positions, size)
    seen, lap_of = np.unique(laps, return_inverse=True)
    permutations = [np.random.default_rng([*key, lap]).permutation(size) for lap in seen]
    return np.array(permutations, np.int64).reshape(-1, size)[lap_of, places]


def epoch_positions(epoch: int, epoch_size: int) -> np.ndarray:
    return np.arange(epoch * epoch_size, (epoch + 1) * epoch_size)


def take_turns(pools: list[np.ndarray], epoch: int, epoch_size: int, seed: int) -> np.ndarray:
    """[epoch_size] shuffled items. The pools take turns, and each cycles through its own across the epochs."""
    turns, pool_of = np.divmod(epoch_positions(epoch, epoch_size), len(pools))
    items = np.empty(epoch_size, np.int64)
    for index, pool in enumerate(pools):
        items[pool_of == index] = pool[cycle(len(pool), turns[pool_of == index], seed, index)]
    return np.random.default_rng([seed, epoch]).permutation(items)


def draw_seeds(seed: int, epoch: int, count: int) -> list[int]:
    return np.random.SeedSequence([seed, epoch], spawn_key=[1]).generate_state(count, np.uint64).tolist()


@dataclass(frozen=True)
class UniformSampler:
    """Every frame once, then every frame again, across epochs of any size."""

    frames: int
    epoch_size: int
    seed: int

    def draws(self, epoch: int) -> list[Draw]:
        return _whole_frames(cycle(self.frames, epoch_positions(epoch, self.epoch_size), self.seed), self.seed, epoch)


@dataclass(frozen=True)
class BalancedSampler:
    """Each class that has frames gets an equal share of the draws, and cycles through its frames (CBGS)."""

    holds: np.ndarray  # [frames, classes] bool
    epoch_size: int
    seed: int

    def draws(self, epoch: int) -> list[Draw]:
        pools = [np.flatnonzero(column) for column in self.holds.T if column.any()] or [np.arange(len(self.holds))]
        return _whole_frames(take_turns(pools, epoch, self.epoch_size, self.seed), self.seed, epoch)


@dataclass(frozen=True)
class RankBatches:
    """One rank's batches of the current epoch, from where the run stands."""

    sampler: Sampler
    batch_size: int
    rank: int
    world_size: int
    progress: Callable[[], tuple[int, int]]  # the epoch, and how many of its batches are done
    epochs: float = math.inf  # that the run lasts

    def __len__(self) -> int:
        return ceil_div(self.sampler.epoch_size, self.world_size * self.batch_size)

    def __iter__(self) -> Iterator[list[Draw]]:
        epoch, done = self.progress()
        mine = rank_share(self.sampler.draws(epoch), self.rank, self.world_size)
        for number, draws in enumerate(batched(mine, self.batch_size)[done:], done):
            yield [replace(draw, progress=(epoch + number / len(self)) / self.epochs) for draw in draws]


def rank_share(items: list, rank: int, world_size: int) -> list:
    """Every `world_size`-th item, wrapping around so that all ranks get as many."""
    padded = ceil_div(len(items), world_size) * world_size
    return [items[index % len(items)] for index in range(rank, padded, world_size)]


def batched(items: list, size: int) -> list[list]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _whole_frames(frames: np.ndarray, seed: int, epoch: int) -> list[Draw]:
    seeds = draw_seeds(seed, epoch, len(frames))
    return [Draw(frame, None, draw_seed) for frame, draw_seed in zip(frames.tolist(), seeds, strict=True)]
