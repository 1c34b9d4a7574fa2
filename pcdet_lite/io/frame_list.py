"""Lists of frames, one id a line, such as `ImageSets/train.txt`."""

from pathlib import Path

from pcdet_lite.io.files.text import iter_lines


def read_frame_list(path: str | Path) -> list[str]:
    """The ids in order, each once. An id may hold spaces; a spreadsheet's quotes and empty cells are dropped."""
    ids = (line.text.strip(",;\t ").strip('"') for line in iter_lines(path))
    return list(dict.fromkeys(filter(None, ids)))
