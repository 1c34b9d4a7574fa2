"""Text files as numbered lines of fields, however they were saved."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from io import TextIOWrapper
from pathlib import Path
from typing import TextIO

from pcdet_lite.io.files.binary import open_file
from pcdet_lite.io.files.limits import MAX_COLUMNS
from pcdet_lite.structures import UserError

_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # a spreadsheet's #DIV/0! is a bad value, not a comment
_MAX_LINE = 100 * MAX_COLUMNS  # characters
_WORD = re.compile(r'"((?:[^"]|"")*)"|(\S+)')


@dataclass(frozen=True)
class Line:
    path: Path
    number: int  # from 1, as an editor counts
    text: str  # without the space around it
    fields: list[str]  # never empty
    raw: str = ""  # with that space, since a tab there may part an empty cell

    @property
    def is_comment(self) -> bool:
        return bool(_COMMENT.match(self.text))

    def error(self, problem: str) -> UserError:
        return UserError(f"{self.path}, line {self.number}: {problem}")

    def cells(self, width: int) -> list[str]:
        """The fields, with the empty cells that bring them to `width`, if the line's separators show so many."""
        if len(self.fields) >= width:
            return self.fields
        if separator := find_separator(self.text):
            return self.fields + [""] * (width - len(self.fields)) * (self.text.count(separator) >= width - 1)
        cells, fields = self.raw.rstrip("\r\n").split("\t"), iter(self.fields)
        if len(cells) == width and sum(bool(cell.strip()) for cell in cells) == len(self.fields):
            return [next(fields) if cell.strip() else "" for cell in cells]
        return self.fields

    def numbers(self, start: int = 0, stop: int | None = None) -> list[float]:
        """`fields[start:stop]` as floats, NaN and infinity included."""
        values = []
        for field in self.fields[start:stop]:
            try:
                values.append(float(field))
            except ValueError:
                raise self.error(f"{field[:40]!r} is not a number. Write numbers like -1234.5.") from None
        return values


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    with open_file(path) as file, TextIOWrapper(file, encoding="utf-8-sig") as text:
        try:
            yield text
        except UnicodeDecodeError:
            raise UserError(f"{path} is not UTF-8 text. If it is a text file, save it again as UTF-8.") from None


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()


def iter_lines(path: str | Path, comments: bool = False) -> Iterator[Line]:
    """The lines that hold something. Blank ones and empty spreadsheet rows are passed over, as are `#` comments."""
    path = Path(path)
    with open_text(path) as file:
        for number, raw in enumerate(iter(partial(file.readline, _MAX_LINE), ""), 1):
            text = raw.strip()
            is_comment = bool(_COMMENT.match(text))
            fields = split_fields(text) if comments or not is_comment else []
            if len(raw) == _MAX_LINE or (len(fields) > MAX_COLUMNS and not is_comment):
                raise UserError(
                    f"{path}, line {number}: it is longer than the limit of {MAX_COLUMNS:,} columns or {_MAX_LINE:,} "
                    "characters. Write one point or box a line, as numpy.savetxt does with column_stack([x, y, z])."
                )
            if fields:
                yield Line(path, number, text, fields, raw)


def read_lines(path: str | Path) -> list[Line]:
    return list(iter_lines(path))


def split_fields(text: str) -> list[str]:
    """Split at semicolons, commas, or spaces and tabs. Quotes and empty fields at the end are dropped."""
    separator = find_separator(text)
    if separator != "," and "," in text and not re.search(r"\d\.\d", text):
        text = re.sub(r"(?<=\d),(?=\d)", ".", text)  # decimal commas
    if separator is None:
        if '"' not in text:
            return text.split()
        return [quoted.replace('""', '"') or bare for quoted, bare in _WORD.findall(text)]
    cells = text.split(separator)
    if '"' in text and len(text) < csv.field_size_limit():
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    fields = [cell.strip() for cell in cells]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def find_separator(text: str) -> str | None:
    """The separator of one line; None stands for any run of spaces and tabs."""
    for separator in ";,":
        # Between three numbers in a row that spaces part, commas are decimal marks.
        if text.count(separator) >= 2 and not re.search(r"\d\s+[-+.]?\d\S*(?<=\d)\s+[-+.]?\d", text):
            return separator
    return None


def composed(name: str) -> str:
    """macOS writes an accent as a letter of its own, so two names that look alike may differ."""
    return unicodedata.normalize("NFC", name)


def is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def as_spreadsheet_text(cell: str) -> str:
    """A cell of a CSV file, with an apostrophe first if a spreadsheet would run it as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r")) else cell
