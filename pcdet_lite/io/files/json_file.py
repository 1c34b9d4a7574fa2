"""JSON files, checked against the layout that a format expects."""

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from pcdet_lite.io.files.atomic import atomic_write
from pcdet_lite.io.files.text import read_text
from pcdet_lite.structures import UserError

T = TypeVar("T")


def read_json(path: str | Path) -> Any:
    text = read_text(Path(path))
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}). Export it again.") from None
    except (RecursionError, ValueError):
        raise UserError(f"{path} is nested too deeply, or holds an endless number. Export it again.") from None


def validate(where: str | Path, layout: TypeAdapter[T], content: object) -> T:
    try:
        return layout.validate_python(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in first["loc"]).lstrip(".")
        found = "" if isinstance(first["input"], dict | list) else f", but is {first['input']!r:.40}"
        raise UserError(f"{where}, {place or 'top level'}: {first['msg']}{found}. Correct or delete it.") from None


def write_json(path: Path, content: object) -> None:
    with atomic_write(path) as temporary:
        temporary.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
