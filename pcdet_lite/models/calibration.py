"""Fit the cell, the sphere and the neighbour limits to the data, in one pass over a fixed sample."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pydantic import TypeAdapter

from pcdet_lite import ops
from pcdet_lite.nn.backbones.kpconv import KPStage
from pcdet_lite.nn.layers.kpconv.conv import RADIUS
from pcdet_lite.nn.layers.kpconv.pyramid import build_pyramid
from pcdet_lite.processing.spheres import cut_sphere
from pcdet_lite.processing.subsample import subsample
from pcdet_lite.structures import Choice, DataSpec, DataStats, Scene
from pcdet_lite.structures.geometry import bounds_of
from pcdet_lite.structures.integers import ceil_div

POINTS_IN_KERNEL = 20  # one in each cell, where a kernel lies on a surface
SPHERE_CELLS = 50  # the paper's rule for the radius
SPHERES, QUERIES = 64, 500  # in the whole sample; in each cloud or level
PERCENTILE = 90
MOST_NEIGHBORS, FULLEST_SPHERE = 400, 200_000

LENGTHS = ("cell_size", "sphere_radius", "height_scale")
REASONS = {
    "sphere_radius": f"{SPHERE_CELLS} cells, or fewer if the spheres would often exceed model.max_points",
    "max_points": f"{PERCENTILE}% of the spheres hold no more; a fuller one is thinned",
    "neighbor_limits": f"{PERCENTILE}% of the points at each level have no more",
    "height_scale": "the spread of the points' heights",
}


def calibrate(data: DataSpec, stats: DataStats, settings: Mapping[str, Any]) -> dict[str, Choice]:
    """Return values for a KPConv model's `auto` settings. A model with no `sphere_radius` takes whole clouds."""
    if not any(settings.get(key) == "auto" for key in ("cell_size", *REASONS)):
        return {}
    stated: dict[str, Any] = {"sphere_radius": math.inf, **settings}
    stated = {key: value for key, value in stated.items() if value != "auto"}
    radii = tuple(stage.radius for stage in TypeAdapter(list[KPStage]).validate_python(stated["stages"]))
    given = {key: stated[key] for key in ("cell_size", "cell_factor", "sphere_radius", "max_points") if key in stated}
    assert stats.measure is not None
    values = {key: value.tolist() for key, value in stats.measure(Calibration(radii, data.recentre, **given)).items()}
    reasons = {"cell_size": values["why"]} | REASONS
    return {key: Choice(values[key], reason, is_length=key in LENGTHS) for key, reason in reasons.items()}


@dataclass(frozen=True)
class Calibration:
    """Measures the settings that are None on sample clouds in the model's frame. The others are the user's."""

    radii: tuple[float, ...]  # of each level's search, in cells
    own_ground: bool
    cell_size: float | None = None
    cell_factor: float = 1.0
    sphere_radius: float | None = None
    max_points: int | None = None

    def __call__(self, clouds: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        rng = np.random.default_rng(0)
        cell = Choice(self.cell_size, "") if self.cell_size else self._cell(clouds)
        parts, radius = [subsample(Scene("", xyz), cell.value)[0] for xyz in clouds], self.sphere_radius
        if radius != math.inf:
            places = [
                (part, centre) for part in parts for centre in rng.choice(part.xyz, ceil_div(SPHERES, len(parts)))
            ]
            radius = radius or _rounded(min(SPHERE_CELLS * cell.value, self._affordable_radius(places)))
            parts = [cut_sphere(part, centre, radius, self.own_ground).scene for part, centre in places]
        budget = self.max_points or min(_upper_percentile([len(part) for part in parts]), FULLEST_SPHERE)
        thinned = [rng.permutation(part.xyz)[:budget] for part in parts]
        counts = zip(*(self._neighbor_counts(xyz, cell.value) for xyz in thinned), strict=True)
        values = {
            "cell_size": cell.value,
            "why": cell.reason,
            "sphere_radius": radius,
            "max_points": budget,
            "neighbor_limits": [_upper_percentile(np.concatenate(level)) for level in counts],
            "height_scale": _rounded(max(np.concatenate(thinned)[:, 2].std(), cell.value)),
        }
        return {key: np.array(value) for key, value in values.items()}

    def _cell(self, clouds: Sequence[np.ndarray]) -> Choice:
        """Choose the points' spacing as the cell, or a larger one if a sphere would not reach from floor to ceiling."""
        spacing = _kernel_reach(clouds) / RADIUS
        height = _local_height(clouds, SPHERE_CELLS * spacing)
        cell, reason = max(
            (spacing, "about as far as the points lie apart"),
            (height / 2 / SPHERE_CELLS, "so that a sphere spans the scenes' height"),
        )
        factor = f"; times model.cell_factor, {self.cell_factor:g}" * (self.cell_factor != 1)
        return Choice(_rounded(cell * self.cell_factor), reason + factor)

    def _affordable_radius(self, places: Sequence[tuple[Scene, np.ndarray]]) -> float:
        """Return the largest radius at which few of the spheres in these places exceed a stated `max_points`."""
        most = self.max_points or FULLEST_SPHERE
        distances = (np.linalg.norm(part.xyz - centre, axis=1) for part, centre in places)
        radii = [np.partition(gaps, most)[most] if len(gaps) > most else math.inf for gaps in distances]
        return float(np.percentile(radii, 100 - PERCENTILE, method="lower"))

    def _neighbor_counts(self, xyz: np.ndarray, cell: float) -> list[np.ndarray]:
        offsets, limits = torch.tensor([0, len(xyz)]), [MOST_NEIGHBORS] * len(self.radii)
        levels = build_pyramid(torch.from_numpy(xyz), offsets, bounds_of(xyz), cell, self.radii, limits)
        tables = (ops.ball_query(level.xyz, level.xyz[:QUERIES], level.radius, level.limit) for level in levels)
        return [(table >= 0).sum(dim=1).numpy() for table in tables]


def _kernel_reach(clouds: Sequence[np.ndarray]) -> float:
    """Return the median distance to a point's POINTS_IN_KERNEL-th neighbour, leaving out duplicate points."""
    reaches = []
    for xyz in clouds:
        centres = xyz[:: ceil_div(len(xyz), QUERIES)]
        farthest = ops.ball_query(xyz, centres, math.inf, min(POINTS_IN_KERNEL, len(xyz)), nearest=True)[:, -1]
        reaches.append(np.linalg.norm(xyz[farthest.numpy()] - centres, axis=1))
    reach = np.concatenate(reaches)
    return float(np.median(reach[reach > 0])) if reach.any() else RADIUS


def _local_height(clouds: Sequence[np.ndarray], radius: float) -> float:
    """Return the median height of the clouds within `radius` of a point, so that a hillside does not count as tall."""
    heights = []
    for xyz in clouds:
        for x, y, _ in xyz[:: ceil_div(len(xyz) * len(clouds), SPHERES)]:
            column = xyz[np.square(xyz[:, 0] - x) + np.square(xyz[:, 1] - y) < radius**2, 2]
            heights.append(np.ptp(np.percentile(column, [5, 95])))
    return float(np.median(heights))


def _upper_percentile(counts: Sequence[int] | np.ndarray) -> int:
    return math.ceil(np.percentile(counts, PERCENTILE))


def _rounded(length: float) -> float:
    return float(f"{length:.2g}")
