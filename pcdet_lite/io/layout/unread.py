"""Name the files that we do not read, with the step that makes them readable."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from pcdet_lite.io.labels import CONVERSION

_LABELS = {
    "tracklet_labels.xml": (
        'is in the "Kitti Raw Format" of CVAT, whose axes differ between versions. In CVAT, export the task as '
        '"Datumaro 3D" instead, with its scans.'
    ),
    "sample_annotation.json": "is a table of nuScenes. Read this folder with data=nuscenes.",
    "*infos*.pkl": f"is a pickle of OpenPCDet or mmdetection3d, which could run code and is not opened. {CONVERSION}",
}
_LABEL_SUFFIXES = (".json", ".jsonl", ".xml", ".yaml", ".yml", ".pkl", ".mat", ".xlsx", ".tsv", ".geojson", ".shp")
_SCANS = {
    (".e57", ".ptx", ".obj", ".stl"): "Open each in CloudCompare, and save its points as LAS or PLY.",
    (".npz", ".pth", ".pt", ".h5", ".hdf5", ".mat", ".feather", ".parquet"): (
        "Save each scan's points with numpy.save, as an array with a row for each point: x, y, z, then any features."
    ),
    (".bag", ".mcap", ".db3"): "Take the scans out with: pcdet-lite extract input=RECORDING output=DIR",
    (".pcap", ".lvx", ".lvx2"): "Export its scans as PCD or LAS with the sensor's own software.",
    (".zip", ".tar", ".gz", ".tgz", ".xz", ".7z", ".rar"): "Unpack it first.",
}


def known_labels(paths: Iterable[Path]) -> str | None:
    """A sentence on the first file that is known to hold labels in a format that we do not read."""
    paths = [path for path in paths if path.suffix in (".xml", ".json", ".pkl")]
    return next((f"{path} {text}" for glob, text in _LABELS.items() for path in paths if path.match(glob)), None)


def possible_labels(paths: Iterable[Path]) -> str | None:
    """A sentence on the most common kind of file that may hold labels in a format that we do not read."""
    paths = [path for path in paths if path.suffix.lower() in _LABEL_SUFFIXES]
    if not paths:
        return None
    ((suffix, count),) = Counter(path.suffix for path in paths).most_common(1)
    first = next(path for path in paths if path.suffix == suffix)
    return f"Passing over {count:,} {suffix} file(s) in no format that is read, such as {first}. {CONVERSION}"


def unread_scans(paths: Iterable[Path]) -> str | None:
    """A sentence on the files that hold points in a format that we do not read."""
    paths = list(paths)
    for suffixes, step in _SCANS.items():
        if same := [path for path in paths if path.suffix.lower() in suffixes]:
            return f"Passing over {len(same):,} {same[0].suffix} file(s), such as {same[0]}. {step}"
    return None
