"""Launches CUDA kernels on torch's current stream."""

import ctypes
from typing import Any

import torch
from torch import Tensor

from pcdet_lite.ops.backend import driver
from pcdet_lite.structures.integers import ceil_div

WARP = 32
BLOCK = 256
# A kernel that comes in several element types carries the type's name at the end of its own.
C_TYPES = {
    torch.float32: "float",
    torch.float64: "double",
    torch.int16: "int16_t",
    torch.int32: "int32_t",
    torch.int64: "int64_t",
}
SCALARS: dict[type, Any] = {bool: ctypes.c_bool, int: ctypes.c_int64, float: ctypes.c_double}

Argument = Tensor | bool | int | float


def launch(source: str, name: str, blocks: int, threads: int, *arguments: Argument) -> None:
    """Run the kernel `name` of `ops/cuda/<source>` on the device of its tensors, in a one-dimensional grid.

    A tensor arrives as a pointer, an int as `int64_t`, a float as `double` and a bool as `bool`.
    """
    tensors = [argument for argument in arguments if isinstance(argument, Tensor)]
    if not all(tensor.is_contiguous() and tensor.device == tensors[0].device for tensor in tensors):
        raise ValueError(f"{name} needs contiguous tensors on one device.")
    if blocks > 0:
        values = [a if isinstance(a, Tensor) else SCALARS[type(a)](a) for a in arguments]
        driver.run(source, name, blocks, threads, tensors[0].device, values)


def launch_over(items: int, source: str, name: str, *arguments: Argument) -> None:
    """Launch at least one thread per item, in whole blocks. `thread_index()` numbers them."""
    launch(source, name, ceil_div(items, BLOCK), BLOCK, *arguments)
