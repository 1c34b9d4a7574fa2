"""Write each scan's files, keeping what an earlier run finished and all that is not ours to replace."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from tqdm import tqdm

from pcdet_lite.api.result_files import ResultFiles, earlier_result
from pcdet_lite.api.scans import Scan, Scans
from pcdet_lite.api.writers import Writer
from pcdet_lite.structures import Scene, UserError

log = logging.getLogger(__name__)

MOST_LISTED = 20  # bad scans in a message


class Outputs:
    """One run over the scans. On leaving it, the shared files are written, even after Ctrl-C, and bad scans are listed.

    Args:
        scans: The input.
        writer: Names and writes the files.
        results: Knows the files of earlier runs.
        settings: A digest of all but the scans that decides the results.
    """

    def __init__(self, scans: Scans, writer: Writer, results: ResultFiles, settings: str) -> None:
        self.scans, self.writer, self.results, self.settings = scans, writer, results, settings
        self.written = 0
        self._inputs = {path.resolve() for path in scans.files}
        self._targets: dict[Path, Path] = {}  # each scan's files, and the scan's own
        self._shared: dict[Path, None] = {}
        self._pending: set[Path] = set()  # names of scans
        self._unfinished = f"unfinished {settings}"
        self._failures: list[str] = []

    @property
    def files(self) -> list[Path]:
        return [path.absolute() for path in (*self._targets, *self._shared)]

    def remaining(self, activity: str, replay: bool = False) -> Iterator[Scan]:
        """The scans to work on, under a progress bar. With `replay`, finished ones come too, and are not written."""
        scans, planned, kept = self.scans.scans, isinstance(self.scans.scans, Sequence), 0
        if isinstance(scans, Sequence):
            self._plan(scans)  # so that every clash is found before anything is written
            self._refuse_repeat(not self._pending)
        seen = 0
        for seen, scan in enumerate(tqdm(scans, activity, self.scans.count, unit="scan", delay=1, leave=False), 1):
            if not planned:
                self._plan([scan])
            kept += scan.name not in self._pending
            if replay or scan.name in self._pending:
                yield scan
            if not planned and len(self._failures) == seen == MOST_LISTED:
                raise UserError(self._failures[0])  # the scans of a recording are all alike
        self._refuse_repeat(kept == seen)
        if kept:
            log.info(f"Keeping the {kept:,} result(s) that an earlier run finished.")

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Note a bad scan, and go on to the next."""
        try:
            yield
        except UserError as error:
            self._failures.append(str(error))

    def write(self, scan: Scan, scene: Scene, result: Any) -> bool:
        """Write a scan's files, unless they are finished. Returns whether it did."""
        if scan.name not in self._pending:
            return False
        targets, origin = self.writer.files(scan.name), self.settings + scan.origin
        for target in targets:
            self.results.announce(target, origin)
        self.writer.write(scan.name, scene, result)
        for target in targets:
            self.results.record(target, origin)
        self._pending.remove(scan.name)
        self.written += 1
        return True

    def refuse_failures(self, advice: str) -> None:
        if self._failures and self.scans.count == 1:
            raise UserError(self._failures[0])
        if failed := len(self._failures):
            more = [f"... and {failed - MOST_LISTED:,} more."] if failed > MOST_LISTED else []
            head = f"{failed:,} of {self.scans.count:,} scans gave no result:"
            raise UserError("\n".join([head, *self._failures[:MOST_LISTED], *more, advice]))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if self.written and self._shared:
                self.writer.finish()
                for path in filter(Path.exists, self._shared):
                    self.results.record(path, self._unfinished if error or self._failures else "")
        except OSError as failure:
            error = error or failure
        if isinstance(error, OSError):
            reason = error.strerror or error
            raise UserError(f"Cannot write to {self.results.output}: {reason}. Choose another output.") from error

    def _plan(self, scans: Sequence[Scan]) -> None:
        """Refuse what these scans' files would clash with, and note the scans that are left to do."""
        files = {scan.name: self.writer.files(scan.name) for scan in scans}
        origins = {}
        for scan in scans:
            for target in files[scan.name]:
                if (other := self._targets.setdefault(target, scan.file)) != scan.file:
                    raise UserError(f"{other} and {scan.file} would both be written to {target}. Rename or move one.")
                origins[target] = self.settings + scan.origin
        shared = {path: self._unfinished for path in self.writer.shared_files(files) if path not in self._shared}
        for target in (*origins, *shared):
            if target.resolve() in self._inputs:
                raise UserError(f"{target} is an input, and its result would replace it. Choose another output.")
        missing = set(self.results.pending(origins | shared))
        self._shared |= dict.fromkeys(shared)
        # A shared file is written anew, from all the scans.
        self._pending.update(name for name, targets in files.items() if self._shared or missing.intersection(targets))

    def _refuse_repeat(self, all_finished: bool) -> None:
        if all_finished and self._targets:
            raise earlier_result(next(iter(self._targets)))
