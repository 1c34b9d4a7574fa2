"""The processes of one run start together, speak with one voice, and end together."""

import atexit
import json
import logging
import os
import re
import sys
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, NamedTuple

import torch.distributed as dist
from lightning import Trainer
from lightning.pytorch.strategies import DDPStrategy, Strategy

from pcdet_lite.config.nested import Config
from pcdet_lite.engine.errors import explain_resource_errors
from pcdet_lite.engine.run_dir import RunFolder
from pcdet_lite.engine.signals import lifeline
from pcdet_lite.engine.trainer import make_strategy
from pcdet_lite.structures import UserError

POLL, GRACE = 0.2, 10.0  # seconds


class Failure(NamedTuple):
    status: int
    message: str


LOST = Failure(1, "A rank was killed, or lost its connection, so the others stop. Continue with resume=auto.")


@contextmanager
def launch_ranks(section: Config, before_exit: Callable[[], None] = lambda: None) -> Iterator[Strategy]:
    """Start the ranks that the `trainer` section asks for. When the block fails on one, it ends on all.

    `before_exit` is called, from another thread, if this rank is stuck and has to exit without unwinding.
    """
    strategy = make_strategy(section)
    if not isinstance(strategy, DDPStrategy) or strategy.world_size == 1:
        with explain_resource_errors():
            yield strategy
        return

    # Lightning would only do this inside `fit`, and the ranks must first agree on a folder.
    os.environ.update(lifeline())
    assert strategy.launcher is not None
    strategy.launcher.launch(strategy.setup_environment)
    if not strategy.is_global_zero:
        logging.getLogger("pcdet_lite").setLevel(logging.ERROR)
    relay = _FailureRelay(strategy, before_exit)
    try:
        with explain_resource_errors():
            yield strategy
        strategy.barrier()
    except (Exception, SystemExit) as error:
        status = relay.report(error)
        # At exit the process group is destroyed, and under NCCL that waits for the ranks that are stuck.
        _bound_the_exit(status)
        sys.exit(status)
    relay.close()
    strategy.barrier()


def _bound_the_exit(status: int) -> None:
    """End the process by force if its exit hangs. The thread starts now, since Python 3.12 starts none at exit."""
    exiting = threading.Event()

    def wait() -> None:
        exiting.wait()
        time.sleep(GRACE)
        os._exit(status)

    threading.Thread(target=wait, daemon=True).start()
    atexit.register(exiting.set)


@contextmanager
def shared_folder(ranks: Strategy, claim: AbstractContextManager[RunFolder]) -> Iterator[RunFolder]:
    """The folder that the first rank claims. A default name holds the time, so each rank would choose another."""
    with claim if ranks.is_global_zero else nullcontext() as folder:
        yield ranks.broadcast(folder)  # type: ignore[misc]


class _FailureRelay:
    """Carries the first failure to every rank through the rendezvous store, as they may wait in any collective."""

    def __init__(self, strategy: DDPStrategy, before_exit: Callable[[], None]) -> None:
        cluster = strategy.cluster_environment
        assert cluster is not None
        self.strategy, self.before_exit = strategy, before_exit
        store = dist.TCPStore(cluster.main_address, cluster.main_port)
        self.store = dist.PrefixStore(strategy.broadcast(uuid.uuid4().hex), store)
        self.failure: Failure | None = None
        self.off = threading.Event()
        self.listener = threading.Thread(target=self._listen, daemon=True)
        self.listener.start()

    def close(self) -> None:
        self.off.set()
        self.listener.join()

    def report(self, error: BaseException) -> int:
        """Tell the others of this error, unless it only follows from theirs. Returns the exit status."""
        self.close()
        if (failure := self._heard()) is None:
            failure = self._classify(error)
            with suppress(RuntimeError):
                self.store.compare_set("verdict", "", json.dumps(failure))
            failure = self._heard() or failure
        return self._announce(failure)

    def _listen(self) -> None:
        while not self.off.wait(POLL):
            # Gloo wakes a rank whose peer has gone. NCCL would leave it waiting.
            if (failure := self._heard()) and not self.off.wait(GRACE):
                status = self._announce(failure)
                self.before_exit()
                os._exit(status)

    def _heard(self) -> Failure | None:
        try:
            if self.failure is None and self.store.check(["verdict"]):
                self.failure = Failure(*json.loads(self.store.get("verdict")))
                self.store.add("heard", 1)
        except RuntimeError:  # the store lives in the first rank
            self.failure = self.failure or LOST
        return self.failure

    def _classify(self, error: BaseException) -> Failure:
        if isinstance(error, SystemExit):
            return Failure(error.code if isinstance(error.code, int) else 1, "")
        if isinstance(error, UserError):
            return Failure(2, str(error))
        if isinstance(error, RuntimeError) and re.search("by peer|Broken pipe|remote process exited", str(error)):
            return LOST
        return Failure(1, f"Rank {self.strategy.global_rank} failed.\n{''.join(traceback.format_exception(error))}")

    def _announce(self, failure: Failure) -> int:
        if self.strategy.local_rank > 0:
            return 0  # Lightning and torchrun would answer any other status by killing the rank that reports
        if failure.message:
            print(f"Error: {failure.message}", file=sys.stderr, flush=True)
        if self.strategy.is_global_zero and failure != LOST:
            deadline = time.monotonic() + GRACE
            while self.store.add("heard", 0) < self.strategy.world_size and time.monotonic() < deadline:
                time.sleep(POLL)
        return failure.status


def gathered(by_frame: dict[str, Any], trainer: Trainer) -> dict[str, Any]:
    """All the ranks' entries, sorted by frame. The repeats that even out the ranks count once."""
    by_rank = [by_frame] * trainer.world_size
    if trainer.world_size > 1:
        dist.all_gather_object(by_rank, by_frame)
    merged = {frame: entry for part in by_rank for frame, entry in part.items()}
    return {frame: merged[frame] for frame in sorted(merged)}
