"""Our own box format: a line per box, `x y z l w h yaw class`, and then a score in predictions."""

from pathlib import Path

from pcdet_lite.io.atomic import atomic_write
from pcdet_lite.io.text import is_number
from pcdet_lite.structures import Detections


def write_boxes(path: str | Path, found: Detections) -> None:
    lines = []
    for box, name, score in zip(found.boxes, found.names, found.scores, strict=True):
        words = name.split()
        # Quotes keep the 2 of `Type 2` from being read as a score, once the real score has been deleted.
        label = f'"{name}"' if len(words) > 1 and is_number(words[-1]) else name
        lines.append(f"{' '.join(f'{value:.6f}' for value in box)} {label} {score:.6f}\n")
    with atomic_write(path) as temporary:
        temporary.write_text("".join(lines), encoding="utf-8")
