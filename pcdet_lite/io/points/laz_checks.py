"""Check a LAS or LAZ file's own counts before laspy trusts them: on a damaged one, lazrs may ask for 64 GB."""

import struct
from typing import BinaryIO

import laspy
import lazrs

from pcdet_lite.structures.integers import ceil_div

_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}  # that LAZ compresses apart, by point format
_MOST_POINTS_A_BYTE = 2000  # even a file of one point repeated stays below this
_VARIABLE_CHUNKS = 2**32 - 1


def _unpack(file: BinaryIO, offset: int, layout: str) -> tuple[int, ...]:
    file.seek(offset)
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def check_record_counts(file: BinaryIO, size: int) -> None:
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


def point_bounds(file: BinaryIO, header: laspy.LasHeader, size: int) -> tuple[int, int]:
    """The fewest and the most points that the file can hold."""
    start, record = header.offset_to_point_data, header.point_format.size
    most = (size - start) // record
    if not header.are_points_compressed:
        later = (header.start_of_first_evlr * bool(header.number_of_evlrs), header.start_of_waveform_data_packet_record)
        return (min([size, *(place for place in later if place >= start)]) - start) // record, most
    (table,) = _unpack(file, start, "<q") if size >= start + 8 else (0,)
    if table == -1:  # written to a stream, with the table's place at the very end
        (table,) = _unpack(file, size - 8, "<q")
    has_table = start + 8 <= table <= size - 8
    packed = (table if has_table else size) - start - 8
    fewest = max(packed - 64, 0) // (2 * record)  # packing never doubles a point
    if not header.point_count:
        return fewest, most
    settings = lazrs.LazVlr(header.vlrs.get("LasZipVlr")[0].record_data)
    if settings.item_size() != record:
        raise ValueError("its compression record does not match its points")
    if not has_table:
        raise ValueError("its table of chunks is missing")
    (chunks,) = _unpack(file, table + 4, "<I")
    if chunks > most:  # a chunk starts with one whole point
        return 0, 0
    if header.point_format.id in _LAYERS:
        fewest = _count_in_layers(file, header, chunks, table)
    elif settings.chunk_size() != _VARIABLE_CHUNKS and chunks > ceil_div(header.point_count + 1, settings.chunk_size()):
        fewest = header.point_count + 1
    return fewest, min(chunks * settings.chunk_size(), packed * _MOST_POINTS_A_BYTE)


def _count_in_layers(file: BinaryIO, header: laspy.LasHeader, chunks: int, end: int) -> int:
    """From point format 6 on, a chunk gives its count and its layers' sizes. lazrs allocates whatever they claim."""
    layers = _LAYERS[header.point_format.id] + header.point_format.num_extra_bytes
    position, points = header.offset_to_point_data + 8, 0
    for _ in range(chunks):
        if position == end:  # some writers close with an empty chunk
            break
        position += header.point_format.size  # the first point
        count, *sizes = _unpack(file, position, f"<{layers + 1}I")
        position, points = position + 4 * (layers + 1) + sum(sizes), points + count
        if position > end:
            raise ValueError("a chunk announces more bytes than the file holds")
    return points
