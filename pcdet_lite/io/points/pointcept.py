"""Pointcept's scene folders: `coord.npy` holds the points, and each feature has a file beside it."""

from pathlib import Path

from pcdet_lite.io.points.cloud import PointCloud
from pcdet_lite.io.points.npy import map_array
from pcdet_lite.structures import UserError

COORDINATES = "coord.npy"
FEATURE_FILES = {
    "color.npy": ("red", "green", "blue"),
    "strength.npy": ("intensity",),
    "normal.npy": ("normal_x", "normal_y", "normal_z"),
}


def feature_files(scan: Path) -> list[Path]:
    """The other files that a scan is read from. Only a scene's `coord.npy` has any."""
    names = FEATURE_FILES if scan.name == COORDINATES else ()
    return [path for path in map(scan.with_name, names) if path.is_file()]


def with_feature_files(scan: Path, cloud: PointCloud) -> PointCloud:
    features = dict(cloud.features)
    for path in feature_files(scan):
        names, values = FEATURE_FILES[path.name], map_array(path)
        values = values[:, None] if values.ndim == 1 else values
        if values.shape != (len(cloud), len(names)) or values.dtype.kind not in "fiu":
            raise UserError(
                f"{path} holds {values.dtype} of shape {list(values.shape)}, but {scan.name} has {len(cloud):,} "
                f"points. Save numbers of shape {[len(cloud), len(names)]}, or move the file away."
            )
        features |= {name: column.copy() for name, column in zip(names, values.T, strict=True)}
    return PointCloud(cloud.xyz, features)
