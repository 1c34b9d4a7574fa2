"""The points in a PointCloud2, or in Livox's CustomMsg."""

import struct
from typing import NamedTuple

import numpy as np

from pcdet_lite.io.recordings.containers import Message, Topic
from pcdet_lite.io.recordings.messages import ENCODINGS, POINT_CLOUD, decode

FIELD_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8", "u1"), 1))  # PointField's
LIVOX_POINT = {"offset_time": "u4", "x": "f4", "y": "f4", "z": "f4", "reflectivity": "u1", "tag": "u1", "line": "u1"}


class Header(NamedTuple):
    stamp: int  # nanoseconds
    frame: str  # the coordinate frame
    end: int  # the offset of what follows it


def is_cloud(topic: Topic) -> bool:
    is_livox = topic.type.startswith("livox") and topic.type.endswith("/CustomMsg")
    return topic.encoding in ENCODINGS and (topic.type == POINT_CLOUD or is_livox)


def read_header(message: Message) -> Header:
    """Without decoding the points. It starts after four bytes: ROS 1's counter, or CDR's byte order."""
    seconds, nanoseconds, length = struct.unpack_from(f"{_byte_order(message)}III", message.data, 4)
    frame = bytes(message.data[16 : 16 + length]).rstrip(b"\0").decode(errors="replace")
    return Header(seconds * 10**9 + nanoseconds, frame, 16 + length)


def read_columns(message: Message) -> dict[str, np.ndarray]:
    """Each field's [N] values, with the message's own names and number types."""
    return _point_cloud(message) if message.topic.type == POINT_CLOUD else _livox(message)


def _point_cloud(message: Message) -> dict[str, np.ndarray]:
    cloud, columns = decode(message), {}
    height, width, step = cloud.height, cloud.width, cloud.point_step
    # Some drivers leave row_step at 0, or give the whole cloud's size.
    fits = width * step <= cloud.row_step and (height - 1) * cloud.row_step + width * step <= len(cloud.data)
    row_step = cloud.row_step if fits else width * step
    if height * width * step > len(cloud.data):
        raise ValueError(f"{height} × {width} points of {step} bytes do not fit in its {len(cloud.data):,} bytes")
    for field in cloud.fields:
        if not field.name.strip("_ "):  # padding
            continue
        dtype, count = np.dtype((">" if cloud.is_bigendian else "<") + FIELD_TYPES[field.datatype]), field.count or 1
        if field.offset + count * dtype.itemsize > step:
            raise ValueError(f"the field {field.name} ends beyond a point's {step} bytes")
        for index in range(count):
            offset, name = field.offset + index * dtype.itemsize, field.name + f"_{index}" * (count > 1)
            if name in columns:
                raise ValueError(f"two fields are named {name}")
            columns[name] = _column(cloud.data, dtype, offset, (height, width), (row_step, step))
    return columns


def _livox(message: Message) -> dict[str, np.ndarray]:
    """Read in place, since a decoder would make a Python object of each point.

    After the header come timebase (8 bytes), point_num (4), lidar_id and padding (4), and the points' count (4).
    CDR aligns the timebase to 8 bytes and each point to 4.
    """
    order, start, is_cdr = _byte_order(message), read_header(message).end, message.topic.encoding == "cdr"
    start += -(start - 4) % 8 if is_cdr else 0
    (count,) = struct.unpack_from(f"{order}I", message.data, start + 16)
    point = np.dtype([(name, order + kind) for name, kind in LIVOX_POINT.items()], align=is_cdr)
    if abs(len(message.data) - start - 20 - count * point.itemsize) > 3:
        raise ValueError(f"its {len(message.data):,} bytes are not {count:,} Livox points")
    points = np.frombuffer(bytes(message.data[start + 20 :]) + b"\0", point, count)  # the last one is not padded
    return {name: points[name].astype(kind) for name, kind in LIVOX_POINT.items()}


def _column(
    data: np.ndarray, dtype: np.dtype, offset: int, shape: tuple[int, int], strides: tuple[int, int]
) -> np.ndarray:
    values = np.ndarray(shape, dtype, data, offset, strides) if all(shape) else np.zeros(0, dtype)
    return values.astype(dtype.newbyteorder("=")).ravel()


def _byte_order(message: Message) -> str:
    return ">" if message.topic.encoding == "cdr" and message.data[1] == 0 else "<"
