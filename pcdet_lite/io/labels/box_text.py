"""Boxes as text: a line per box, `x y z l w h yaw class`. Results add a score, and tracked results an id after it."""

import math
import re
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pcdet_lite.io.files.atomic import atomic_write
from pcdet_lite.io.files.limits import MAX_BOXES, check_box_count
from pcdet_lite.io.files.notices import warn_once
from pcdet_lite.io.files.text import Line, composed, find_separator, is_number, iter_lines, split_fields
from pcdet_lite.io.files.titles import is_numbered_header
from pcdet_lite.io.labels.base import FileWriter, LabelFormat
from pcdet_lite.io.labels.box_header import GEOMETRY, LAYOUT, Columns, find_columns
from pcdet_lite.io.labels.convention import BoxConvention
from pcdet_lite.io.labels.cuboids import track_number
from pcdet_lite.io.labels.kitti_lines import is_kitti_line, parse_kitti_line, stated_order
from pcdet_lite.structures import NO_TRACK, Boxes, Detections

_QUOTED_OR_COMMENT = re.compile(r'(?<![^\s,;])"(?:[^"]|"")*"|((?<=\s)#|(?<=[,;])#(?=\s))')
_OUR_COLUMNS = (*GEOMETRY, "class", "score", "track_id")
_ID = re.compile(r"-1|\d+")


class _Row(NamedTuple):
    box: list[float]
    name: str
    track_id: int = NO_TRACK


def read_box_text(path: Path, _content: None, convention: BoxConvention) -> Boxes:
    above, body = split_lines(path)
    check_box_count(path, len(body))
    kitti = next(filter(is_kitti_line, body), None)
    columns = None if kitti else find_columns(above, body)
    if not body and not columns and (titles := [line for line in above if not line.is_comment]):
        raise titles[0].error(f"this is no box. Write {LAYOUT}, one box a line.")

    if columns:
        rows = [_parse_columns(line, columns) for line in body]
        convention = replace(convention, yaw_unit=columns.yaw_unit or convention.yaw_unit)
    else:
        order = stated_order(kitti, convention) if kitti else ""
        extras = max((count_extras(line) for line in body if not is_kitti_line(line)), default=0)
        rows = [_Row(*parse_kitti_line(line, order)) if is_kitti_line(line) else _parse(line, extras) for line in body]
    for line, (box, _, _) in zip(body, rows, strict=True):
        if not all(map(math.isfinite, box)) or min(box[3:6]) <= 0:
            raise line.error(f"a box needs finite numbers and sizes above 0, but has {box}. Correct or delete it.")
    ids = [row.track_id for row in rows] if any(row.track_id != NO_TRACK for row in rows) else None
    boxes = Boxes.of([row.box for row in rows], [composed(row.name) for row in rows], track_ids=ids)
    if convention.yaw_unit == "auto" and (np.abs(boxes.geometry[:, 6]) > 4 * np.pi).any():
        warn_once(
            path, "degrees", "its yaws are read as radians, but look like degrees. If so, set data.yaw_unit=degrees."
        )
    return convention.apply(boxes)


def split_lines(path: Path, limit: int = 2 * MAX_BOXES) -> tuple[list[Line], list[Line]]:
    """The titles, comments and headers above the first box, and then the boxes."""
    above: list[Line] = []
    body: list[Line] = []
    for line in islice(iter_lines(path, comments=True), limit):
        if not body and (line.is_comment or _is_title(line)):
            above.append(line)
        elif not line.is_comment:
            body.append(_without_comment(line) if "#" in line.text else line)
    return above, body


def _is_title(line: Line) -> bool:
    return is_numbered_header(line) or (not is_number(line.fields[0]) and sum(map(is_number, line.fields)) < 4)


def _without_comment(line: Line) -> Line:
    for mark in _QUOTED_OR_COMMENT.finditer(line.text):
        text = line.text[: mark.start()].rstrip()
        if mark[1] and len(fields := split_fields(text)) > len(GEOMETRY):
            if line.text[mark.end() :][:1].isdecimal() and not text.endswith((",", ";")):
                raise line.error(
                    f"{line.text[mark.start() :][:40]!r} may be a comment or a part of the class. Put a space after "
                    "the # of a comment, or the whole class in double quotes."
                )
            return replace(line, text=text, fields=fields)
    return line


def _is_decimal(field: str) -> bool:
    return is_number(field) and not field.isalpha() and not field.lstrip("-").replace("_", "").isdecimal()


