"""The tracker in a crowd, beside one assignment over all pairs of centres: `python -m scripts.bench.tracking`."""

import itertools

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from pcdet_lite.structures import Detections
from pcdet_lite.tracking import Tracker
from scripts.bench.timing import print_table, race, spread


def row(count):
    rng, tracker, steps = np.random.default_rng(0), Tracker(), itertools.count()
    starts, speeds = rng.uniform(0, 10 * count**0.5, (count, 2)), rng.normal(0, 0.3, (count, 2))

    def update():
        step = next(steps)
        places = starts + step * speeds + rng.normal(0, 0.1, (count, 2))
        boxes = np.column_stack([places, np.tile([0, 4, 2, 1.5, 0], (count, 1))])
        tracker.update(Detections(boxes, np.ones(count), np.zeros(count, int), ("car",)), step / 10)

    ours, plain = race(update, lambda: linear_sum_assignment(cdist(starts, starts + speeds)))
    return [str(count), spread(ours), spread(plain), spread(ours / plain)]


if __name__ == "__main__":
    print_table(["Objects", "Ours, ms", "One assignment, ms", "Ratio"], map(row, (50, 500)))
