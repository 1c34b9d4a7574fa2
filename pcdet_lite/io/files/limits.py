"""How much one file may hold."""

from pathlib import Path

from pcdet_lite.io.files.notices import warn_once
from pcdet_lite.structures import UserError

MAX_POINTS = 500_000_000
MAX_COLUMNS = 1_000
MAX_BOXES = 100_000


def check_point_count(path: Path, count: int) -> None:
    if count > MAX_POINTS:
        raise UserError(f"{path} has {count:,} points, and the limit is {MAX_POINTS:,} a file. Split it into tiles.")


def check_box_count(path: Path, count: int) -> None:
    if count > MAX_BOXES:
        raise UserError(
            f"{path} has more than {MAX_BOXES:,} boxes, the limit for a frame. "
            "If it is a label file, split the scan and its labels into tiles."
        )


def check_claim(path: Path, count: int, room: int) -> None:
    """Refuse a header that announces `count` points in a file with room for fewer, before they are allocated."""
    if not 0 <= count <= room:
        raise UserError(
            f"The header of {path} announces {count:,} points, but the file holds at most {max(room, 0):,}. "
            "It is cut short or damaged. Copy or export it again."
        )
    check_point_count(path, count)


def warn_of_surplus(path: Path, count: int, room: int | None, read_all: bool = False) -> None:
    """Say so if a header counts fewer points than follow it. `room` is None if there are more, but not how many."""
    if room is None or room > count:
        held = "more" if room is None else f"{room:,}"
        outcome = "All are read." if read_all else "Its writer may have been stopped. Only those counted are read."
        warn_once(path, f"surplus {path.name}", f"its header counts {count:,} points, but it holds {held}. {outcome}")
