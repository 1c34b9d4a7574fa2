"""One of S3DIS's object files: a line of `x y z r g b` for each point."""

import logging
import re
import warnings
from array import array
from pathlib import Path

import numpy as np

from pcdet_lite.io.files.text import iter_lines, open_text

log = logging.getLogger(__name__)

COLUMNS = 6
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")


def read_object(path: Path) -> np.ndarray:
    """[N, 6] float32. NumPy reads a regular file fast; the rest go line by line."""
    try:
        with open_text(path) as file, warnings.catch_warnings(action="ignore"):
            rows = np.loadtxt(file, np.float32, ndmin=2)
        if rows.shape[1] == COLUMNS:
            return rows
    except ValueError:
        pass
    values = array("f")
    for line in iter_lines(path):
        if CONTROL_CHARACTER.search(line.text):  # the public releases have one, inside a number
            log.warning(f"{path}, line {line.number}: leaving out this point, which holds a control character.")
        elif len(line.fields) != COLUMNS:
            raise line.error(f"it has {len(line.fields)} values. Write `x y z r g b`.")
        else:
            values.extend(line.numbers())
    return np.array(values, np.float32).reshape(-1, COLUMNS)
