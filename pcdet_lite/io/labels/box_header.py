"""The header above a text file's boxes. It is honoured, or refused, or named in a notice."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from pcdet_lite.io.files.notices import warn_once
from pcdet_lite.io.files.text import Line, is_number
from pcdet_lite.io.files.titles import column_names, reads_as_prose, split_unit

LAYOUT = "`x y z l w h yaw class`"
GEOMETRY = ("x", "y", "z", "l", "w", "h", "yaw")
_REQUIRED = (*GEOMETRY, "class")
_CENTER = "(c|t|p|pos|position|loc|location|center|centre|centroid|translation)_?{0}|{0}_?(c|pos|center|centre)"
_SIZE = "[dsl]{0}|(size|dim|dims|dimensions?|extent|scale)_?{0}|{0}_?(size|dim|extent)|(size_|dim_|dimensions?_)?({1})"
_SYNONYMS = {
    **{axis: _CENTER.format(axis) for axis in "xyz"},
    "l": _SIZE.format("x", "length|len"),
    "w": _SIZE.format("y", "width"),
    "h": _SIZE.format("z", "height"),
    "yaw": "(yaw|heading)(_angle)?|r_?z|rot(ation)?_?z",
    "class": "(class|category|label|type|cls|obj_type|object_type)(_?name)?|name",
    "score": "conf|confidence",
    "track_id": "track|trackid|tracking_id",
}
_CLASS_NUMBER = re.compile(r"(class|category|label|type|cls)_?(id|idx|index)")
_CORNER = re.compile(r"[xyz]_?(min|max)|(min|max)_?[xyz]")
_DEGREES = re.compile(r"\bdeg(rees?)?\b|°", re.IGNORECASE)
_ANGLE_UNITS = {"deg": "degrees", "rad": "radians"}


class Columns(NamedTuple):
    places: dict[str, int]  # by our name; `score` and `track_id` may be missing
    width: int
    yaw_unit: str | None


def find_columns(above: Sequence[Line], body: Sequence[Line]) -> Columns | None:
    """The columns that a line above the boxes names. None leaves the boxes in our order."""
    headers = [_Header(line) for line in reversed(above)]
    if header := next((header for header in headers if len(header.known) >= 3 or header.has_corners), None):
        columns = header.columns(body)
        if not (columns and columns.yaw_unit) and _DEGREES.search(header.line.text):
            warn_once(
                header.line.path, "degrees", "its header speaks of degrees. For the yaw, set data.yaw_unit=degrees."
            )
        return columns
    for header in headers:
        fits, is_prose = bool(body) and len(header.names) == len(body[0].fields), reads_as_prose(header.line)
        if fits and not is_prose:
            raise header.refusal("these column names are not known")
        if fits or (body and len(re.findall(r"\w+", header.line.text)) > 3 and not is_prose):
            warn_once(header.line.path, "title", f"line {header.line.number} is taken as a title, above {LAYOUT}.")
    return None


class _Header:
    def __init__(self, line: Line) -> None:
        self.line, self.names = line, column_names(line)
        self.plain, self.units = zip(*map(split_unit, self.names or [""]), strict=True)
        self.known = {ours: places for ours in _SYNONYMS if (places := self._places(ours))}
        self.has_corners = sum(bool(_CORNER.fullmatch(name)) for name in self.plain) >= 3

    def _places(self, ours: str) -> list[int]:
        """The columns that may be this one of ours. Our own name outranks its synonyms."""
        patterns = (ours, _SYNONYMS[ours], *([_CLASS_NUMBER.pattern] if ours == "class" else []))
        matches = ([i for i, name in enumerate(self.plain) if re.fullmatch(pattern, name)] for pattern in patterns)
        places = next(filter(None, matches), [])
        if ours == "class" and [self.plain[place] for place in places] == ["name"]:  # which may be the object's own
            places += [i for i, name in enumerate(self.plain) if _CLASS_NUMBER.fullmatch(name)]
        return places

    def refusal(self, problem: str) -> Exception:
        return self.line.error(f"{problem}: {self.line.text[:120]!r}.\nName the columns {LAYOUT}, in any order.")

    def columns(self, body: Sequence[Line]) -> Columns | None:
        places = {ours: places[0] for ours, places in self.known.items()}
        complete = places.keys() >= set(_REQUIRED)
        if complete and (not body or self._fits(places, body[0])):
            return self._complete(places)
        ordered = [places[ours] for ours in _REQUIRED if ours in places]
        is_sentence = reads_as_prose(self.line) and not (body and len(self.names) == len(body[0].fields))
        if is_sentence and ordered == sorted(ordered):
            return None
        if complete:
            raise body[0].error(f"its {len(body[0].fields)} values do not fit the header {self.line.text[:120]!r}.")
        if self.has_corners:
            raise self.line.error(
                f"these boxes are given by their corners. Write {LAYOUT}: x is (xmin + xmax) / 2, l is xmax - xmin, "
                "and so on, with a yaw of 0."
            )
        if any(places[ours] != place for place, ours in enumerate(_REQUIRED) if ours in places):
            missing = ", ".join(ours for ours in _REQUIRED if ours not in places)
            raise self.refusal(f"the columns are in another order than ours, and none is named {missing}")
        pairs = enumerate(zip(self.names, _REQUIRED, strict=False))
        if guesses := [f"{name} as {ours}" for place, (name, ours) in pairs if place not in ordered]:
            warn_once(self.line.path, "header", f"reading the column {', '.join(guesses)}. Use our names to say so.")
        if len(self.names) < len(_REQUIRED) or not body or len(body[0].fields) > len(self.names):
            return None
        return self._complete(places | {ours: place for place, ours in enumerate(_REQUIRED)})

    def _fits(self, places: dict[str, int], line: Line) -> bool:
        has_all = max(places[ours] for ours in _REQUIRED) < len(line.fields)
        return has_all and all(is_number(line.fields[places[ours]]) for ours in GEOMETRY)

    def _complete(self, places: dict[str, int]) -> Columns:
        for ours, rivals in self.known.items():
            if len(rivals) > 1:
                names = " and ".join(self.names[place] for place in rivals)
                raise self.line.error(f"each of {names} may be the column {ours}. Name the right one {ours}.")
        if len(lengths := {self.units[places[ours]] for ours in GEOMETRY[:6]} - {None}) > 1:
            raise self.line.error(f"it has lengths in {' and '.join(sorted(lengths))}. Give all in the scan's unit.")
        if lengths - {"m"}:
            warn_once(self.line.path, "units", f"it is in {lengths.pop()}, which must be its scan's unit too.")
        if unused := [name for place, name in enumerate(self.names) if name and place not in places.values()]:
            warn_once(self.line.path, "columns", f"passing over the column(s) {', '.join(unused)}.")
        return Columns(places, len(self.names), _ANGLE_UNITS.get(self.units[places["yaw"]]))
