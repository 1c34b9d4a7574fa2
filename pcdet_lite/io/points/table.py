"""Points as delimited text: a whole `.txt`, `.csv` or `.xyz` file, or the body of an ASCII PCD or PLY."""

import warnings
from array import array
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from pcdet_lite.io.files.limits import check_claim, check_point_count
from pcdet_lite.io.files.text import Line, find_separator, is_number, iter_lines, open_text, split_fields
from pcdet_lite.io.points.cloud import AXES, MAP_COORDINATE, PointCloud, canonical_names
from pcdet_lite.structures import UserError

_MAX_TITLE_LINES = 100


def read_table(path: Path, columns: Sequence[str] | None) -> PointCloud:
    lines = list(islice(iter_lines(path), _MAX_TITLE_LINES))
    first = next((line for line in lines if _is_data(line.fields)), None)
    if first is None:
        header = _find_header(path, _MAX_TITLE_LINES)
        if lines and header is None:
            raise lines[0].error("this is no table of points. Write `x y z` and any features, one point a line.")
        names = header or columns
        return PointCloud.from_rows(path, np.zeros((0, len(names or AXES))), names)

    header = _find_header(path, first.number - 1)
    if header is not None and len(header) != len(first.fields):
        raise first.error(f"{len(first.fields)} values lie under the {len(header)} names [{', '.join(header)}].")
    if header is None and columns is None and _has_other_header(lines, first):
        raise UserError(f"The header of {path} does not name x, y and z. Name its columns in data.columns.")
    names = header or columns
    if names is None or len(names) != len(first.fields):
        return PointCloud.from_rows(path, _read_numbers(first, range(len(first.fields))), names)
    # Columns of words, such as dates, are no features.
    canonical = canonical_names(path, names)
    kept = [i for i, field in enumerate(first.fields) if canonical[i] in AXES or is_number(field or "0")]
    return PointCloud.from_rows(path, _read_numbers(first, kept), [names[i] for i in kept])


def read_body(path: Path, after: int, count: int, types: Sequence[np.dtype], *, last: bool) -> list[np.ndarray]:
    """The columns of the `count` rows that follow line number `after`. `last`: nothing may follow them."""
    check_claim(path, count, path.stat().st_size // (2 * len(types)))
    first = next((line for line in iter_lines(path) if line.number > after), None)
    rows = np.zeros((0, len(types)))
    if first is not None and (count or last):
        if len(first.fields) != len(types):
            raise first.error(f"it has {len(first.fields)} values, but the header announces {len(types)}.")
        rows = _read_numbers(first, range(len(types)), None if last else count)
    check_claim(path, count, len(rows))
    if len(rows) > count:
        raise UserError(f"The header of {path} announces {count:,} points, but {len(rows):,} follow. Correct it.")
    return [_narrow(column, dtype) for column, dtype in zip(rows.T, types, strict=True)]


def _narrow(column: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The column in its declared type, unless the text holds more than that can, as with map coordinates."""
    with np.errstate(invalid="ignore", over="ignore"):
        narrow = column.astype(dtype)
    changed = (narrow != column) & (np.abs(column) >= MAP_COORDINATE if dtype.kind == "f" else True)
    return column if changed.any() else narrow


def _is_data(fields: list[str]) -> bool:
    return len(fields) >= 3 and (is_number(fields[0].replace(",", "")) or sum(map(is_number, fields)) >= 3)


def _find_header(path: Path, line_count: int) -> list[str] | None:
    """The last of the first lines that names x, y and z. NumPy puts `#` before it, and CloudCompare `//`."""
    with open_text(path) as file:
        texts = [text.strip().lstrip("#/% ") for text in islice(file, line_count)]
    for text in reversed(texts):
        names = text.split("\t") if text.count("\t") >= 2 and not find_separator(text) else split_fields(text)
        if set(AXES) <= {canonical_names(path, [name])[0] for name in names}:
            return names
    return None


def _has_other_header(lines: list[Line], first: Line) -> bool:
    """Whether a line above the data has a cell for each column. Words parted by spaces may be a mere title."""
    above = [line for line in lines if line.number < first.number and len(line.fields) == len(first.fields)]
    return any(find_separator(line.text) or "\t" in line.text for line in above)


def _read_numbers(first: Line, kept: Sequence[int], count: int | None = None) -> np.ndarray:
    """[N, len(kept)] float64 from the line `first` on. NumPy reads a regular table fast; the rest go line by line."""
    separator, width = find_separator(first.text), len(first.fields)
    try:
        with open_text(first.path) as file, warnings.catch_warnings(action="ignore"):
            rows = np.loadtxt(
                file, comments=None, delimiter=separator, skiprows=first.number - 1, max_rows=count, ndmin=2
            )
    except ValueError:
        values = array("d")
        for line in islice((line for line in iter_lines(first.path) if line.number >= first.number), count):
            if len(line.fields) != width:
                raise line.error(f"it has {len(line.fields)} values, but line {first.number} has {width}.") from None
            values.extend(line.numbers() if len(kept) == width else [line.numbers(i, i + 1)[0] for i in kept])
        rows = np.frombuffer(values).reshape(-1, len(kept))
    check_point_count(first.path, len(rows))
    return rows
