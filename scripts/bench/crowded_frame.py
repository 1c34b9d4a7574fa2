"""Time and memory of scoring one frame with very many boxes, as a survey is. Linux only.

.venv/bin/python -m scripts.bench.crowded_frame

The peer is the same boxes, dealt into frames of 100.
"""

import time

import numpy as np

from pcdet_lite.metrics.average_precision import score_boxes
from pcdet_lite.structures import Boxes, Detections
from scripts.bench.timing import figure, peak_megabytes, print_table

SMALL_FRAME = 100


def car_park(count, columns):
    """Cars in bays of 5 × 2.2 m in map coordinates, and a rough detection of each, which touches its neighbours."""
    rng = np.random.default_rng(0)
    cars = np.tile([500_000, 4_100_000, 0, 4.2, 1.8, 1.5, 0], (count, 1))
    cars[:, :2] += np.column_stack(np.divmod(np.arange(count), columns)) * [5, 2.2]
    rough = cars + rng.normal(0, [0.3, 0.3, 0.1, 0.2, 0.1, 0.1, 0.1], cars.shape)
    return Boxes.of(cars, ["Car"] * count), Detections(rough, rng.random(count), np.zeros(count, int), ("Car",))


def measure(gt_boxes, detections):
    start = time.perf_counter()
    megabytes = peak_megabytes(lambda: score_boxes(gt_boxes, detections, ["Car"]))
    return time.perf_counter() - start, megabytes


def rows():
    for layout, count, columns in (("square", 10_000, 150), ("square", 100_000, 480), ("one row", 100_000, 100_000)):
        cars, detections = car_park(count, columns)
        frames = [slice(start, start + SMALL_FRAME) for start in range(0, count, SMALL_FRAME)]
        peer, _ = measure([cars[frame] for frame in frames], [detections[frame] for frame in frames])
        seconds, megabytes = measure([cars], [detections])
        yield f"{count:,}, {layout}", figure(seconds), figure(megabytes), figure(seconds / peer)


if __name__ == "__main__":
    print_table(["Cars in the frame", "Seconds", "MB", "Time, against frames of 100"], rows())
