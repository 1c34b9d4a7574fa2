"""Give each `auto` under `data` a value, from the survey of the training split."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pcdet_lite.data.settings import DataSettings
from pcdet_lite.data.survey import Survey
from pcdet_lite.structures import Choice, DataSpec, UserError

MEASURED_FEATURES = ("intensity", "red", "green", "blue")  # the rest is time, ring, ids or labels
MAP_COORDINATES = 1000.0  # no sensor stands this far from what it sees
RANGE_PERCENTILE = 0.5
RANGE_MARGIN = 0.05
STREET_SIZES = (0.5, 12.0)  # the longest sides, in metres, that the models' constants suit
CAR_LENGTH = 4.0


def derive_spec(
    settings: DataSettings,
    survey: Survey,
    label_counts: Mapping[str, int],
    boxes: np.ndarray,
    range_percentile: float = RANGE_PERCENTILE,
) -> tuple[DataSpec, dict[str, Choice]]:
    """The spec, and the choices made for it.

    `label_counts` counts the labels under the dataset's own names. `boxes` masks the survey's boxes that matter.
    """
    choices: dict[str, Choice] = {}

    def setting(key: str, choose: Callable[[], Choice]) -> Any:
        if (value := getattr(settings, key)) != "auto":
            return value
        choices[key] = choose()
        return choices[key].value

    classes = setting("classes", lambda: _classes(settings, label_counts))
    features = setting("features", lambda: _features(survey))
    measured = _feature_scaling(survey, features)
    scaling = measured.value | setting("feature_scaling", lambda: measured)
    recentre = setting("recentre", lambda: _recentre(survey))
    spec = DataSpec(
        classes=tuple(classes),
        point_range=tuple(setting("point_range", lambda: _point_range(survey, recentre, boxes, range_percentile))),
        features=tuple(features),
        feature_scaling=tuple(tuple(scaling[name]) for name in features),
        recentre=recentre,
        ground_height=setting("ground_height", lambda: _ground_height(survey, recentre)),
        length_scale=setting("length_scale", lambda: _length_scale(survey.box_geometry[boxes])),
        velocity=bool(survey.box_has_velocity[boxes].any()),
    )
    return spec, choices


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def _classes(settings: DataSettings, label_counts: Mapping[str, int]) -> Choice:
    class_map = settings.class_map or {}
    names = (class_map.get(name, name) for name, count in label_counts.items() if count and name not in settings.ignore)
    return Choice([name for name in dict.fromkeys(names) if name not in settings.ignore], "all that the labels hold")


def _features(survey: Survey) -> Choice:
    columns = dict(zip(survey.feature_names.tolist(), survey.sample_features.T, strict=True))
    names = [name for name in MEASURED_FEATURES if name in columns and len(np.unique(columns[name])) > 1]
    return Choice(names, "the measured columns that every frame has, and that vary")


def _feature_scaling(survey: Survey, features: list[str]) -> Choice:
    columns = dict(zip(survey.feature_names.tolist(), survey.sample_features.T, strict=True))
    if missing := [name for name in features if name not in columns]:
        raise UserError(
            f"data.features lists {', '.join(missing)}, but the columns that every training frame has beside xyz are "
            f"[{', '.join(columns)}].\nSet data.features to some of those."
        )
    scaling = {name: [float(columns[name].mean()), float(columns[name].std()) or 1.0] for name in features}
    # Rounding the mean to the spread's precision keeps a column of large, close values centred.
    rounded = {
        name: [round(mean, 3 - int(np.floor(np.log10(spread)))), _rounded(spread)]
        for name, (mean, spread) in scaling.items()
    }
    return Choice(rounded, "each feature's mean and spread")


def _recentre(survey: Survey) -> Choice:
    distance = np.abs(survey.centres).max()
    if distance > MAP_COORDINATES:
        return Choice(True, f"clouds lie up to {distance:,.0f} from the origin, as map coordinates do")
    return Choice(False, "the clouds lie around the origin")


def _point_range(survey: Survey, recentre: bool, boxes: np.ndarray, percentile: float) -> Choice:
    low, high = np.percentile(survey.points(recentre), [percentile, 100 - percentile], axis=0)
    if boxes.any():
        centres, sizes = survey.box_centres(recentre)[boxes], survey.box_geometry[boxes, 3:6]
        reach = np.column_stack([sizes[:, :2].max(axis=1)] * 2 + [sizes[:, 2]]) / 2
        low = np.minimum(low, np.percentile(centres - reach, percentile, axis=0))
        high = np.maximum(high, np.percentile(centres + reach, 100 - percentile, axis=0))
    margin = np.maximum(RANGE_MARGIN * (high - low), 0.1)
    bounds = np.concatenate([np.floor((low - margin) * 10), np.ceil((high + margin) * 10)]) / 10
    return Choice(bounds.tolist(), f"holds {100 - 2 * percentile:g}% of the points and objects along each axis")


def _ground_height(survey: Survey, recentre: bool) -> Choice:
    if recentre:
        return Choice(0.0, "recentring puts each cloud's ground at 0")
    return Choice(_rounded(np.median(survey.centres[survey.point_counts > 0, 2])), "the clouds' lowest tenth")


def _length_scale(boxes: np.ndarray) -> Choice:
    if not len(boxes):
        return Choice(1.0, "no boxes to measure")
    size = np.median(boxes[:, 3:6].max(axis=1))
    if STREET_SIZES[0] <= size <= STREET_SIZES[1]:
        return Choice(1.0, f"objects are about {size:.3g} long, which the models are made for")
    return Choice(_rounded(size / CAR_LENGTH), f"objects are about {size:.3g} long, and the models are made for cars")
