"""Give each `auto` under `data` a value, from the statistics of the training split."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pcdet_lite.data.settings import DataSettings
from pcdet_lite.data.stats.auto_space import (
    choose_ground_height,
    choose_length_scale,
    choose_point_range,
    choose_recentre,
    rounded,
)
from pcdet_lite.data.stats.summary import SplitSummary
from pcdet_lite.structures import Choice, DataSpec, UserError
from pcdet_lite.structures.geometry import in_range

MEASURED_FEATURES = ("intensity", "red", "green", "blue")  # the rest is time, ring, ids or labels
RANGE_PERCENTILE = 0.5
USUAL_PERCENTILES = (2, 98)


def derive_spec(
    settings: DataSettings,
    summary: SplitSummary,
    label_counts: Mapping[str, int],
    boxes: np.ndarray,
    range_percentile: float = RANGE_PERCENTILE,
) -> tuple[DataSpec, dict[str, Choice]]:
    """The spec, and the choices made for it.

    `label_counts` counts the labels under the dataset's own names. `boxes` masks the summary's boxes that matter.
    """
    choices: dict[str, Choice] = {}

    def setting(key: str, choose: Callable[[], Choice]) -> Any:
        if (value := getattr(settings, key)) != "auto":
            return value
        choices[key] = choose()
        return choices[key].value

    classes = setting("classes", lambda: _classes(settings, label_counts))
    features = setting("features", lambda: _features(summary))
    stated = {} if settings.feature_scaling == "auto" else settings.feature_scaling
    measured = _feature_scaling(summary, [name for name in features if name not in stated])
    scaling = measured.value | setting("feature_scaling", lambda: measured)
    recentre = setting("recentre", lambda: choose_recentre(summary))
    point_range = setting("point_range", lambda: choose_point_range(summary, recentre, boxes, range_percentile))
    spec = DataSpec(
        classes=tuple(classes),
        point_range=tuple(point_range),
        features=tuple(features),
        feature_scaling=tuple(tuple(scaling[name]) for name in features),
        recentre=recentre,
        ground_height=setting("ground_height", lambda: choose_ground_height(summary, recentre)),
        length_scale=setting("length_scale", lambda: choose_length_scale(summary, boxes)),
        velocity=bool(summary.box_has_velocity[boxes].any()),
    )
    return replace(spec, usual=_usual(summary, spec)), choices


def _classes(settings: DataSettings, label_counts: Mapping[str, int]) -> Choice:
    class_map = settings.class_map or {}
    names = (class_map.get(name, name) for name, count in label_counts.items() if count and name not in settings.ignore)
    return Choice([name for name in dict.fromkeys(names) if name not in settings.ignore], "all that the labels hold")


def _features(summary: SplitSummary) -> Choice:
    columns = dict(zip(summary.feature_names.tolist(), summary.sample_features.T, strict=True))
    names = [name for name in MEASURED_FEATURES if name in columns and len(np.unique(columns[name])) > 1]
    return Choice(names, "the measured columns that every frame has, and that vary")


def _feature_scaling(summary: SplitSummary, features: list[str]) -> Choice:
    columns = dict(zip(summary.feature_names.tolist(), summary.sample_features.T, strict=True))
    if missing := [name for name in features if name not in columns]:
        raise UserError(
            f"data.features lists {', '.join(missing)}, but the columns that every training frame has beside xyz are "
            f"[{', '.join(columns)}].\nSet data.features to some of those."
        )
    scaling = {name: [float(columns[name].mean()), float(columns[name].std()) or 1.0] for name in features}
    # Rounding the mean to the spread's precision keeps a column of large, close values centred.
    shown = {
        name: [round(mean, 3 - int(np.floor(np.log10(spread)))), rounded(spread)]
        for name, (mean, spread) in scaling.items()
    }
    return Choice(shown, "each feature's mean and spread")


def _usual(summary: SplitSummary, spec: DataSpec) -> dict[str, tuple[float, float]]:
    filled = summary.point_counts > 0
    share = in_range(summary.points(spec.recentre), spec.point_range).mean()
    levels = dict(zip(summary.feature_names.tolist(), summary.feature_levels.T, strict=True))
    by_frame = {
        "ground": summary.centres[:, 2],
        "width": summary.widths,
        "height": summary.heights,
        "share in range": np.full(len(filled), share),
        "points in range": summary.point_counts * share,
        **{f"feature {name}": levels[name] for name in spec.features if name in levels},
    }
    spans = {topic: np.percentile(values[filled], USUAL_PERCENTILES) for topic, values in by_frame.items()}
    return {topic: (float(low), float(high)) for topic, (low, high) in spans.items()}
