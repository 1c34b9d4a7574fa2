"""The run folder."""

import itertools
import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import filelock
import yaml

from pcdet_lite.config.nested import Config
from pcdet_lite.io.files.atomic import atomic_write
from pcdet_lite.structures import UserError

RUN_FILES = (
    "config.yaml",
    "metrics.json",
    "metrics.csv",
    "checkpoints",
    "pictures",
    "submission",
    "report.html",
    "label_issues.csv",
)
SWEEP_FILES = ("multirun.yaml", "sweep.csv", "*/job.json")
TRAINING_KEYS = {"checkpoint_every", "overfit_frames", "resume", "run_dir", "trainer"}
NOTHING_TO_RESUME = "resume=auto has nothing to continue, so a new run starts. Add run_dir=DIR, the same each time."
LOCK_WAIT = 3.0  # seconds; the loader workers of a killed run hold its lock a moment longer


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    @contextmanager
    def claim(
        cls, path: str | Path, chosen: bool, reuse: bool = False, resumable: bool = False
    ) -> Iterator["RunFolder"]:
        """A folder that nothing else uses meanwhile and, unless `reuse`, that holds no run.

        One that the user chose is refused otherwise. A default name gets a number.
        `resumable` says that resume=auto would continue what it holds.
        """
        for number in itertools.count(1):
            folder = cls(Path(path if number == 1 else f"{path}_{number}").expanduser().absolute())
            with ExitStack() as stack:
                try:
                    stack.enter_context(folder._locked(LOCK_WAIT if reuse else 0))
                except filelock.Timeout:
                    problem = "is in use by a run that is still going.\nChoose another run_dir, or end that run."
                except OSError as error:
                    raise UserError(f"Cannot write {folder.path}: {error.strerror}. Choose another run_dir.") from error
                else:
                    found = [file.name for name in RUN_FILES + SWEEP_FILES for file in folder.path.glob(name)]
                    if reuse or not found:
                        yield folder
                        return
                    problem = (
                        f"already holds a run ({found[0]}), and it would be overwritten.\n"
                        f"Choose another run_dir{', or continue it with resume=auto' if resumable else ''}."
                    )
            if chosen:
                raise UserError(f"{folder.path} {problem}")

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def pictures(self) -> Path:
        return self.path / "pictures"

    @property
    def submission(self) -> Path:
        return self.path / "submission"

    def is_foreign(self) -> bool:
        """Whether it holds a sweep, or a config.yaml that no training of ours wrote."""
        if any(file for name in SWEEP_FILES for file in self.path.glob(name)):
            return True
        try:
            config = yaml.safe_load((self.path / "config.yaml").read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return False
        except (OSError, yaml.YAMLError):
            return True
        return not (isinstance(config, dict) and config.keys() >= TRAINING_KEYS)

    def start(self, config: Config) -> None:
        """Save the config. Only a run that has finished has a metrics.json."""
        self.write("config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True, default_flow_style=None))
        (self.path / "metrics.json").unlink(missing_ok=True)
        for cut in self.checkpoints.glob(f".{'[0-9a-f]' * 32}.ckpt"):  # left by a kill during a save
            cut.unlink()

    def finish(self, scores: Mapping[str, float]) -> None:
        self.write("metrics.json", json.dumps(dict(scores), indent=2, ensure_ascii=False) + "\n")

    def write(self, name: str, text: str) -> None:
        try:
            with atomic_write(self.path / name) as temporary:
                temporary.write_text(text, encoding="utf-8")
        except OSError as error:
            raise UserError(f"Cannot write {self.path / name}: {error.strerror}. Choose another run_dir.") from error

    @contextmanager
    def _locked(self, wait: float) -> Iterator[None]:
        """The system releases the lock of a killed process. A folder made here goes again if it stays empty."""
        made = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        self.path.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(self.path / ".lock", timeout=wait):
            try:
                yield
            finally:
                with suppress(OSError):
                    (self.path / ".lock").unlink()
                    for folder in made:
                        folder.rmdir()
