"""Time one training sphere from a small and from a large LAS file of the same density.

python -m scripts.bench.spheres
"""

import tempfile
from itertools import cycle
from pathlib import Path

import laspy
import numpy as np

from pcdet_lite.data import Folder, SegmentationDataModule
from pcdet_lite.structures import InputSpec
from scripts.bench.timing import print_table, race, spread

SIZES = (200_000, 400_000, 20_000_000)
DENSITY, RADIUS = 90, 8.0  # points to the square metre, and metres: about 18,000 points in a sphere


def write_survey(path, count):
    rng, las = np.random.default_rng(0), laspy.create(point_format=0)
    las.header.offsets, las.header.scales = [500_000, 4_100_000, 0], [0.01] * 3
    las.X, las.Y = rng.integers(0, 100 * (count / DENSITY) ** 0.5, (2, count), np.int32)
    las.Z = rng.integers(0, 100, count, np.int32)
    las.classification = np.where(las.Z < 50, np.uint8(2), np.uint8(3))
    las.write(path)


def sphere_cutter(folder, count):
    """A function that cuts the next sphere."""
    (folder / "scans").mkdir(parents=True)
    write_survey(folder / "scans/survey.las", count)
    settings = {"recentre": True, "epoch_size": 100, "num_workers": 0, "cache_dir": str(folder / "cache")}
    data = SegmentationDataModule(Folder(folder / "scans", cache_dir=settings["cache_dir"]), **settings)
    input_spec = InputSpec(sphere_radius=RADIUS)
    draws, builder = cycle(data.sampler(input_spec).draws(0)), data.examples(input_spec)
    return lambda: builder.compose(next(draws), np.random.default_rng(0))


def main():
    with tempfile.TemporaryDirectory() as folder:
        cutters = [sphere_cutter(Path(folder, str(count)), count) for count in SIZES]
        times = race(*cutters)
        rows = (
            [
                f"{count:,}",
                f"{np.median([len(cut()) for _ in range(9)]):,.0f}",
                spread(own),
                f"{np.median(own / times[0]):.2f}",
            ]
            for count, cut, own in zip(SIZES, cutters, times, strict=True)
        )
        print_table(["Points in the file", "In a sphere", "Milliseconds", "Against the first"], rows)


if __name__ == "__main__":
    main()
