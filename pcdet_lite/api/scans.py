"""The scans that a command's `input` stands for: point files, or the clouds of recordings."""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import PositiveFloat, PositiveInt

from pcdet_lite import io
from pcdet_lite.api.result_files import origin_of
from pcdet_lite.config.instantiate import validate
from pcdet_lite.config.nested import Config
from pcdet_lite.io.frame_names import in_time_order, natural_order
from pcdet_lite.io.layout import sort_files
from pcdet_lite.io.points import read_as_trained
from pcdet_lite.io.recordings import find_recordings, is_ros2_folder, require_recordings, storage_files
from pcdet_lite.io.timeline import Moment, moments_of
from pcdet_lite.structures import Scene, UserError
from pcdet_lite.structures.integers import ceil_div

log = logging.getLogger(__name__)

Reader = Callable[[Path], Scene]


@dataclass(frozen=True)
class Scan:
    name: Path  # below the input, with a suffix; its folder is its sequence
    file: Path  # the point file or the recording that holds it
    origin: str  # a digest of the files that its result depends on
    read: Callable[[], Scene]
    moment: Moment | None  # if the selection is timed


@dataclass(frozen=True)
class Scans:
    scans: Iterable[Scan]  # a list, unless they are known only as they are read
    count: int
    files: Sequence[Path]  # the inputs, which no result may replace


@dataclass(frozen=True)
class Selection:
    """Which scans to take, by the keys that `predict` and `extract` share."""

    source: Path
    output: Path
    topic: str | None
    every: int
    rate: float | None
    timed: bool  # whether the scans' times and poses are needed

    @classmethod
    def of(cls, config: Config, timed: bool = False) -> "Selection":
        source, output = (Path(config[key]).expanduser() for key in ("input", "output"))
        if not source.exists():
            raise UserError(f"input is {source}, which does not exist.")
        topic, every = validate(str | None, config["topic"], "topic"), validate(PositiveInt, config["every"], "every")
        return cls(source, output, topic, every, validate(PositiveFloat | None, config.get("rate"), "rate"), timed)

    @property
    def results_inside(self) -> Path | None:
        return self.output if self.source.resolve() in self.output.resolve().parents else None


def find_scans(selection: Selection, reader: Reader) -> Scans:
    """Each folder's point files in natural order or, if there are none, the clouds of its recordings."""
    source, recordings = selection.source, find_recordings(selection.source, selection.results_inside)
    files, labels = sort_files(source, without=selection.results_inside) if source.is_dir() else ([source], [])
    if recordings and (source.is_file() or recordings == [source] or not files):
        return recorded_scans(selection, recordings)
    if not files:
        raise UserError(f"{source} holds no point file ({', '.join(io.POINT_SUFFIXES)}), and no recording.")
    if selection.topic is not None:
        raise UserError(f"topic is for recordings, but {source} holds point files. Leave it out.")
    if labels:
        log.info(f"Passing over {len(labels):,} file(s) that are labels or notes, such as {labels[0]}.")
    if recordings:
        log.warning(f"Passing over {len(recordings):,} recording(s), such as {recordings[0]}. Give one as the input.")

    files.sort(key=lambda path: (natural_order(str(path.parent)), path.parent))
    base, scans = source if source.is_dir() else source.parent, []
    for _, group in itertools.groupby(files, lambda path: path.parent):
        paths = in_time_order(list(group))
        moments: Sequence[Moment | None] = [None] * len(paths)
        if selection.timed:
            moments = moments_of(paths, selection.rate) if source.is_dir() else [Moment(0.0, None)]
        for path, moment in list(zip(paths, moments, strict=True))[:: selection.every]:
            scans.append(Scan(path.relative_to(base), path, origin_of(path), partial(reader, path), moment))
    return Scans(scans, len(scans), files)


def recorded_scans(selection: Selection, paths: Sequence[Path], own_names: bool = False) -> Scans:
    """The clouds of these recordings, named by their stamps. Those of a folder of recordings get a subfolder each."""
    require_recordings()
    from pcdet_lite.io.recordings.recording import Recording

    source, every, rate = selection.source, selection.every, selection.rate
    for path in paths:
        whole = path.parent if path.is_file() and is_ros2_folder(path.parent) else path
        if selection.output.resolve().is_relative_to(whole.resolve()):
            raise UserError(f"output lies in the recording {whole}. Choose a folder outside it.")
    recordings = [Recording(path, selection.topic) for path in paths]
    files = {path: storage_files(path) if path.is_dir() else [path] for path in paths}

    def scans() -> Iterator[Scan]:
        for recording in recordings:
            path, origin = recording.path, origin_of(*files[recording.path])
            folder = path.relative_to(source) if source in path.parents else Path()
            folder = folder.with_suffix("") if folder.name and path.is_file() else folder
            for index, scan in enumerate(recording.scans(every, selection.timed)):
                moment = Moment(index * every / rate if rate else scan.stamp / 1e9, scan.pose)
                yield Scan(folder / f"{scan.name}.pcd", path, origin, partial(scan.read, own_names), moment)

    count = sum(ceil_div(recording.count, every) for recording in recordings)
    return Scans(scans(), count, [file for own in files.values() for file in own])


def read_scan(path: Path, columns: Sequence[str] | None, trained_columns: Sequence[str] | None) -> Scene:
    """A point file. If it names no columns, it has the user's `columns`, or else those of the training data."""
    cloud = io.read_points(path, columns=columns) if columns else read_as_trained(path, trained_columns)
    return Scene(str(path), cloud.xyz, cloud.features)
