"""The vertices of a PLY file, in ASCII or either byte order. Faces and other elements are passed over."""

from pathlib import Path

import numpy as np

from pcdet_lite.io.files.binary import open_file
from pcdet_lite.io.points.cloud import PointCloud
from pcdet_lite.io.points.header import damaged_header, read_header, read_records
from pcdet_lite.io.points.table import read_body

_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES |= {f"{kind}{8 * size}": f"{kind[0]}{size}" for kind in ("int", "uint") for size in (1, 2, 4, 8)}
_TYPES |= {"float": "f4", "double": "f8", "float32": "f4", "float64": "f8"}


def read_ply(path: Path) -> PointCloud:
    with open_file(path) as file:
        lines = read_header(path, file, "end_header")
        encoding, count, properties = _layout(path, lines)
        types = [np.dtype(_BYTE_ORDERS[encoding] + code) for _, code in properties]
        last = not any(words[:1] == ["element"] and words[1:2] != ["vertex"] and words[2:] != ["0"] for words in lines)
        if encoding == "ascii":
            values = read_body(path, len(lines), count, types, last=last)
        else:
            values = read_records(path, file, count, types, last=last)
    return PointCloud.from_columns(path, [name for name, _ in properties], values)


def _layout(path: Path, lines: list[list[str]]) -> tuple[str, int, list[tuple[str, str]]]:
    """The encoding, the number of vertices, and the name and type of each of their properties."""
    encoding, element, count = "", "", None
    properties: list[tuple[str, str]] = []
    for number, words in enumerate(lines, 1):
        match words:
            case ["format", name, _] if name in _BYTE_ORDERS:
                encoding = name
            case ["element", element, size] if size.isdecimal() and len(size) < 20:
                if element == "vertex":
                    count = int(size)
                elif count is None and int(size):
                    raise damaged_header(path, f"the element {element!r} comes before the vertices")
            case ["property", kind, name] if kind in _TYPES and element == "vertex":
                properties.append((name, _TYPES[kind]))
            case ["property", *_] if element != "vertex":
                pass
            case ["format" | "element" | "property", *_]:
                raise damaged_header(path, f"line {number}, {' '.join(words)[:80]!r}, is not supported")
    if not encoding or count is None or not properties:
        raise damaged_header(path, "it lacks the format, or the vertex element and its properties")
    return encoding, count, properties
