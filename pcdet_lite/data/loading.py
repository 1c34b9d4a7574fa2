"""Loaders that keep a user's error clean and can start in the middle of an epoch."""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch.utils.data import DataLoader, Dataset, SequentialSampler
from tqdm import tqdm

from pcdet_lite.io.files.notices import Notice, held_notices, warn_once
from pcdet_lite.structures import UserError

Job = TypeVar("Job")
Result = TypeVar("Result")

MAX_AUTO_WORKERS = 8


@dataclass(frozen=True)
class Failure:
    """A UserError on its way out of a worker. Raised there, it would arrive wrapped in a traceback."""

    message: str


class Jobs(Dataset):
    """`work` as a torch dataset, indexed by its argument. Each result comes with the notices that it raised."""

    def __init__(self, work: Callable[[Any], Any]) -> None:
        self.work = work

    def __getitem__(self, job: Any) -> tuple[Any, list[Notice]]:
        with held_notices() as notices:
            try:
                return self.work(job), notices
            except UserError as error:
                return Failure(str(error)), notices


class _InOrder(SequentialSampler):
    """Under `overfit_batches`, Lightning replaces a sampler of any other class with one that yields 0, 1, 2..."""

    def __iter__(self) -> Iterator[Any]:
        return iter(self.data_source)  # type: ignore[call-overload]


class Loader(DataLoader):
    """Yields `work(job)`, or a Failure, for each of `jobs`. With `lasting`, its workers serve every epoch."""

    def __init__(
        self, work: Callable[[Any], Any], jobs: Any, num_workers: int, pin_memory: bool = False, lasting: bool = False
    ) -> None:
        super().__init__(
            Jobs(work),
            sampler=_InOrder(jobs),
            batch_size=None,
            collate_fn=_unchanged,
            num_workers=num_workers,
            pin_memory=pin_memory,
            persistent_workers=lasting and num_workers > 0,
            worker_init_fn=_obey_only_the_parent,
            generator=torch.Generator(),  # or each epoch would draw from torch's global one
        )

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        # As a generator it starts at the first batch. Lightning calls iter() before it has restored a run's progress.
        for result, notices in super().__iter__():
            for notice in notices:
                warn_once(*notice)
            yield result


def parallel_map(work: Callable[[Job], Result], jobs: Sequence[Job], num_workers: int, title: str) -> Iterator[Result]:
    """`map` in worker processes, with a progress bar."""
    for result in tqdm(
        Loader(work, jobs, num_workers), desc=title, unit="frame", delay=0.5, mininterval=1, leave=False
    ):
        if isinstance(result, Failure):
            raise UserError(result.message)
        yield result


def spare_cores(processes: int) -> int:
    """How many workers each of this machine's training processes can have. Two cores are better spent on the model."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Slurm binds each task to cores of its own, so the machine's pool may be larger than this process sees.
    share = min(cores, max(cores, _slurm_cores_on_node()) // processes)
    return 0 if share <= 2 else min(share - 1, MAX_AUTO_WORKERS)


def _slurm_cores_on_node() -> int:
    def count(name: str, default: int) -> int:
        return int(os.environ.get(f"SLURM_{name}", default))

    return count("CPUS_ON_NODE", count("CPUS_PER_TASK", 0) * count("NTASKS", 1) // count("NNODES", 1))


def _unchanged(result: Any) -> Any:
    return result


def _obey_only_the_parent(worker: int) -> None:
    """Ctrl-C and schedulers signal every process, and a dead worker would crash the run before it has saved."""
    for number in (signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    if hasattr(signal, "sigtimedwait"):  # not on macOS
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()


def _end_with(parent: int) -> None:
    """The parent's own SIGTERM must work, or its exit would wait for ever. So must its death, even in mid-batch."""
    while os.getppid() == parent:
        if (received := signal.sigtimedwait([signal.SIGTERM], 0.5)) and received.si_pid == parent:
            break
    os._exit(0)
