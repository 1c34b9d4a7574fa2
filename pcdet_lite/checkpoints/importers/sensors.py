"""What the public datasets' scans are like. A peer's files do not say, and `predict` compares its input with this."""

# As in `DataSpec.usual`: the z of the ground, the height of a scene, and what 95% of the intensities stay below.
USUAL = {
    "semantickitti": {"ground": (-1.9, -1.6), "height": (2.0, 4.0), "feature intensity": (0.4, 0.7)},
    "kitti": {"ground": (-1.9, -1.6), "height": (2.0, 4.0), "feature intensity": (0.4, 0.7)},
    "nuscenes": {"ground": (-2.1, -1.7), "height": (3.0, 8.0), "feature intensity": (40.0, 100.0)},
    "waymo": {"ground": (-0.3, 0.1), "height": (3.0, 6.0)},
    "s3dis": {"ground": (0.0, 0.3), "height": (2.5, 4.0), "feature red": (150.0, 255.0)},
}


def usual_of(dataset: str) -> dict[str, tuple[float, float]]:
    """For a peer's name of a dataset, such as `NuScenesDataset`. Empty for any other."""
    return dict(USUAL.get(dataset.lower().removesuffix("dataset"), {}))
