"""Tell what files hold from a look into a few of them."""

from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from itertools import islice
from pathlib import Path

import numpy as np

from pcdet_lite.io.files.binary import bytes_left, open_file
from pcdet_lite.io.files.text import Line, is_number
from pcdet_lite.io.labels import recognise
from pcdet_lite.io.labels.box_text import count_extras, split_lines
from pcdet_lite.io.labels.kitti_lines import is_kitti_line
from pcdet_lite.structures import UserError

_SAMPLED_FILES = 3
_SAMPLED_LINES = 30
_SAMPLED_BYTES = 1 << 14
_FEW_BYTE_VALUES = 48  # coordinates use nearly all 256


class Content(Enum):
    BOXES = auto()
    RESULTS = auto()  # boxes with scores
    IDS = auto()  # one whole number a point
    EMPTY = auto()
    OTHER = auto()  # points, notes, or a damaged file


def content_of(paths: Sequence[Path]) -> Content:
    """What most of these files hold. They share a folder and a suffix."""
    contents = (content for content in map(_content, paths) if content is not Content.EMPTY)
    votes = Counter(islice(contents, _SAMPLED_FILES))
    return votes.most_common(1)[0][0] if votes else Content.EMPTY


def _content(path: Path) -> Content:
    try:
        match path.suffix.lower():
            case ".json":
                return Content.BOXES if recognise(path)[0] else Content.OTHER
            case ".bin":
                return _binary_content(path)
            case ".npy" | ".label":
                return Content.IDS
        return _text_content(split_lines(path, _SAMPLED_LINES)[1]) if path.stat().st_size else Content.EMPTY
    except UserError:  # it is reported if the file is read
        return Content.OTHER


def _text_content(lines: list[Line]) -> Content:
    if not lines:
        return Content.EMPTY
    if len(lines) > 1 and all(len(line.fields) == 1 and _is_whole(line.fields[0]) for line in lines):
        return Content.IDS
    if all(map(is_kitti_line, lines)):
        return Content.BOXES
    if not all(map(_is_box, lines)):
        return Content.OTHER
    return Content.RESULTS if all(map(count_extras, lines)) else Content.BOXES


def _is_whole(field: str) -> bool:
    return is_number(field) and float(field).is_integer()


def _is_box(line: Line) -> bool:
    """Seven numbers and a word, or a box with a numbered class. KITTI's calibration has a colon after its word."""
    numbers = [float(field) for field in line.fields if is_number(field)]
    if len(numbers) < len(line.fields):
        return len(numbers) >= 7 and not line.fields[0].endswith(":")
    return 8 <= len(numbers) <= 10 and min(numbers[3:6]) > 0 and numbers[7].is_integer() and abs(numbers[6]) <= 360


def _binary_content(path: Path) -> Content:
    """Ids use few byte values, and read as float32 they are mostly vanishingly small."""
    with open_file(path) as file:
        file.seek(max(bytes_left(file) - _SAMPLED_BYTES, 0) // 16 * 8)  # the middle, as a scan may start with zeros
        sample = np.frombuffer(file.read(_SAMPLED_BYTES), np.uint8)
    if not sample.any():
        return Content.EMPTY
    if len(sample) < 12:  # less than one point
        return Content.OTHER
    with np.errstate(invalid="ignore"):
        values = np.abs(sample[: len(sample) // 4 * 4].view(np.float32))
        values = values[values > 0]
        are_lengths = np.count_nonzero((values > 1e-6) & (values < 1e9)) > len(values) / 4
    are_few = len(sample) >= 1000 and len(np.unique(sample)) <= _FEW_BYTE_VALUES
    return Content.IDS if are_few or not are_lengths else Content.OTHER
