"""Find the points near a place without a look at the rest."""

from collections.abc import Iterator

import numpy as np

MOST_COLUMNS = 2**30  # along an axis
ROW = 4 * MOST_COLUMNS  # from one x to the next, in keys


def column_keys(xyz: np.ndarray, side: float) -> np.ndarray:
    """[N] the square, upright column of each point. Keys sort by x and then by y."""
    keys = _column_of(xyz[:, 0], side)
    keys *= ROW
    keys += _column_of(xyz[:, 1], side)
    return keys


def rows_within(keys: np.ndarray, side: float, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The indices of the sorted `keys` whose columns meet the rectangle from `low` [2] to `high` [2]."""
    return _rows_between(keys, _column_of(low, side), _column_of(high, side))


class GridIndex:
    """Points sorted into columns."""

    def __init__(self, xyz: np.ndarray, side: float) -> None:
        self.xyz, self.side = xyz, side
        keys = column_keys(xyz, side)
        self.order = np.argsort(keys, kind="stable")
        self.keys = keys[self.order]

    def within(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The points in the columns that meet this rectangle."""
        return self.order[rows_within(self.keys, self.side, low, high)]

    def around(self, place: np.ndarray) -> np.ndarray:
        """The points in the column of `place` and in the eight around it."""
        return self.order[_rows_between(self.keys, *(_column_of(place[:2], self.side) + step for step in (-1, 1)))]

    def occupied(self) -> np.ndarray:
        """[K, 2] the middles of the columns that hold a point."""
        firsts = np.flatnonzero(self.keys[1:] != self.keys[:-1]) + 1
        return _column_of(self.xyz[self.order[np.append(0, firsts)[: len(self.keys)]], :2], self.side) * self.side

    def blocks(self, margin: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each column: [n] its points and those within `margin` of them, and [n] which are its own."""
        start = 0
        while start < len(self.keys):
            end = int(self.keys.searchsorted(self.keys[start], "right"))
            own = self.order[start:end]
            near = self.around(self.xyz[own[0]])
            for column in self.xyz.T[:2]:
                values, spanned = column[near], column[own]
                near = near[(values >= spanned.min() - margin) & (values <= spanned.max() + margin)]
            yield near, column_keys(self.xyz[near], self.side) == self.keys[start]
            start = end


def _column_of(values: np.ndarray, side: float) -> np.ndarray:
    scaled = values.clip(-MOST_COLUMNS * side, MOST_COLUMNS * side)
    scaled /= side
    return np.rint(scaled, out=scaled).astype(np.int64)


def _rows_between(keys: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    rows = np.arange(first[0], last[0] + 1) * ROW
    starts, ends = keys.searchsorted([rows + first[1], rows + last[1] + 1])
    return np.concatenate([np.arange(start, end) for start, end in zip(starts, ends, strict=True)])
