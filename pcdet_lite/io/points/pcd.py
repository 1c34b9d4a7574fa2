"""The Point Cloud Library's PCD, as `ascii`, `binary` and `binary_compressed`."""

from pathlib import Path
from typing import BinaryIO

import lzf
import numpy as np

from pcdet_lite.io.files.atomic import atomic_write
from pcdet_lite.io.files.binary import bytes_left, open_file
from pcdet_lite.io.files.limits import MAX_COLUMNS, check_claim
from pcdet_lite.io.points.cloud import MAP_COORDINATE, PointCloud
from pcdet_lite.io.points.header import damaged_header, read_header, read_records
from pcdet_lite.io.points.table import read_body
from pcdet_lite.structures import Scene, UserError

_TYPES = {
    f"{kind.upper()}{size}": np.dtype(f"<{kind}{size}")
    for kind, sizes in (("f", (4, 8)), ("i", (1, 2, 4, 8)), ("u", (1, 2, 4, 8)))
    for size in sizes
}
_LZF_BEST_RATIO = 88  # three bytes can repeat 264


def read_pcd(path: Path) -> PointCloud:
    with open_file(path) as file:
        lines = read_header(path, file, "DATA")
        header = {words[0].upper(): words[1:] for words in lines if words}
        count, fields = _layout(path, header)
        names = [
            name if repeat == 1 or name == "_" else f"{name}_{i}" for name, _, repeat in fields for i in range(repeat)
        ]
        types = [dtype for _, dtype, repeat in fields for _ in range(repeat)]
        match "".join(header["DATA"]).lower():
            case "ascii":
                values = read_body(path, len(lines), count, types, last=True)
            case "binary":
                values = read_records(path, file, count, types, last=True)
            case "binary_compressed":
                values = _decompress(path, file, count, fields)
            case other:
                raise damaged_header(path, f"DATA is {other[:40]!r}, not ascii, binary or binary_compressed")

    return PointCloud.from_columns(path, *unpack_colour(names, values, types))


def unpack_colour(
    names: list[str], values: list[np.ndarray], types: list[np.dtype] | None = None
) -> tuple[list[str], list[np.ndarray]]:
    """The same columns, with red, green and blue in place of the four bytes that PCL packs them into."""
    for index, name in enumerate(names):
        dtype = types[index] if types else values[index].dtype
        if name.lower() in ("rgb", "rgba") and dtype.itemsize == 4:
            with np.errstate(invalid="ignore", over="ignore"):
                packed = values[index].astype(dtype).view("<u4")
            colours = [(packed >> shift).astype(np.uint8) for shift in (16, 8, 0)]
            before, after = slice(index), slice(index + 1, None)
            return [*names[before], "red", "green", "blue", *names[after]], [*values[before], *colours, *values[after]]
    return names, values


def _layout(path: Path, header: dict[str, list[str]]) -> tuple[int, list[tuple[str, np.dtype, int]]]:
    """The number of points, and each field's name, type and number of values. Padding may have none."""
    try:
        names = header["FIELDS"]
        types = [_TYPES[kind.upper() + size] for kind, size in zip(header["TYPE"], header["SIZE"], strict=True)]
        repeats = [int(word) for word in header.get("COUNT", ["1"] * len(names))]
        fields = list(zip(names, types, repeats, strict=True))
        count = int(header["POINTS"][0]) if "POINTS" in header else int(header["WIDTH"][0]) * int(header["HEIGHT"][0])
    except KeyError as error:
        raise damaged_header(path, f"{error} is a missing line or an unknown type") from None
    except (ValueError, IndexError):
        raise damaged_header(path, "FIELDS, SIZE, TYPE, COUNT and POINTS do not agree") from None
    if not 0 < sum(repeats) <= MAX_COLUMNS or min(repeats) < 0:
        raise damaged_header(path, f"COUNT must add up to between 1 and {MAX_COLUMNS:,} values a point")
    return count, fields


def _decompress(path: Path, file: BinaryIO, count: int, fields: list[tuple[str, np.dtype, int]]) -> list[np.ndarray]:
    """Two sizes precede one LZF block, in which each field's values lie together."""
    point_bytes = sum(dtype.itemsize * repeat for _, dtype, repeat in fields)
    packed_bytes, size = (int.from_bytes(file.read(4), "little") for _ in range(2))
    room = min(size, packed_bytes * _LZF_BEST_RATIO) // point_bytes if packed_bytes <= bytes_left(file) else 0
    check_claim(path, count, room)
    if size // point_bytes > count:
        raise UserError(f"The header of {path} counts {count:,} points, but it holds {room:,}. Export it again.")
    try:
        data = lzf.decompress(file.read(packed_bytes), count * point_bytes) if count else b""
    except ValueError:
        data = None
    if data is None or len(data) != count * point_bytes:
        raise UserError(f"The compressed points of {path} are damaged. Copy or export it again.")
    columns: list[np.ndarray] = []
    offset = 0
    for _, dtype, repeat in fields:
        block = np.frombuffer(data, dtype, count * repeat, offset)
        columns.extend(block.reshape(count, repeat).T)
        offset += block.nbytes
    return columns


def write_pcd(path: Path, scene: Scene, keep_missed: bool = False) -> None:
    """Write a binary PCD with every feature. Labelling programs want float32 xyz, but map coordinates stay float64."""
    finite = np.isfinite(scene.xyz).all(axis=1)
    axis_type = "<f8" if np.abs(scene.xyz[finite] + scene.origin).max(initial=0) >= MAP_COORDINATE else "<f4"
    scene = scene if keep_missed else scene.take(finite)
    xyz = scene.xyz + scene.origin
    columns = dict(zip("xyz", xyz.T.astype(axis_type), strict=True))
    for name, values in scene.features.items():
        dtype = _TYPES.get(f"{values.dtype.kind.upper()}{values.itemsize}") if name != "intensity" else None
        columns["_".join(name.split())] = values.astype(dtype or "<f4")
    header = {
        "VERSION": ["0.7"],
        "FIELDS": list(columns),
        "SIZE": [str(column.itemsize) for column in columns.values()],
        "TYPE": [column.dtype.kind.upper() for column in columns.values()],
        "COUNT": ["1"] * len(columns),
        "WIDTH": [str(len(xyz))],
        "HEIGHT": ["1"],
        "VIEWPOINT": ["0 0 0 1 0 0 0"],
        "POINTS": [str(len(xyz))],
        "DATA": ["binary"],
    }
    with atomic_write(path) as temporary, temporary.open("wb") as file:
        file.write("".join(f"{key} {' '.join(words)}\n" for key, words in header.items()).encode())
        np.rec.fromarrays(list(columns.values())).tofile(file)
