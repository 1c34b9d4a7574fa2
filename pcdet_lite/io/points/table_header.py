"""Name the columns of a table of points from the lines above it. A header that is not understood is refused."""

import re
from collections.abc import Sequence
from dataclasses import replace

from pcdet_lite.io.files.notices import warn_once
from pcdet_lite.io.files.text import Line, find_separator
from pcdet_lite.io.files.titles import column_names, is_numbered_header, reads_as_prose, split_unit
from pcdet_lite.io.points.cloud import AXES, canonical_names, default_columns
from pcdet_lite.structures import UserError

_PLACE = r"(?:p|pt|pos|position|point|points|coord|coords|coordinate|location|loc)"
_SURVEY_NAMES = {"x": "east|easting|e", "y": "north|northing|n", "z": "elev|elevation|height|h|alt|altitude|up|rl"}
_AXIS_NAMES = [  # the first pattern that names a column wins
    {axis: axis for axis in AXES},
    {axis: f"{_PLACE}_?{axis}|{axis}_?{_PLACE}|{_PLACE}_{index}" for index, axis in enumerate(AXES)},
    _SURVEY_NAMES,
]


def exact_header(above: Sequence[Line]) -> list[str] | None:
    """The last of these lines that names x, y and z as every format may."""
    for line in reversed(above):
        names = column_names(line)
        if set(AXES) <= {canonical_names(line.path, [name])[0] for name in names}:
            return names
    return None


def table_columns(
    above: Sequence[Line], first: Line, stated: Sequence[str] | None
) -> tuple[Line, Sequence[str] | None]:
    """The first line of data with its empty cells, and the columns' names. None, if nothing names them."""
    if (names := exact_header(above)) is not None:
        first = replace(first, fields=first.cells(len(names)))
        if len(names) != len(first.fields):
            raise first.error(f"{len(first.fields)} values lie under the {len(names)} names [{', '.join(names)}].")
        for line in above:
            units = [split_unit(f"x_{name}")[1] for name in column_names(line)]  # a row of units under the names
            if unit := next((unit for unit in ("cm", "mm", "ft") if units.count(unit) >= len(AXES)), None):
                _report_unit(line, unit)
        return first, names
    if stated is not None:
        return replace(first, fields=first.cells(len(stated))), stated
    for line in reversed(above):
        names = column_names(line)
        if len(cells := first.cells(len(names))) != len(names):
            if _with_axes(line, names):
                raise first.error(f"{len(cells)} values lie under the {len(names)} names [{', '.join(names)}].")
        elif is_numbered_header(line):
            index = ["_"] * (not names[0])
            return replace(first, fields=cells), index + default_columns(len(names) - len(index))
        elif renamed := _with_axes(line, names):
            return replace(first, fields=cells), renamed
        elif not reads_as_prose(line) or (len(names) > len(AXES) and _shares_separator(line, first)):
            _report_unknown(line, names)
        if len(cells) == len(names) > len(AXES) or (len(names) > len(cells) > len(AXES) and not reads_as_prose(line)):
            message = (
                f"{line.text[:60]!r} is taken as a title, above x, y and z. If it names columns, set data.columns."
            )
            warn_once(line.path, "header", message)
    return first, None


def _shares_separator(line: Line, first: Line) -> bool:
    return find_separator(line.text) == find_separator(first.text) is not None


def _with_axes(line: Line, names: list[str]) -> list[str] | None:
    """The names with x, y and z in place of such as `East` and `pos_x [ft]`, if all three are found."""
    plain, units = zip(*map(split_unit, names), strict=True) if names else ((), ())
    renamed, places = list(names), []
    for axis in AXES:
        found = ([i for i, name in enumerate(plain) if re.fullmatch(kind[axis], name)] for kind in _AXIS_NAMES)
        if len(candidates := next(filter(None, found), [])) != 1:
            return None
        renamed[candidates[0]] = axis
        places += candidates
    if len(stated := {units[place] for place in places} - {None}) > 1 or stated & {"deg", "rad"}:
        raise line.error(f"x, y and z must share one unit of length, but are [{', '.join(names[i] for i in places)}].")
    if stated - {"m"}:
        _report_unit(line, stated.pop())
    return renamed


def _report_unit(line: Line, unit: str) -> None:
    warn_once(
        line.path, "units", f"it is in {unit}. Its coordinates are kept as they are, so give its labels in that unit."
    )


def _report_unknown(line: Line, names: list[str]) -> None:
    """Three words over three columns may be a title, and can only be x, y and z in some order."""
    if len(names) == len(AXES) and not find_separator(line.text) and "\t" not in line.text:
        message = f"its columns are read as x, y and z, under {line.text[:60]!r}. data.columns sets another order."
        warn_once(line.path, "header", message)
        return
    raise UserError(
        f"The header of {line.path} does not name x, y and z: it has [{', '.join(names)[:200]}].\n"
        "Name every column in data.columns, with _ for one to pass over, as in data.columns=[_,x,y,z]."
    )
