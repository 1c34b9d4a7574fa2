"""A sweep as a whole: its folder, and the table that ranks its jobs."""

import csv
import io
import logging
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import DictConfig, read_write

from pcdet_lite.api.console import print_report
from pcdet_lite.cli.jobs import Job
from pcdet_lite.config.nested import key_of
from pcdet_lite.engine.run_dir import NOTHING_TO_RESUME, RunFolder
from pcdet_lite.engine.signals import INTERRUPTED, STOPPED
from pcdet_lite.io.files.text import as_spreadsheet_text, is_number
from pcdet_lite.metrics.report import Report, Table, lower_is_better
from pcdet_lite.structures import UserError

log = logging.getLogger(__name__)

STATES = {None: "unfinished", 0: "finished", STOPPED: "stopped", INTERRUPTED: "stopped"}


@contextmanager
def sweeping(config: DictConfig) -> Iterator[None]:
    """Hold the sweep's folder while Hydra runs the jobs. Then rank them, and exit non-zero if one failed."""
    typed = {key_of(override): override.partition("=")[2] for override in config.hydra.overrides.task}
    if "," in typed.get("run_dir", ""):
        raise UserError("Under -m, run_dir is the one folder that holds the jobs, and it cannot hold a comma.")
    chosen = "run_dir" in typed or str(config.hydra.sweep.dir) != str(config.run_dir)
    auto = config.resume == "auto"
    if auto and not chosen:
        log.warning(NOTHING_TO_RESUME)
    with RunFolder.claim(config.hydra.sweep.dir, chosen, reuse=chosen and auto, resumable=True) as folder:
        with read_write(config.hydra):
            config.hydra.sweep.dir = str(folder.path)
            # Each job's config is composed anew, from the overrides.
            config.hydra.overrides.hydra.append(
                f"hydra.sweep.dir={QuotedString(str(folder.path), Quote.single).with_quotes()}"
            )
            if "direction" in config.hydra.sweeper and lower_is_better(config.monitor):
                config.hydra.sweeper.direction = "minimize"
        try:
            yield
        except ValueError as error:
            if "No trials are completed" not in str(error):  # Optuna's, and the table says more
                raise
        except RuntimeError as error:
            if type(error).__module__.startswith("submitit") or "srun" in str(error):
                raise UserError(f"The launcher failed: {error}") from error
            raise
        finally:
            if jobs := _jobs(folder):
                _publish(ranking(jobs), folder)
    if failed := [name for name, job in jobs.items() if job.status != 0]:
        print(f"Error: {len(failed)} of {len(jobs)} jobs failed: {', '.join(failed)}.", file=sys.stderr)
        sys.exit(2 if all(jobs[name].status == 2 for name in failed) else 1)


def ranking(jobs: dict[str, Job]) -> Table:
    """Best first, with a column for each key in which the jobs differ."""
    monitor = ", ".join(dict.fromkeys(job.monitor for job in jobs.values()))
    keys = dict.fromkeys(key for job in jobs.values() for key in job.overrides)
    swept = [key for key in keys if len({job.overrides.get(key) for job in jobs.values()}) > 1]

    def place(name: str) -> float:
        score = jobs[name].score
        return math.inf if score is None else score if lower_is_better(jobs[name].monitor) else -score

    rows = []
    for name in sorted(jobs, key=place):
        job = jobs[name]
        values = [job.overrides.get(key, "").strip("'") for key in swept]
        rows.append([name, math.nan if job.score is None else job.score, STATES.get(job.status, "failed"), *values])
    return Table(f"Jobs by {monitor}", ["job", monitor, "status", *swept], rows)  # type: ignore[arg-type]


def _jobs(folder: RunFolder) -> dict[str, Job]:
    names = [str(path.parent.relative_to(folder.path)) for path in folder.path.rglob("job.json")]
    return {name: Job.read(folder.path / name) for name in sorted(names, key=lambda name: (len(name), name))}


def _publish(table: Table, folder: RunFolder) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in [table.columns, *table.rows])
    folder.write("sweep.csv", text.getvalue())
    print_report(Report(tables=[table]))
    log.info(f"\nSweep folder: {folder.path}")


def _cell(value: str | int | float) -> str | int | float:
    if not isinstance(value, str):
        return "" if math.isnan(value) else value
    return value if is_number(value) else as_spreadsheet_text(value)
