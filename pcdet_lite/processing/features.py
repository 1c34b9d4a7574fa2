"""Give a scene the features that a model takes, and fill those that it lacks."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from pcdet_lite.structures import DataSpec, Scene

SWEEP_AGE = "time_lag"


def select_features(scene: Scene, data: DataSpec) -> Scene:
    """Return the scene with the model's features only, in the model's order. A missing one gets its neutral value."""
    features = {
        name: scene.features[name] if name in scene.features else np.full(len(scene), neutral, np.float32)
        for name, neutral in neutral_values(data).items()
    }
    return replace(scene, features=features)


def neutral_values(data: DataSpec) -> dict[str, float]:
    """Return the unscaled value that stands in for each feature: the mean of its scaling.

    It is 0 for a sweep's age, since a single sweep has none.
    """
    return {
        name: 0.0 if name == SWEEP_AGE else mean
        for name, (mean, _) in zip(data.features, data.feature_scaling, strict=True)
    }


def filling_notice(present: Collection[str], data: DataSpec) -> str | None:
    """The end of a sentence about scans with only these features, if the model takes others."""
    missing = {name: value for name, value in neutral_values(data).items() if name not in present}
    if not missing:
        return None
    notice = (
        f"no {' and no '.join(missing)}, so the model gets {', '.join(f'{value:g}' for value in missing.values())}."
    )
    if set(missing) != {SWEEP_AGE} and present:
        notice += f" If one of the columns [{', '.join(present)}] holds it, name it so, or set data.columns."
    return notice
