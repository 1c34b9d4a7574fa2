"""The scans that a command's `input` stands for."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pcdet_lite import io
from pcdet_lite.api.result_files import origin_of
from pcdet_lite.io.frame_names import natural_order
from pcdet_lite.io.layout import sort_files
from pcdet_lite.io.points import read_as_trained
from pcdet_lite.structures import Scene, UserError

log = logging.getLogger(__name__)

Reader = Callable[[Path], Scene]


@dataclass(frozen=True)
class Scan:
    name: Path  # below the input, with a suffix; its folder is its sequence
    file: Path  # the point file or the recording that holds it
    origin: str  # a digest of the files that its result depends on
    read: Callable[[], Scene]


@dataclass(frozen=True)
class Scans:
    scans: Iterable[Scan]  # a list, unless they are known only as they are read
    count: int
    files: Sequence[Path]  # the inputs, which no result may replace


def find_scans(source: Path, output: Path, reader: Reader) -> Scans:
    """Each folder's point files in natural order. Results that lie inside the input are no scans."""
    files = _point_files(source, output)
    files.sort(key=lambda path: (natural_order(str(path.parent)), natural_order(path.stem)))
    base = source if source.is_dir() else source.parent
    scans = [Scan(path.relative_to(base), path, origin_of(path), partial(reader, path)) for path in files]
    return Scans(scans, len(scans), files)


def read_scan(path: Path, columns: Sequence[str] | None, trained_columns: Sequence[str] | None) -> Scene:
    """A point file. If it names no columns, it has the user's `columns`, or else those of the training data."""
    cloud = io.read_points(path, columns=columns) if columns else read_as_trained(path, trained_columns)
    return Scene(str(path), cloud.xyz, cloud.features)


def _point_files(source: Path, output: Path) -> list[Path]:
    if source.is_file():
        return [source]
    if not source.is_dir():
        raise UserError(f"input is {source}, which does not exist.")
    results_inside = source.resolve() in output.resolve().parents
    scans, labels = sort_files(source, without=output if results_inside else None)
    if not scans:
        raise UserError(f"{source} holds no point file ({', '.join(io.POINT_SUFFIXES)}).")
    if labels:
        log.info(f"Passing over {len(labels):,} file(s) that are labels or notes, such as {labels[0]}.")
    return scans
