from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.commands import TINY, run
from tests.io.kitti_files import write_kitti


@dataclass
class Trained:
    root: Path
    folder: Path
    output: str

    @property
    def ckpt(self):
        return self.folder / "checkpoints" / "last.ckpt"


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A short run on a small KITTI folder, under names that Hydra cannot parse unquoted."""
    base = tmp_path_factory.mktemp("trained")
    root, folder = base / "données (lot=1), l'été", base / "run é=2 (a)"
    write_kitti(root, frames=10, test_frames=2)
    outcome = run(
        "train", *TINY, "data=kitti", f"data.root={root}", f"run_dir={folder}", "data.epoch_size=60", "report=true"
    )
    return Trained(root, folder, outcome.succeeded().output)
