"""A few numbers that describe a cloud. A checkpoint keeps those of its training data, to compare its input with."""

from dataclasses import dataclass, replace

import numpy as np

from pcdet_lite.processing.features import filling_notice
from pcdet_lite.processing.recentre import cloud_centre, drop_missed
from pcdet_lite.structures import DataSpec, Scene
from pcdet_lite.structures.geometry import in_range
from pcdet_lite.structures.integers import ceil_div

SAMPLE = 5000
FEWEST_POINTS = 50  # that say something of a cloud's kind
# How far a cloud may stray from the training clouds: as a factor, and for the ground as a share of their height.
LEVEL_FACTOR, WIDTH_FACTOR, COUNT_FACTOR, SHARE_FACTOR, GROUND_SHARE = 4.0, 2.0, 4.0, 1.5, 0.2


@dataclass(frozen=True)
class CloudStats:
    centre: np.ndarray  # [3] the middle, and the ground
    width: float  # of the circle around the middle that holds nine tenths of the points
    height: float  # of nine tenths of the points
    levels: dict[str, float]  # the magnitude that 95% of each feature's values stay below

    @classmethod
    def of(cls, scene: Scene) -> "CloudStats":
        """Of a scene with finite points."""
        centre = cloud_centre(scene.xyz)
        if not len(scene):
            return cls(centre, 0.0, 0.0, dict.fromkeys(scene.features, 0.0))
        sample = scene.take(np.arange(0, len(scene), ceil_div(len(scene), SAMPLE)))
        x, y, z = (sample.xyz - centre).T
        levels = {name: np.percentile(np.abs(values, dtype=float), 95) for name, values in sample.features.items()}
        return cls(centre, 2 * np.percentile(np.hypot(x, y), 90), np.ptp(np.percentile(z, [5, 95])), levels)


def differences(scene: Scene, data: DataSpec, cropped: bool) -> dict[str, str]:
    """By topic, how a scene is unlike the training data. `cropped`: the model sees only what lies in its range."""
    filled = filling_notice(scene.features, data)
    found = {"features": f"it has {filled}"} if filled and len(scene) else {}
    features = {name: values for name, values in scene.features.items() if name in data.features}
    scene = drop_missed(replace(scene, features=features))
    if len(scene) < FEWEST_POINTS or not data.usual:
        return found
    cloud, usual = CloudStats.of(scene), data.usual

    def strays(topic: str, value: float, factor: float) -> bool:
        return topic in usual and not usual[topic][0] / factor <= value <= usual[topic][1] * factor

    def span(topic: str) -> str:
        return " to ".join(dict.fromkeys(_number(bound) for bound in usual[topic]))

    for name, level in cloud.levels.items():
        if strays(topic := f"feature {name}", level, LEVEL_FACTOR):
            found[topic] = f"its {name} reaches {_number(level)}, against {span(topic)}. Scale it to match."
    if cropped and strays("width", cloud.width, WIDTH_FACTOR):
        found["width"] = f"it is {_number(cloud.width)} across, against {span('width')}. Is it in another unit?"
    ground, slack = cloud.centre[2], GROUND_SHARE * usual.get("height", (0, 0))[1]
    if (
        "ground" in usual
        and not data.recentre
        and not usual["ground"][0] - slack <= ground <= usual["ground"][1] + slack
    ):
        found["ground"] = (
            f"its ground lies at z = {_number(ground)}, against {span('ground')}. "
            "Unless it shows a slope, shift z to match."
        )
    if cropped and "share in range" in usual:
        inside = in_range(scene.xyz - cloud.centre if data.recentre else scene.xyz, data.point_range)
        if inside.mean() < usual["share in range"][0] / SHARE_FACTOR:
            found["range"] = (
                f"only {inside.mean():.0%} of its points lie in the model's range {list(data.point_range)}. "
                "Nothing is found outside it, unless you set tile=true."
            )
        elif strays("points in range", inside.sum(), COUNT_FACTOR):
            found["count"] = f"it has {inside.sum():,} points in range, against {span('points in range')}."
    return found


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
