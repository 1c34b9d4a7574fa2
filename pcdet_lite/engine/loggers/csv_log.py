"""`metrics.csv`. Lightning's own logger would wipe it when a run resumes."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger

from pcdet_lite.io.files.atomic import atomic_write


class CsvLog(Logger):
    """Keeps the rows before `first_step`. A resumed run takes the later steps again."""

    name, version = "csv", ""

    def __init__(self, path: Path, first_step: int) -> None:
        self.path = path
        self.columns = ["step", "epoch"]
        if path.exists():
            self._rewrite([row for row in self._rows() if int(row["step"]) < first_step])

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """They are in config.yaml."""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        row = {"step": step, **metrics}
        if row.keys() - set(self.columns) or not self.path.exists():
            self._rewrite([*self._rows(), row])
        else:
            with self.path.open("a", encoding="utf-8", newline="") as file:
                csv.DictWriter(file, self.columns).writerow(row)

    def _rows(self) -> list[dict[str, Any]]:
        if not self.path.exists():
            return []
        with self.path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(line for line in file if line.endswith("\n")))  # a kill may cut the last

    def _rewrite(self, rows: list[dict[str, Any]]) -> None:
        self.columns = list(dict.fromkeys([*self.columns, *(key for row in rows for key in row)]))
        with atomic_write(self.path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, self.columns)
            writer.writeheader()
            writer.writerows(rows)
