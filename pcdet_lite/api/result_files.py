"""Tell earlier results of `predict` from a person's files, so that only results are ever replaced."""

import hashlib
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import platformdirs

from pcdet_lite.structures import UserError

# Seven numbers, a class that is not one, a score and maybe an id. Labels have no score, and a scan has no class.
RESULT_LINE = re.compile(rb"(-?[\d.]+ ){7}(?![-\d. ]+$).+ [01]\.\d+( \d+)?\r?\n?")
UNSEEN = ""  # in place of the digest of a file that was announced, and may have been written


class ResultFiles:
    """The files that `predict` has written below one output folder, each with a digest of its content.

    The list lies in the user's cache folder, so that the output holds nothing but results. A result that was edited
    since, as in a labelling program, no longer matches its digest, and counts as a person's work.
    """

    def __init__(self, output: Path, overwrite: bool) -> None:
        self.output, self.overwrite = output, overwrite
        name = hashlib.sha256(bytes(output.resolve())).hexdigest()[:32]
        self.ledger = platformdirs.user_cache_path("pcdet-lite") / "results" / f"{name}.jsonl"
        self.known: dict[str, list[str]] = {}
        with suppress(OSError, ValueError), self.ledger.open("rb") as lines:  # a kill may cut the last line
            for path, *entry in map(json.loads, lines):
                self.known[path] = entry

    def pending(self, targets: dict[Path, str]) -> list[Path]:
        """The targets that are left to write. Each comes with its origin: all that decides its content.

        A run that ended early is continued, keeping the results that have the same origin. Other files are refused,
        unless they are results and `overwrite` is set.
        """
        existing = [target for target in targets if target.exists()]
        self.refuse_foreign(existing)
        if self.overwrite:
            return list(targets)
        if stale := [target for target in existing if self._entry(target)[1:] != [targets[target]]]:
            raise earlier_result(stale[0])
        return [target for target in targets if not target.exists()]

    def refuse_foreign(self, existing: Iterable[Path]) -> None:
        """Raise UserError if one of these files may be a person's work."""
        unknown = []
        for target in existing:
            if not target.is_file():
                raise UserError(f"{target} is a folder, so no result can take its name. Choose another output.")
            entry = self._entry(target)
            if not entry or (entry[0] == UNSEEN and self.overwrite):
                unknown.append(target)
            elif entry[0] not in (UNSEEN, _digest(target)):
                raise UserError(
                    f"{target} has changed since predict wrote it, so it may hold corrected labels.\n"
                    "Choose another output, or delete the file if you no longer need it."
                )
        # Box lists that are not on the list are known by their scores. An empty one is judged by the others.
        filled = [target for target in unknown if target.stat().st_size]
        if foreign := [target for target in filled if not _is_box_list(target)] if filled else unknown:
            raise UserError(
                f"{foreign[0]} exists, and is not known as a result of predict, so it may be a scan or a person's "
                "labels.\nChoose another output, or delete the file if you no longer need it."
            )

    def announce(self, target: Path, origin: str) -> None:
        """Note a new file before it is written, so that a run that is killed just after can still be continued."""
        if not target.exists():
            self._note(target, [UNSEEN, origin])

    def record(self, target: Path, origin: str = "") -> None:
        """Note a file that was just written."""
        self._note(target, [_digest(target), origin])

    def _note(self, target: Path, entry: list[str]) -> None:
        self.known[str(target.resolve())] = entry
        with suppress(OSError):  # without a cache folder, later runs are only more careful
            self.ledger.parent.mkdir(parents=True, exist_ok=True)
            with self.ledger.open("a", encoding="utf-8") as file:
                print(json.dumps([str(target.resolve()), *entry]), file=file)

    def _entry(self, target: Path) -> list[str]:
        return self.known.get(str(target.resolve()), [])


def earlier_result(path: Path) -> UserError:
    return UserError(f"{path} is an earlier result. Choose another output, or replace it with overwrite=true.")


def origin_of(*files: Path, settings: object = None) -> str:
    """A digest of the settings and the files, by path, size and time, that a result comes from."""
    states = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    return hashlib.sha256(repr((states, settings)).encode()).hexdigest()[:16]


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _is_box_list(path: Path) -> bool:
    with path.open("rb") as lines:
        return path.suffix == ".txt" and all(map(RESULT_LINE.fullmatch, lines))