def _is_quoted(line: Line, field: str) -> bool:
    """Quotes mark a name, except in a line that has them around every field."""
    return not line.text.startswith('"') and _quoted(field) in line.text


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def count_extras(line: Line) -> int:
    """2 if a score and an id follow the class, 1 for a score alone, else 0."""
    words = line.fields[len(GEOMETRY) :]
    if len(words) > 2 and _is_decimal(words[-2]) and _ID.fullmatch(words[-1]):
        return 2
    return int(len(words) > 1 and _is_decimal(words[-1]))


def _parse(line: Line, extras_in_file: int) -> _Row:
    words = line.fields[len(GEOMETRY) :]
    if not words or not is_number(line.fields[0]):
        raise line.error(f"{line.text[:80]!r} is not {LAYOUT}.")
    # A whole number belongs to the name, as in `Type 2`, unless it is a score that a spreadsheet has shortened.
    shortened = len(words) > extras_in_file > 0 and words[-extras_in_file] in ("0", "1")
    extras = count_extras(line) or (extras_in_file if shortened else 0)
    name, track_id = words[: len(words) - extras], track_number(words[-1]) if extras == 2 else NO_TRACK
    if len(name) == 1 and name[0].strip() and _is_quoted(line, name[0]):
        return _Row(line.numbers(0, 7), name[0], track_id)
    if len(name) == 1 and extras < 2:
        name = [_class_name(name[0])]
    extra_columns = len(name) > 1 and (find_separator(line.text) or all(map(is_number, name)))
    if extra_columns or any(map(_is_decimal, name)) or not "".join(name).strip():
        raise line.error(
            f"{' '.join(name)[:80]!r} is no class name. Write {LAYOUT}, and at most a score and a track id after it. "
            "If it is the class, put it in double quotes."
        )
    return _Row(line.numbers(0, 7), " ".join(" ".join(name).split()), track_id)


def _class_name(field: str) -> str:
    """A name stays as typed, but for a class id that numpy.savetxt has written as 1.000e+00."""
    return str(int(float(field))) if _is_decimal(field) and float(field).is_integer() else " ".join(field.split())


def _parse_columns(line: Line, columns: Columns) -> _Row:
    fields, places = line.fields, columns.places
    place, surplus = places["class"], len(fields) - columns.width
    is_ours = [places.get(ours) for ours in _OUR_COLUMNS[: columns.width]] == list(range(columns.width))
    if is_ours and (surplus > 0 or not all(map(is_number, fields[place + 1 : place + 2]))):
        return _parse(line, columns.width - place - 1)  # a name with spaces, or a score that the header does not name
    if surplus > 0 and not find_separator(line.text):
        fields = _join_name(fields, place, place + surplus + 1)
    if not max(place, *(places[ours] for ours in GEOMETRY)) < len(fields) <= columns.width:
        raise line.error(f"it has {len(line.fields)} values, but the header names {columns.width}.")
    if not fields[place]:
        raise line.error("its class is empty. Fill it in, or delete the line.")
    track = fields[places["track_id"]] if places.get("track_id", len(fields)) < len(fields) else None
    box = replace(line, fields=[fields[places[ours]] for ours in GEOMETRY]).numbers()
    return _Row(
        box, fields[place] if _is_quoted(line, fields[place]) else _class_name(fields[place]), track_number(track)
    )


def _join_name(fields: list[str], start: int, stop: int) -> list[str]:
    """Join the words of a name that spaces have split, if they lie between numbers."""
    if any(map(is_number, fields[start:stop])) or not all(map(is_number, fields[stop : stop + 1])):
        return fields
    return [*fields[:start], " ".join(fields[start:stop]), *fields[stop:]]


def write_boxes(path: str | Path, detections: Detections) -> None:
    ids = [""] * len(detections) if detections.track_ids is None else [f" {i}" for i in detections.track_ids]
    lines = [
        f"{' '.join(f'{value:.6f}' for value in box)} {_written(name)} {score:.6f}{track}\n"
        for box, name, score, track in zip(detections.boxes, detections.names, detections.scores, ids, strict=True)
    ]
    with atomic_write(path) as temporary:
        temporary.write_text("".join(lines), encoding="utf-8")


def _written(name: str) -> str:
    """A name, in quotes if it would not read back as it is."""
    words = name.split()
    has_number = any(map(is_number if len(words) > 1 else _is_decimal, words))
    is_plain = not has_number and name == " ".join(words) and not re.search('["#]', name)
    return name if is_plain else _quoted(" ".join(name.splitlines()))


TEXT = LabelFormat("txt", (".txt", ".csv"), lambda _: True, read_box_text, partial(FileWriter, ".txt", write_boxes))
