"""What PCD and PLY share: a header of text lines, then records of the types that it lists."""

from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pcdet_lite.io.files.binary import bytes_left
from pcdet_lite.io.files.limits import check_claim
from pcdet_lite.structures import UserError

_MAX_LINES = 10_000
_MAX_LINE_BYTES = 1 << 16


def read_header(path: Path, file: BinaryIO, last: str) -> list[list[str]]:
    """The words of each line, blank ones too, up to the line that starts with `last`."""
    lines: list[list[str]] = []
    while len(lines) < _MAX_LINES and (line := file.readline(_MAX_LINE_BYTES)):
        lines.append(line.decode("utf-8-sig", "replace").split())
        if lines[-1] and lines[-1][0].lower() == last.lower():
            return lines
    raise damaged_header(path, f"it has no {last} line")


def damaged_header(path: Path, problem: str) -> UserError:
    return UserError(f"The header of {path} cannot be read: {problem}. Copy or export the file again.")


def read_records(path: Path, file: BinaryIO, count: int, types: Sequence[np.dtype]) -> list[np.ndarray]:
    """The columns of the next `count` binary records."""
    record = np.dtype([(f"f{index}", dtype) for index, dtype in enumerate(types)])
    check_claim(path, count, bytes_left(file) // record.itemsize)
    records = np.fromfile(file, record, count)
    return [records[f"f{index}"] for index in range(len(types))]
