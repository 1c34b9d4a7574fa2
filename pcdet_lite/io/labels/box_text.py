"""Boxes as text: a line per box, `x y z l w h yaw class`, and then a score in predictions.

labelCloud's `kitti_untransformed` lines are read too, where its `_classes.json` vouches for them.
"""

import math
from dataclasses import replace
from itertools import dropwhile, islice
from pathlib import Path

import numpy as np

from pcdet_lite.io.files.atomic import atomic_write
from pcdet_lite.io.files.limits import MAX_BOXES, check_box_count
from pcdet_lite.io.files.notices import warn_once
from pcdet_lite.io.files.text import Line, composed, find_separator, is_number, iter_lines
from pcdet_lite.io.labels.convention import BoxConvention
from pcdet_lite.io.labels.labelcloud import CLASSES_FILE, read_settings
from pcdet_lite.io.points.cloud import plain_name
from pcdet_lite.structures import Boxes, Detections

_LAYOUT = "`x y z l w h yaw class`"
_COLUMN_NAMES = (
    ("x", "cx"),
    ("y", "cy"),
    ("z", "cz"),
    ("l", "length", "dx"),
    ("w", "width", "dy"),
    ("h", "height", "dz"),
    ("yaw", "heading"),
    ("class", "name", "label", "category", "type"),
)
_KITTI_NUMBERS = 14


def read_box_text(path: Path, convention: BoxConvention) -> Boxes:
    lines = list(islice(iter_lines(path), 2 * MAX_BOXES))
    body = list(dropwhile(_is_title, lines))
    check_box_count(path, len(body))
    headers = [line for line in lines[: len(lines) - len(body)] if len(_places(line)) >= 3]
    if headers:
        body = _in_our_order(headers[-1], body)
    elif lines and not body:
        raise lines[0].error(f"this is no box. Write {_LAYOUT}, one box a line.")

    scored = any(len(line.fields) > 8 and _is_decimal(line.fields[-1]) for line in body)
    parsed = [_parse_kitti(line) if _is_kitti(line) else _parse(line, scored) for line in body]
    for line, (box, _) in zip(body, parsed, strict=True):
        if not all(map(math.isfinite, box)) or min(box[3:6]) <= 0:
            raise line.error(f"a box needs finite numbers and sizes above 0, but has {box}. Correct or delete it.")
    boxes = Boxes.of([box for box, _ in parsed], [composed(name) for _, name in parsed])
    if convention.yaw_unit == "auto" and (np.abs(boxes.geometry[:, 6]) > 4 * np.pi).any():
        warn_once(
            path, "degrees", "its yaws are read as radians, but look like degrees. If so, set data.yaw_unit=degrees."
        )
    return convention.apply(boxes)


def _is_title(line: Line) -> bool:
    return not is_number(line.fields[0]) and sum(map(is_number, line.fields)) < 4


def _places(line: Line) -> dict[int, int]:
    """Where a header puts each of our columns that it names."""
    names = [plain_name(field) for field in line.fields]
    return {ours: i for i, name in enumerate(names) for ours, synonyms in enumerate(_COLUMN_NAMES) if name in synonyms}


def _in_our_order(header: Line, body: list[Line]) -> list[Line]:
    places = _places(header)
    if len(places) < len(_COLUMN_NAMES):
        if any(ours != theirs for ours, theirs in places.items()):
            raise header.error(f"the columns are in another order than {_LAYOUT}. Reorder them, or use these names.")
        return body
    order = [places[ours] for ours in range(len(places))]
    if order == list(range(len(places))) and [plain_name(name) for name in header.fields[8:]] in ([], ["score"]):
        return body
    for line in body:
        if not max(order) < len(line.fields) <= len(header.fields):
            raise line.error(f"it has {len(line.fields)} values, but the header names {len(header.fields)}.")
    return [replace(line, fields=[line.fields[i] for i in order]) for line in body]


def _is_decimal(field: str) -> bool:
    return is_number(field) and not field.isalpha() and not field.lstrip("-").isdecimal()


def _parse(line: Line, scored: bool) -> tuple[list[float], str]:
    words = line.fields[7:]
    if not words or not is_number(line.fields[0]):
        raise line.error(f"{line.text[:80]!r} is not {_LAYOUT}.")
    # A whole number belongs to the name, as in `Type 2`, unless it is a score that a spreadsheet has shortened.
    if len(words) > 1 and (_is_decimal(words[-1]) or (scored and words[-1] in ("0", "1"))):
        words = words[:-1]
    if len(words) == 1 and is_number(words[0]) and float(words[0]).is_integer():
        words = [str(int(float(words[0])))]  # a class id, which numpy.savetxt writes as 1.000e+00
    extra_columns = len(words) > 1 and (find_separator(line.text) or all(map(is_number, words)))
    if extra_columns or any(map(_is_decimal, words)) or not "".join(words).strip():
        raise line.error(f"{' '.join(words)[:80]!r} is no class name. Write {_LAYOUT}, and at most a score after it.")
    return line.numbers(0, 7), " ".join(" ".join(words).split())


def _is_kitti(line: Line) -> bool:
    fields = line.fields
    return len(fields) > _KITTI_NUMBERS and not is_number(fields[0]) and all(map(is_number, fields[-_KITTI_NUMBERS:]))


def _parse_kitti(line: Line) -> tuple[list[float], str]:
    if read_settings(line.path.parent).format != "kitti_untransformed":
        raise line.error(
            "this is a KITTI label, in a camera's frame. Use data=kitti, which reads the calibration. If it is "
            f"labelCloud's kitti_untransformed, put labelCloud's {CLASSES_FILE} beside it."
        )
    height, width, length, x, y, z, yaw = line.numbers(-7)
    return [x, y, z, length, width, height, yaw], " ".join(line.fields[:-_KITTI_NUMBERS])


def write_boxes(path: str | Path, detections: Detections) -> None:
    lines = []
    for box, name, score in zip(detections.boxes, detections.names, detections.scores, strict=True):
        words = name.split()
        # Quotes keep a number within a name from being read as a score.
        label = f'"{name}"' if len(words) > 1 and any(map(is_number, words)) else name
        lines.append(f"{' '.join(f'{value:.6f}' for value in box)} {label} {score:.6f}\n")
    with atomic_write(path) as temporary:
        temporary.write_text("".join(lines), encoding="utf-8")
