"""Choose how `predict` writes its results."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from pcdet_lite.config.nested import Config
from pcdet_lite.data.datasets.folder_point_labels import LABEL_COLUMNS
from pcdet_lite.io.frame_names import id_prefix
from pcdet_lite.io.labels import LABEL_FORMATS
from pcdet_lite.io.labels.base import FileWriter
from pcdet_lite.io.labels.convention import OUR_CONVENTION, BoxConvention
from pcdet_lite.io.labels.point_labels import write_point_labels
from pcdet_lite.io.points.cloud import plain_name
from pcdet_lite.io.points.pcd import write_pcd
from pcdet_lite.io.recordings import require_recordings
from pcdet_lite.structures import Scene, Segmentation, UserError

log = logging.getLogger(__name__)


class Writer(Protocol):
    """The methods of a `BoxWriter`, for results of any kind."""

    def files(self, name: Path) -> list[Path]: ...

    def shared_files(self, names: Iterable[Path]) -> list[Path]: ...

    def write(self, name: Path, scene: Scene, result: Any, /) -> None: ...

    def finish(self) -> None: ...


def box_writer(config: Config, output: Path, trained_on: Config) -> Writer:
    """The writer that `format` names. `trained_on` is the checkpoint's data section."""
    if (name := config["format"] or "txt") == "mcap":
        return _mcap_writer(output)
    if name not in LABEL_FORMATS:
        raise UserError(f"format cannot be {name!r}. Choose one of {', '.join(LABEL_FORMATS)}, mcap.")
    if name == "txt":
        _warn_of_convention(trained_on)
    writer = LABEL_FORMATS[name].write(output)
    if config["save_scans"] and isinstance(writer, FileWriter):  # the others write the scans anyway
        return ScanWriter(output, writer, *LABEL_FORMATS[name].folders)
    return writer


def label_writer(config: Config, source: Path, output: Path, trained_on: Config) -> Writer:
    if (
        config["format"] not in (None, "label", "las", "mcap")
        or config["score_threshold"] is not None
        or config["track"]
    ):
        raise UserError(
            "This model labels points, so format is label, las or mcap. Leave out any other, score_threshold and track."
        )
    if config["format"] == "mcap":
        return _mcap_writer(output)
    if config["save_scans"]:
        return ScanWriter(output, PointLabelWriter(output, {config["format"] or "label"}, LABEL_COLUMNS))
    kinds = {config["format"]} if config["format"] else {"label", "las"}
    if not config["format"] and output.resolve() == (source if source.is_dir() else source.parent).resolve():
        kinds = {"label"}  # a labelled copy would take its scan's place
    column = trained_on.get("label_column")
    return PointLabelWriter(output, kinds, [plain_name(column), *LABEL_COLUMNS] if column else LABEL_COLUMNS)


@dataclass(frozen=True)
class PointLabelWriter:
    """Writes `STEM.label`, and a labelled copy of a LAS or LAZ."""

    output: Path
    kinds: set[str]
    columns: Sequence[str]  # the fields of a LAS that may take the ids, the first choice first

    def files(self, name: Path) -> list[Path]:
        is_las = name.suffix.lower() in (".las", ".laz")
        if self.kinds == {"las"} and not is_las:
            raise UserError(f"format=las labels a copy of a LAS or LAZ file, but {name} is neither. Leave it out.")
        files = [self.output / name.with_suffix(".label")] if "label" in self.kinds else []
        return [*files, self.output / name] if is_las and "las" in self.kinds else files

    def shared_files(self, names: Iterable[Path]) -> list[Path]:
        return []

    def write(self, name: Path, scene: Scene, segmentation: Segmentation) -> None:
        for target in self.files(name):
            if target.suffix == ".label":
                write_point_labels(target, segmentation.ids)
            else:
                from pcdet_lite.io.points.las import write_labelled_las  # laspy is slow to import

                write_labelled_las(Path(scene.frame_id), target, segmentation, self.columns)

    def finish(self) -> None:
        pass


@dataclass(frozen=True)
class ScanWriter:
    """Writes each scan as a PCD, and has `labels` write its result. Each goes into its folder within the sequence's."""

    output: Path
    labels: Writer | None = None
    scan_folder: str = ""
    label_folder: str = ""

    def files(self, name: Path) -> list[Path]:
        scan = self.output / _within(self.scan_folder, name).with_suffix(".pcd")
        return [scan, *(self.labels.files(_within(self.label_folder, name)) if self.labels else [])]

    def shared_files(self, names: Iterable[Path]) -> list[Path]:
        return []

    def write(self, name: Path, scene: Scene, result: Any) -> None:
        write_pcd(self.files(name)[0], scene, keep_missed=isinstance(result, Segmentation))
        if self.labels:
            self.labels.write(_within(self.label_folder, name), scene, result)

    def finish(self) -> None:
        pass


def _within(folder: str, name: Path) -> Path:
    return Path(id_prefix(name.parent.parts), folder, name.name) if folder else name


def _mcap_writer(output: Path) -> Writer:
    require_recordings()
    from pcdet_lite.io.recordings.playback import McapWriter

    return McapWriter(output)


def _warn_of_convention(data: Config) -> None:
    trained = BoxConvention(**{key: data[key] for key in vars(OUR_CONVENTION) if key in data})
    if keys := trained.departures():
        log.warning(
            f"The model's labels were read with {' '.join(keys)}, but its results do not follow that, and would be "
            "misread among those labels. To add them there, use format=labelcloud or format=sustechpoints."
        )
