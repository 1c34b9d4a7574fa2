"""Points as delimited text: a whole `.txt`, `.csv` or `.xyz` file, or the body of an ASCII PCD or PLY."""

import warnings
from array import array
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from pcdet_lite.io.files.limits import check_claim, check_point_count, warn_of_surplus
from pcdet_lite.io.files.notices import warn_once
from pcdet_lite.io.files.text import Line, find_separator, is_number, iter_lines, open_text
from pcdet_lite.io.files.titles import is_numbered_header
from pcdet_lite.io.points.cloud import AXES, MAP_COORDINATE, PointCloud, canonical_names
from pcdet_lite.io.points.table_header import exact_header, table_columns
from pcdet_lite.structures import UserError

_MAX_TITLE_LINES = 100


def read_table(path: Path, columns: Sequence[str] | None) -> PointCloud:
    first = next(filter(_is_data, islice(iter_lines(path), _MAX_TITLE_LINES)), None)
    lines = iter_lines(path, comments=True)
    above = list(takewhile(lambda line: line != first, lines) if first else islice(lines, _MAX_TITLE_LINES))
    if first is None:
        header, titles = exact_header(above), [line for line in above if not line.is_comment and not _is_count(line)]
        if titles and header is None:
            raise titles[0].error("this is no table of points. Write `x y z` and any features, one point a line.")
        check_claim(path, sum(int(line.text) for line in above if _is_count(line)), 0)
        return PointCloud.from_rows(path, np.zeros((0, len(header or columns or AXES))), header or columns)

    first, names = table_columns(above, first, columns)
    kept: Sequence[int] = range(len(first.fields))
    if names is not None and len(names) == len(first.fields):  # columns of words, such as dates, are no features
        canonical = canonical_names(path, names)
        kept = [i for i, field in enumerate(first.fields) if canonical[i] in AXES or is_number(field or "0")]
        if worded := [name for i, name in enumerate(names) if i not in kept and name != "_"]:
            warn_once(path, "words", f"passing over the column(s) {', '.join(worded)}, which start with no number.")
        names = [names[i] for i in kept]
    counts = [int(line.text) for line in above[-1:] if _is_count(line)]
    rows = _read_numbers(first, kept, scan_counts=counts)
    if counts:
        check_claim(path, sum(counts), len(rows))
        warn_of_surplus(path, sum(counts), len(rows), read_all=True)
    return PointCloud.from_rows(path, rows, names)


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


def _is_data(line: Line) -> bool:
    fields = line.fields
    if line.raw.count("\t") >= 2 and all(map(is_number, fields)):  # its other cells are empty
        return True
    if len(fields) < 3 or is_numbered_header(line):
        return False
    numbers = sum(map(is_number, fields))
    return is_number(fields[0].replace(",", "")) or numbers >= 3 or numbers + fields.count("") == len(fields)


def _is_count(line: Line) -> bool:
    """In a `.pts`, each scan starts with the number of its points."""
    return line.path.suffix.lower() == ".pts" and line.text.isdecimal() and len(line.text) < 20


def _read_numbers(
    first: Line, kept: Sequence[int], count: int | None = None, scan_counts: list[int] | None = None
) -> np.ndarray:
    """[N, len(kept)] float64 from the line `first` on. NumPy reads a regular table fast; the rest go line by line.

    An empty cell is NaN. The counts of a `.pts` file's later scans are appended to `scan_counts`.
    """
    separator, width = find_separator(first.text), len(first.fields)
    try:
        with open_text(first.path) as file, warnings.catch_warnings(action="ignore"):
            rows = np.loadtxt(
                file, comments=None, delimiter=separator, skiprows=first.number - 1, max_rows=count, ndmin=2
            )
        rows = rows.reshape(len(rows), width)
    except ValueError:
        values = array("d")
        for line in islice((line for line in iter_lines(first.path) if line.number >= first.number), count):
            if scan_counts and _is_count(line):
                scan_counts.append(int(line.text))
                continue
            if len(cells := line.cells(width)) != width:
                raise line.error(f"it has {len(cells)} values, but line {first.number} has {width}.") from None
            values.extend(replace(line, fields=[cells[i] or "nan" for i in kept]).numbers())
        rows = np.frombuffer(values).reshape(-1, len(kept))
    check_point_count(first.path, len(rows))
    return rows
