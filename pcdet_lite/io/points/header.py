"""What PCD and PLY share: a header of text lines, then records of the types that it lists."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pcdet_lite.io.files.binary import bytes_left
from pcdet_lite.io.files.limits import check_claim, warn_of_surplus
from pcdet_lite.structures import UserError

_MAX_LINES = 10_000
_MAX_LINE_BYTES = 1 << 16


def read_header(path: Path, file: BinaryIO, last: str) -> list[list[str]]:
    """The words of each line, blank ones too, up to the line that starts with `last`."""
    lines: list[list[str]] = []
    for line in islice(_lines(file), _MAX_LINES):
        lines.append(line.decode("utf-8-sig", "replace").split())
        if lines[-1] and lines[-1][0].lower() == last.lower():
            return lines
    raise damaged_header(path, f"it has no {last} line")


def _lines(file: BinaryIO) -> Iterator[bytes]:
    """The file stands after each line that is yielded. Lines end as the first does: with LF, or with CR alone."""
    start = file.readline(_MAX_LINE_BYTES)
    file.seek(0)
    if not re.match(rb"[^\r\n]*\r+[^\r\n]", start):
        yield from iter(partial(file.readline, _MAX_LINE_BYTES), b"")
        return
    for line in re.finditer(rb"[^\r]*\r", file.read(_MAX_LINE_BYTES)):
        file.seek(line.end())
        yield line[0]


def damaged_header(path: Path, problem: str) -> UserError:
    return UserError(f"The header of {path} cannot be read: {problem}. Copy or export the file again.")


def read_records(path: Path, file: BinaryIO, count: int, types: Sequence[np.dtype], *, last: bool) -> list[np.ndarray]:
    """The columns of the next `count` binary records. `last`: only padding may follow them."""
    record = np.dtype([(f"f{index}", dtype) for index, dtype in enumerate(types)])
    check_claim(path, count, bytes_left(file) // record.itemsize)
    records = np.fromfile(file, record, count)
    if last and (spare := bytes_left(file) // record.itemsize) and file.read(_MAX_LINE_BYTES).strip(b"\0\r\n"):
        warn_of_surplus(path, count, count + spare)
    return [records[f"f{index}"] for index in range(len(types))]
