"""The lines above a table: tell a header from a title, and split it into names and units."""

import re

from pcdet_lite.io.files.text import Line, find_separator, split_fields

_UNITS = {
    "m": "m|met(?:re|er)s?",
    "cm": "cm",
    "mm": "mm",
    "ft": "ft|feet|us_?ft|ft_?us",
    "deg": "deg|degrees?",
    "rad": "rad|radians?",
}
_PROSE = re.compile(
    r"\b(the|an|of|by|from|with|on|in|at|for|and|is|are|my|this|scan|cloud|lidar|survey|file|frame|boxes|"
    r"export(ed)?|generated|created|saved|\d+)\b|[.!?]$|:\s|\s-\s",
    re.IGNORECASE,
)


def column_names(line: Line) -> list[str]:
    """A header's cells. NumPy puts `#` before them, CloudCompare `//`, and people `format:` or brackets."""
    text = re.sub(r"^[#/%\s]*(\w[\w ]*:\s+)?", "", line.text)
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    if text.count("\t") >= 2 and not find_separator(text):
        return [""] * line.raw.startswith("\t") + [name.strip(' "') for name in text.split("\t")]
    return split_fields(re.sub(r"(?<=\w) +(?=[(\[])", "", text))  # in `X (m)`, the unit is no column


def split_unit(name: str) -> tuple[str, str | None]:
    """`Pos X [ft]` becomes `pos_x` and `ft`."""
    plain = re.sub(r"[\W_]+", "_", name.lower().replace("°", " deg")).strip("_")
    for unit, spellings in _UNITS.items():
        if match := re.fullmatch(f"(.+)_(?:{spellings})", plain):
            return match[1], unit
    return plain, None


def reads_as_prose(line: Line) -> bool:
    """Whether a line has a title's words or punctuation. One that is parted into cells may still be a sentence."""
    cells = column_names(line)
    in_cells = find_separator(line.text) or "\t" in line.text
    return bool(_PROSE.search(" ".join(cells))) and not (in_cells and all(" " not in cell for cell in cells))


def is_numbered_header(line: Line) -> bool:
    """pandas heads unnamed columns `0,1,2`, after an empty cell if it also writes the index."""
    names = line.fields[not line.fields[0] :]
    numbered = len(names) >= 3 and names == [str(index) for index in range(len(names))]
    return line.number == 1 and numbered and find_separator(line.text) is not None
