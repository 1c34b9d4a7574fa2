"""Faults of the machine, which torch reports with a traceback, as messages that name the keys to change."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from pcdet_lite.structures import UserError

OTHERWISE = "set trainer.precision=bf16-mixed, narrow data.point_range, or choose the model's _small preset."
SMALLER = f"Lower data.batch_size; total_batch_size keeps the step as it was, by accumulating. Or {OTHERWISE}"


def smaller_than(batch_size: int) -> str:
    """How to save memory in a training that takes this many examples at once."""
    return f"data.batch_size is {batch_size}. {SMALLER if batch_size > 1 else OTHERWISE.capitalize()}"


@contextmanager
def explain_resource_errors(to_save_memory: str = SMALLER) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError, OSError) as error:
        if message := _explain(error, to_save_memory):
            raise UserError(message) from error
        raise


def _explain(error: Exception, to_save_memory: str) -> str | None:
    text = str(error)
    if re.search("Bus error|unable to allocate shared memory|unable to write to file </torch", text):
        return "Shared memory is full. Lower data.num_workers or data.batch_size, or enlarge /dev/shm (--shm-size)."
    if re.match(r"DataLoader worker \(pid.*(is killed by signal|exited unexpectedly)", text):
        return (
            f"{text.splitlines()[0].strip()}\n"
            "Usually the machine ran out of memory. Lower data.num_workers or data.batch_size."
        )
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or re.search("out of memory|can't allocate mem", text):
        wanted = re.search(r"(?i)allocate ([\d.]+ (?:bytes|[KMGT]iB))", text)
        return f"Out of memory{f', asking for {wanted[1]}' if wanted else ''}.\n{to_save_memory}"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"Cannot write {error.filename or 'to the run folder'}: {error.strerror}. Free some space."
    return None
