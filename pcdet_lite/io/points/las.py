"""LAS and LAZ surveys, through laspy, a chunk at a time."""

import re
import struct
from pathlib import Path
from typing import BinaryIO

import laspy
import lazrs
import numpy as np
from laspy.vlrs.known import GeoKeyDirectoryVlr, WktCoordinateSystemVlr

from pcdet_lite.io.files.binary import bytes_left, open_file
from pcdet_lite.io.files.limits import check_claim
from pcdet_lite.io.files.notices import warn_once
from pcdet_lite.io.points.cloud import PointCloud, canonical_names, plain_name
from pcdet_lite.structures import UserError

_CHUNK_BYTES = 1 << 23
_FEATURES = (
    *("intensity", "return_number", "number_of_returns", "classification", "user_data", "gps_time"),
    *("red", "green", "blue", "nir"),
)
_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}  # that LAZ compresses apart, by point format
# GeoTIFF's keys, and its codes for the metre, the foot and the US survey foot.
_MODEL_TYPE, _GEOGRAPHIC, _HORIZONTAL_UNIT, _VERTICAL_UNIT = 1024, 2, 3076, 4099
_UNITS = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}


def read_las(path: Path) -> PointCloud:
    with open_file(path) as file:
        try:
            size = bytes_left(file)
            _check_record_counts(file, size)
            # The parallel decompressor's thread pool would hang in a forked loader worker.
            reader = laspy.LasReader(file, closefd=False, laz_backend=laspy.LazBackend.Lazrs)
            check_claim(path, reader.header.point_count, _room(file, reader.header, size))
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
    names = canonical_names(path, sources + [f"extra_{name}" if plain_name(name) in taken else name for name in extras])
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


def _unpack(file: BinaryIO, offset: int, layout: str) -> tuple[int, ...]:
    file.seek(offset)
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def _check_record_counts(file: BinaryIO, size: int) -> None:
    """laspy loops over, and allocates for, as many variable-length records as the header claims."""
    if file.read(4) != b"LASF":
        raise ValueError("it does not start with LASF")
    points_start, records = _unpack(file, 96, "<II")
    end = max(points_start, 54 * records)
    if _unpack(file, 25, "B")[0] >= 4:  # from version 1.4, more records follow the points
        position, records = _unpack(file, 235, "<QI")
        for _ in range(records):
            position += 60 + _unpack(file, min(position + 20, size), "<Q")[0]
            end = max(end, position)
    if end > size:
        raise ValueError("its header announces more records than it holds")
    file.seek(0)


def _room(file: BinaryIO, header: laspy.LasHeader, size: int) -> int:
    """The most points that the file can hold."""
    whole_points = (size - header.offset_to_point_data) // header.point_format.size
    if not header.are_points_compressed or not header.point_count:
        return whole_points
    settings = lazrs.LazVlr(header.vlrs.get("LasZipVlr")[0].record_data)
    if settings.item_size() != header.point_format.size:
        raise ValueError("its compression record does not match its points")
    (table,) = _unpack(file, header.offset_to_point_data, "<q")
    if table == -1:  # written to a stream, with the table's place at the very end
        (table,) = _unpack(file, size - 8, "<q")
    if not 0 < table <= size - 8:
        raise ValueError("its table of chunks is missing")
    (chunks,) = _unpack(file, table + 4, "<I")
    if chunks > whole_points:  # a chunk starts with one whole point
        return 0
    if header.point_format.id in _LAYERS:
        _check_layers(file, header, chunks, table)
    return chunks * settings.chunk_size()


def _check_layers(file: BinaryIO, header: laspy.LasHeader, chunks: int, end: int) -> None:
    """From point format 6 on, a chunk lists the sizes of its layers, and lazrs allocates whatever they claim."""
    layers = _LAYERS[header.point_format.id] + header.point_format.num_extra_bytes
    position = header.offset_to_point_data + 8
    for _ in range(chunks):
        if position == end:  # some writers close with an empty chunk
            break
        position += header.point_format.size + 4  # the first point, and the count
        position += 4 * layers + sum(_unpack(file, position, f"<{layers}I"))
        if position > end:
            raise ValueError("a chunk announces more bytes than the file holds")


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
