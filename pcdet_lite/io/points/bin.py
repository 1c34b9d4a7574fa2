"""`.bin` scans: float32 rows with no header, so the column count is declared, then checked against the values."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pcdet_lite.io.files.binary import bytes_left, open_file, read_rows
from pcdet_lite.io.files.notices import warn_once
from pcdet_lite.io.points.cloud import AXES, PointCloud
from pcdet_lite.structures import UserError

_RIVAL_COUNTS = range(3, 13)
_SAMPLE_VALUES = 6000
_CLEARLY = 1.5  # on real scans, a false rival reaches 1.001 and a true one 1.8 or more
_ABSURD = 1e12  # no coordinate is this large, but other bytes read as float32 often are


def read_bin(path: Path, columns: Sequence[str] | None) -> PointCloud:
    default = (*AXES, "intensity", "ring") if path.name.lower().endswith(".pcd.bin") else (*AXES, "intensity")
    names = default if columns is None else columns
    size, sample, rival = _inspect(path, len(names))

    if _is_garbage(sample, rival or len(names)):
        raise UserError(
            f"The values in {path} are not float32 coordinates. It may hold float64, or mixed types. "
            "Save the points as float32, or as .npy, which records its type."
        )
    if rival:
        problem = _misfit(rival, names)
        if columns is None or size % (4 * len(names)):
            raise UserError(f"{path}: {problem}")
        warn_once(path, "columns", problem)  # the user's word stands, or a false alarm would leave no way out
    try:
        return PointCloud.from_rows(path, read_rows(path, len(names)), names)
    except UserError as error:
        if size % (4 * len(names)):
            raise UserError(f"{error} If it has other columns, name them in data.columns.") from None
        raise


def refuse_misfit(path: Path, saved: Sequence[str]) -> None:
    """A checkpoint's columns were stated for other files, so they are not the user's word on this one."""
    if rival := _inspect(path, len(saved))[2]:
        raise UserError(f"{path} was read with the columns that came from the checkpoint, but {_misfit(rival, saved)}")


def _inspect(path: Path, count: int) -> tuple[int, np.ndarray, int | None]:
    """The file's size, its first values, and the column count that fits them better, if one does."""
    with open_file(path) as file:
        size = bytes_left(file)
        sample = np.fromfile(file, np.float32, min(size // 4, _SAMPLE_VALUES))
    sample = np.where(np.isfinite(sample), sample, 0).astype(np.float64)
    return size, sample, _better_count(sample, count, [rival for rival in _RIVAL_COUNTS if size % (4 * rival) == 0])


def _misfit(rival: int, names: Sequence[str]) -> str:
    example = [*AXES, "intensity", *["_"] * rival][:rival]
    return (
        f"its values fit {rival} columns better than the {len(names)} of [{', '.join(names)}]. "
        f"Name them all, as in data.columns=[{','.join(example)}], where _ passes over a column."
    )


def _better_count(values: np.ndarray, count: int, rivals: list[int]) -> int | None:
    """A rival column count that fits clearly better than `count`, if there is one.

    Under the true count each column has a typical sign and magnitude. Under a false one the columns are mixed, and a
    value's column explains little of it. This holds for shuffled points too.
    """
    rivals = [rival for rival in rivals if rival != count and len(values) >= 4 * rival]
    if not rivals or len(values) < count:
        return None
    traits = np.stack([np.arcsinh(values), np.log(np.abs(values) + 1e-3)])
    traits -= traits.mean(axis=1, keepdims=True)
    traits /= traits.std(axis=1, keepdims=True) + 1e-9

    def explained(columns: int) -> float:
        rows = traits[:, : len(values) // columns * columns].reshape(2, -1, columns)
        return min(float(np.square(rows.mean(axis=1)).mean()), 0.999)

    own = explained(count)
    if _CLEARLY * own > 1:
        return None
    shares = {rival: explained(rival) for rival in rivals}
    rival = min(rival for rival in rivals if shares[rival] >= 0.9 * max(shares.values()))  # multiples fit as well
    evidence = len(values) * np.log((1 - own) / (1 - shares[rival]))  # χ² with about `rival` degrees, by chance
    return rival if shares[rival] > _CLEARLY * own and evidence > 20 + 3 * rival else None


def _is_garbage(values: np.ndarray, count: int) -> bool:
    xyz = np.abs(values[: len(values) // count * count].reshape(-1, count)[:, :3])
    absurd = (xyz > _ABSURD) & (xyz < np.finfo(np.float32).max)  # some drivers write the largest for "no return"
    return absurd.sum() > 0.05 * absurd.size
