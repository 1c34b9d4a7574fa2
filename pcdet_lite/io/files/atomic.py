"""Writes that leave the old file or the new one, never half of either."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pcdet_lite.structures import UserError


@contextmanager
def atomic_write(path: str | Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` if the block succeeds. Missing folders are made.

    It lies beside the target, as a rename cannot cross file systems, and keeps the suffix, from which libraries choose
    the format. The caller creates it, so it gets the usual permissions.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def check_output(path: Path, inputs: Iterable[Path | None], overwrite: bool) -> None:
    """Refuse to replace an input or a folder, and any other file without `overwrite`."""
    if path.is_dir():
        raise UserError(f"output is {path}, which is a folder. Name a file.")
    if path.exists() and any(source and source.exists() and path.samefile(source) for source in inputs):
        raise UserError(f"{path} is an input, and the result would replace it. Choose another output.")
    if path.exists() and not overwrite:
        raise UserError(f"{path} exists. Choose another output, or replace it with overwrite=true.")
