"""LAS and LAZ surveys, through laspy, a chunk at a time."""

import re
import struct
from collections.abc import Sequence
from pathlib import Path

import laspy
import lazrs
import numpy as np
from laspy.vlrs.known import GeoKeyDirectoryVlr, WktCoordinateSystemVlr

from pcdet_lite.io.files.atomic import atomic_write
from pcdet_lite.io.files.binary import bytes_left, open_file
from pcdet_lite.io.files.limits import check_claim, warn_of_surplus
from pcdet_lite.io.files.notices import warn_once
from pcdet_lite.io.points.cloud import AXES, PointCloud, canonical_names, plain_name
from pcdet_lite.io.points.laz_checks import check_record_counts, point_bounds
from pcdet_lite.structures import UNLABELLED, Segmentation, UserError

_CHUNK_BYTES = 1 << 23
_FEATURES = (
    *("intensity", "return_number", "number_of_returns", "classification", "user_data", "gps_time"),
    *("red", "green", "blue", "nir"),
)
# GeoTIFF's keys, and its codes for the metre, the foot and the US survey foot.
_MODEL_TYPE, _GEOGRAPHIC, _HORIZONTAL_UNIT, _VERTICAL_UNIT = 1024, 2, 3076, 4099
_UNITS = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}


def read_las(path: Path) -> PointCloud:
    with open_file(path) as file:
        try:
            size = bytes_left(file)
            check_record_counts(file, size)
            # The parallel decompressor's thread pool would hang in a forked loader worker.
            reader = laspy.LasReader(file, closefd=False, laz_backend=laspy.LazBackend.Lazrs)
            (fewest, most), count = point_bounds(file, reader.header, size), reader.header.point_count
            check_claim(path, count, most)
            if fewest > count:
                warn_of_surplus(path, count, None if reader.header.are_points_compressed else fewest)
            file.seek(reader.header.offset_to_point_data)
            _check_units(path, reader.header)
            return PointCloud(*_read_points(path, reader))
        except (laspy.LaspyException, lazrs.LazrsError, struct.error, ValueError, IndexError, OverflowError) as error:
            raise UserError(f"{path} is cut short, damaged or not LAS ({error}). Copy or export it again.") from None


def _read_points(path: Path, reader: laspy.LasReader) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    header, layout = reader.header, reader.header.point_format
    sources = [name for name in _FEATURES if name in layout.standard_dimension_names]
    extras = [extra.name for extra in layout.extra_dimensions if extra.num_elements == 1]
    taken = {"x", "y", "z", "", *sources, *canonical_names(path, sources)}
    renamed = [f"extra_{name}" if plain_name(name) in taken else name for name in extras]
    names = canonical_names(path, [*AXES, *sources, *renamed])[len(AXES) :]
    columns = dict(zip(names, sources + extras, strict=True))

    nothing = laspy.ScaleAwarePointRecord.zeros(1, header=header)
    features = {
        name: np.empty(header.point_count, np.asarray(nothing[source]).dtype) for name, source in columns.items()
    }
    xyz = np.empty((header.point_count, 3))
    start = 0
    for chunk in reader.chunk_iterator(_CHUNK_BYTES // layout.size):
        rows = slice(start, start + len(chunk))
        for axis, name in enumerate("XYZ"):
            xyz[rows, axis] = chunk[name] * header.scales[axis] + header.offsets[axis]
        for name, source in columns.items():
            features[name][rows] = chunk[source]
        start = rows.stop
    check_claim(path, header.point_count, start)
    return xyz, features


def write_labelled_las(source: Path, target: Path, labels: Segmentation, columns: Sequence[str]) -> None:
    """Copy a LAS or LAZ with its header, records and fields, and with each point's class id in one field.

    That is the first of `columns` that the file has and that can hold every id, or else a new field `label`.
    """
    las = laspy.read(source, laz_backend=laspy.LazBackend.Lazrs)
    fields = {plain_name(field.name): field for field in las.point_format.dimensions if field.num_elements == 1}
    fitting = (fields[name].name for name in columns if name in fields and fields[name].max >= max(labels.class_ids))
    if (name := next(fitting, None)) is None:
        name = "predicted_label" if "label" in fields else "label"
        las.add_extra_dim(laspy.ExtraBytesParams(name, np.uint32))
        warn_once(target, "field", f"its classification cannot hold the ids, so they are in a new field, {name}.")
    las[name] = np.where(labels.labels == UNLABELLED, las[name], labels.ids)
    for records in filter(None, (las.vlrs, las.evlrs)):  # COPC's index would not fit the new file
        records[:] = [record for record in records if record.user_id != "copc"]
    with atomic_write(target) as temporary:
        las.write(temporary, laz_backend=laspy.LazBackend.Lazrs)


def _check_units(path: Path, header: laspy.LasHeader) -> None:
    """Report a coordinate system that is not in metres. A file that states none is taken as metres."""
    records = [*header.vlrs, *(header.evlrs or [])]
    keys = {key.id: key.value_offset for r in records if isinstance(r, GeoKeyDirectoryVlr) for key in r.geo_keys}
    wkt = next((r.string for r in records if isinstance(r, WktCoordinateSystemVlr)), "")
    flat, *upright = re.split(r"\bVERT_?(?:CS|CRS)\[", wkt, maxsplit=1)
    projected = re.search(r"\bPROJ(?:CS|CRS)\[", flat)
    geographic = re.search(r"\bGEOG(?:CS|CRS)\[", flat) if wkt else keys.get(_MODEL_TYPE) == _GEOGRAPHIC
    if geographic and not projected and np.abs([header.mins[:2], header.maxs[:2]]).max() <= 360:
        raise UserError(f"{path} is in degrees of longitude and latitude. Project it first, to UTM for example.")

    horizontal = (_last_unit(flat) if projected else None) or _UNITS.get(keys.get(_HORIZONTAL_UNIT, 0), 1.0)
    vertical = _last_unit("".join(upright)) or _UNITS.get(keys.get(_VERTICAL_UNIT, 0), horizontal)
    if (horizontal, vertical) != (1, 1):
        warn_once(
            path,
            "units",
            f"it is not in metres: a unit is {horizontal:.4f} m in x and y, and {vertical:.4f} m in z. "
            "Its coordinates are kept as they are, so give its labels in the same units.",
        )


def _last_unit(wkt: str) -> float | None:
    """A system's own unit follows those of its datum and parameters."""
    factors = re.findall(r'\b(?:LENGTH)?UNIT\[\s*"(?!deg)[^"]*"\s*,\s*(\d+\.?\d*)', wkt, re.IGNORECASE)
    return float(factors[-1]) if factors else None
