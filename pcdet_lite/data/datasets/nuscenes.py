"""nuScenes (Caesar et al., 2020) and datasets in its schema, read in place."""

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from pcdet_lite.data.cache import cached_arrays, fingerprint
from pcdet_lite.data.datasets.base import Dataset
from pcdet_lite.data.datasets.nuscenes_splits import val_scenes
from pcdet_lite.io.benchmarks.nuscenes_boxes import GLOBAL_BOX, NuScenesSample
from pcdet_lite.io.benchmarks.nuscenes_index import NuScenesIndex, build_index
from pcdet_lite.io.benchmarks.nuscenes_tables import table_files
from pcdet_lite.io.files.binary import read_rows
from pcdet_lite.io.timeline import Moment
from pcdet_lite.structures import Boxes, Scene, UserError, poses

log = logging.getLogger(__name__)

TRAINVAL, TEST = "v1.0-trainval", "v1.0-test"
OWN_VEHICLE = 1.0  # metres from the lidar in x and y, within which the points are the roof's


class NuScenes(Dataset):
    """nuScenes (Caesar et al., 2020): each sample's key scan with the sweeps before it, in the key lidar's frame.

    Frame ids are sample tokens, and lengths are in metres.

    Args:
        root: The folder that holds `samples/` and the tables.
        version: The folder of tables, such as `v1.0-mini`. `v1.0-test`, where it lies beside them, is the test split.
        sweeps: The scans in a cloud, the key scan included.
        cache_dir: Where the tables are kept as arrays. None is the user's cache folder.
    """

    def __init__(
        self, root: str | Path, version: str = "auto", sweeps: int = 10, cache_dir: str | Path | None = None
    ) -> None:
        if not isinstance(sweeps, int) or sweeps < 1:
            raise UserError(f"data.sweeps is {sweeps!r}. Set it to a count of scans: 1 is the key frame alone.")
        root = Path(root).absolute()
        self.folders = [root if (root / "sample.json").is_file() else _find_tables(root, str(version))]
        self.root, self.sweeps, self.cache_dir = self.folders[0].parent, sweeps, cache_dir
        if self.folders[0].name == TRAINVAL and (self.root / TEST / "sample.json").is_file():
            self.folders.append(self.root / TEST)

    def __getstate__(self) -> dict[str, Any]:
        """A worker that is not forked maps the cached index itself, where a pickle would copy it."""
        return {name: value for name, value in vars(self).items() if name not in ("_indexes", "_splits")}

    def frames(self) -> Sequence[str]:
        return np.concatenate(list(self._splits.values())).tolist()

    def splits(self) -> Mapping[str, Sequence[str]]:
        return {name: tokens.tolist() for name, tokens in self._splits.items()}

    def sequence(self, frame: str) -> str:
        index, sample = self._find(frame)
        return str(index.scenes[sample])

    def read(self, frame: str) -> Scene:
        index, sample = self._find(frame)
        scans = index.sweeps(sample, self.sweeps)
        to_key = poses.compose(poses.invert(index.scan_poses[scans[0]]), index.scan_poses[scans])
        axes = poses.rotate(to_key[:, None], np.eye(3)).astype(
            np.float32
        )  # [scans, 3, 3]; row i is the image of axis i
        clouds = [self._read_scan(index, scan, is_key=scan == scans[0]) for scan in scans]
        counts = [len(cloud) for cloud in clouds]
        xyz = np.concatenate([cloud[:, :3] @ turn for cloud, turn in zip(clouds, axes, strict=True)])
        xyz += to_key[:, :3].astype(np.float32).repeat(counts, axis=0)
        lags = 1e-6 * (index.scan_times[scans[0]] - index.scan_times[scans])
        features = {
            "intensity": np.concatenate([cloud[:, 3] for cloud in clouds]),
            "time_lag": lags.astype(np.float32).repeat(counts),
        }
        return Scene(frame, xyz, features, self.boxes(frame))

    def boxes(self, frame: str) -> Boxes | None:
        return self.reference(frame).lidar_boxes(self._find(frame)[0].names)

    def moments(self, frames: Sequence[str], rate: float | None) -> Sequence[Moment]:
        scans = [(index, index.key_scans[sample]) for index, sample in map(self._find, frames)]
        return [Moment(index.scan_times[scan] / 1e6, poses.as_matrix(index.scan_poses[scan])) for index, scan in scans]

    def files(self, frames: Sequence[str]) -> Sequence[Path]:
        """The tables and the key scans. To look at all 300,000 sweeps would slow every start."""
        scans = [self._path(index, index.key_scans[sample]) for index, sample in map(self._find, frames)]
        return [*(path for folder in self.folders for path in table_files(folder)), *scans]

    def reference(self, frame: str) -> NuScenesSample:
        index, sample = self._find(frame)
        scan, (start, stop) = index.key_scans[sample], index.box_offsets[sample : sample + 2]
        annotations = index.boxes[start:stop] if len(index.boxes) else None
        return NuScenesSample(frame, index.scan_poses[scan], index.scan_egos[scan], annotations)

    @cached_property
    def _indexes(self) -> list[NuScenesIndex]:
        return [
            NuScenesIndex(
                **cached_arrays(
                    self.cache_dir,
                    "nuscenes",
                    fingerprint(table_files(folder), GLOBAL_BOX),
                    partial(build_index, folder),
                )
            )
            for folder in self.folders
        ]

    @cached_property
    def _splits(self) -> dict[str, np.ndarray]:
        splits: dict[str, np.ndarray] = {}
        for folder, index in zip(self.folders, self._indexes, strict=True):
            here, val = self._downloaded(folder, index), np.isin(index.scenes, val_scenes(folder.name))
            masks = {"test": here} if folder.name == TEST else {"train": here & ~val, "val": here & val}
            splits |= {name: index.tokens[mask] for name, mask in masks.items() if mask.any()}
        if not splits:
            raise UserError(
                f"{self.root} holds no scan that {self.folders[0].name} lists. Unpack the lidar files there."
            )
        return splits

    def _downloaded(self, folder: Path, index: NuScenesIndex) -> np.ndarray:
        """[S] whether each sample's scene is here. The scans come in ten archives, and many people take only some."""
        scenes, first, scene_of = np.unique(index.scenes, return_index=True, return_inverse=True)
        paths = [self._path(index, scan) for scan in index.key_scans[first]]
        here = np.array([path.is_file() for path in paths], bool)
        if not here.all():
            log.warning(
                f"Leaving out {(~here).sum()} of the {len(scenes)} scenes of {folder.name}, whose scans are missing, "
                f"such as {paths[here.argmin()]}."
            )
        return here[scene_of]

    def _find(self, frame: str) -> tuple[NuScenesIndex, int]:
        for index in self._indexes:
            if (sample := index.find(frame)) is not None:
                return index, sample
        raise UserError(
            f"{self.folders[0]} has no sample with the token {frame!r}. Check data.splits and data.version."
        )

    def _path(self, index: NuScenesIndex, scan: int) -> Path:
        return self.root / index.scan_files[scan].decode()

    def _read_scan(self, index: NuScenesIndex, scan: int, is_key: bool) -> np.ndarray:
        path = self._path(index, scan)
        if not is_key and not path.is_file():
            raise UserError(f"The sweep {path} is missing. Unpack the sweeps, or use key frames alone: data.sweeps=1.")
        points = read_rows(path, 5)
        return points.compress(np.maximum(abs(points[:, 0]), abs(points[:, 1])) >= OWN_VEHICLE, axis=0)


def _find_tables(root: Path, version: str) -> Path:
    found = sorted(path.parent.name for path in root.glob("*/sample.json"))
    if not found:
        raise UserError(
            f"{root} {'holds no nuScenes tables' if root.is_dir() else 'is no folder'}. Set data.root to the folder "
            f"that holds samples/ and {TRAINVAL}/ or v1.0-mini/, or TIER IV's annotation/."
        )
    if version == "auto":
        choices = [TRAINVAL] if TRAINVAL in found else [name for name in found if name != TEST] or found
    else:
        choices = [name for name in found if name in (version, f"v1.0-{version}")]
    if len(choices) != 1:
        raise UserError(f"data.version is {version}, but {root} holds {', '.join(found)}. Set it to one of those.")
    return root / choices[0]
