"""The run folder."""

import itertools
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml

from pcdet_lite.io.atomic import atomic_write
from pcdet_lite.runs.config import Config
from pcdet_lite.structures import UserError

RUN_FILES = ("config.yaml", "metrics.json", "metrics.csv", "checkpoints", "pictures", "submission")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def new(cls, path: str, chosen: bool) -> "RunFolder":
        """A folder that holds no run. One that the user chose is refused if it does; a default name gets a number."""
        for number in itertools.count(1):
            folder = cls(Path(path if number == 1 else f"{path}_{number}").expanduser().absolute())
            if not (found := [name for name in RUN_FILES if (folder.path / name).exists()]):
                break
            if chosen:
                raise UserError(
                    f"{folder.path} already holds a run ({found[0]}), and it would be overwritten.\n"
                    "Choose another run_dir, or continue a training with resume=auto."
                )
        return folder

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def pictures(self) -> Path:
        return self.path / "pictures"

    @property
    def submission(self) -> Path:
        return self.path / "submission"

    def start(self, config: Config) -> None:
        """Save the config. Only a run that has finished has a metrics.json."""
        self._write("config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True, default_flow_style=None))
        (self.path / "metrics.json").unlink(missing_ok=True)

    def finish(self, scores: Mapping[str, float]) -> None:
        self._write("metrics.json", json.dumps(dict(scores), indent=2, ensure_ascii=False) + "\n")

    def _write(self, name: str, text: str) -> None:
        try:
            with atomic_write(self.path / name) as temporary:
                temporary.write_text(text, encoding="utf-8")
        except OSError as error:
            raise UserError(f"Cannot write {self.path / name}: {error.strerror}. Choose another run_dir.") from error
