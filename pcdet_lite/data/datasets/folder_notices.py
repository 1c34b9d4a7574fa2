"""Say which of a folder's files are not used, and what would make them so."""

import logging
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from pcdet_lite import io
from pcdet_lite.data.datasets.folder_boxes import BoxSource
from pcdet_lite.io.frame_names import stem_of
from pcdet_lite.io.layout import Layout, unread
from pcdet_lite.structures import UserError

log = logging.getLogger(__name__)

MAX_GUESSED_CLASSES = 64
_NOT_LABELS = ("ring", "time", "red", "green", "blue", "return_number", "number_of_returns")


def report_unused(root: Path, layout: Layout, boxes: BoxSource, labelled: Collection[str]) -> None:
    bare = [path for frame, path in layout.scans.items() if frame not in labelled]
    used = {*boxes.files.values(), *boxes.foreign}
    unpaired = [path for path in layout.unpaired if path not in used]
    unread_files = [*layout.others, *sorted(boxes.foreign)]
    if not labelled:
        log.warning(_why_no_labels(root, bare[0], boxes.columns, unpaired, unread_files))
    elif unpaired:
        log.warning(f"Passing over {len(unpaired):,} file(s) that pair with no scan, such as {unpaired[0]}.")
    if labelled and bare:
        log.warning(
            f"{len(bare):,} of {len(layout.scans):,} scans have no label file, such as {bare[0]}. They are neither "
            f"learned nor scored. {_advice(root, bare[0], [layout.scans[f] for f in labelled], unread_files)}"
        )


def _why_no_labels(
    root: Path, scan: Path, columns: Sequence[str] | None, unpaired: list[Path], unread_files: list[Path]
) -> str:
    if known := unread.known_labels([*unpaired, *unread_files]):
        return f"No labels were read: {known}"
    if unpaired:
        return (
            f"No label file pairs with a scan: {unpaired[0]} and {scan} differ in name. "
            "Give a scan and its labels the same name, apart from the suffix."
        )
    example = f"{stem_of(scan)}.txt" if scan.suffix.lower() != ".txt" else f"labels/{scan.name}"
    hints = (_label_column_hint(scan, columns), unread.possible_labels(unread_files))
    return "\n".join(
        [
            f"{root} holds no labels. A scan's label file has its name, as in {example}, and data.root must hold both.",
            *filter(None, hints),
        ]
    )


def _advice(root: Path, scan: Path, labelled: list[Path], unread_files: list[Path]) -> str:
    """An empty label file would be wrong for a copy of a labelled scan, or for one whose labels we do not read."""
    stem, above = stem_of(scan), scan.parent.parent
    twin = next((path for path in labelled if stem_of(path) == stem and path.parent.parent == above), None)
    if twin and twin.suffix != scan.suffix and scan.parent != root:
        folder = scan.parent.relative_to(root).as_posix()
        return f"If they are copies, as of {twin}, pass over them with 'data.exclude=[\"{folder}\"]'."
    return (
        unread.known_labels(path for path in unread_files if path.suffix == ".xml")
        or unread.possible_labels(path for path in unread_files if path.stem == stem)
        or "To mark a scan that holds no object, give it an empty .txt file."
    )


def _label_column_hint(scan: Path, columns: Sequence[str] | None) -> str | None:
    """The key that reads the column with the fewest distinct whole numbers as labels, if there is such a column."""
    features: dict[str, np.ndarray] = {}
    with suppress(UserError):  # it is reported when the scan is read
        features = io.read_points(scan, columns=columns).features
    samples = {name: np.unique(values[:: len(values) // 100_000 + 1]) for name, values in features.items()}
    counts = {
        name: len(ids)
        for name, ids in samples.items()
        if name not in _NOT_LABELS and 2 <= len(ids) <= MAX_GUESSED_CLASSES and (np.round(ids) == ids).all()
    }
    if not counts:
        return None
    name, names = min(counts, key=counts.__getitem__), list(features)
    if columns is None and _has_no_names(scan, names):
        number, others = names.index(name), [other for other in names if other != name]
        others = ["intensity"] if len(others) == 1 else others
        listed = ",".join(["x", "y", "z", *others[:number], "label", *others[number:]])
        where, key = f"Column {number + 4}", f"data.columns=[{listed}]"
    else:
        where, key = f"The column {name}", f"data.label_column={name}"
    return f"{where} of {scan} holds {counts[name]} different whole numbers. If they are classes, set {key}"


def _has_no_names(scan: Path, features: list[str]) -> bool:
    """Whether `data.columns` would name this file's columns."""
    names = ["x", "y", "z", *(f"trial_{index}" for index in range(len(features)))]
    with suppress(UserError):
        return list(io.read_points(scan, columns=names).features) == names[3:]
    return False
