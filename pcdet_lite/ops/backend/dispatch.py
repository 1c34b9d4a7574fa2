"""Registers kernels with torch, and sends each call to the kernel for its device."""

import functools
import importlib
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor

log = logging.getLogger(__name__)
P = ParamSpec("P")
R = TypeVar("R")

INSTRUCTION_SET = "avx2" if torch.backends.cpu.get_cpu_capability().startswith("AVX") else "baseline"
native = importlib.import_module(f"_pcdet_lite_{INSTRUCTION_SET}")

# `Library` costs 4 µs a call; `torch.library.custom_op` costs 15 µs, and over a second on the first.
_library = torch.library.Library("pcdet_lite", "DEF")
_twins: dict[Callable, Callable] = {}


def kernel(name: str, *, writes: list[str], cpu_only: bool = False) -> Callable[[Callable[P, None]], Callable[P, None]]:
    """Register `torch.ops.pcdet_lite.<name>`, which fills the contiguous tensors named in `writes`.

    The decorated function is the CUDA side, and its annotations are the schema. The CPU side is the C++ function
    `name`, which takes the same arguments and then the thread count. A `cpu_only` kernel is a shortcut for what torch
    does on any device, and its function has no body.
    """

    def register(on_cuda: Callable[P, None]) -> Callable[P, None]:
        _library.define(name + torch.library.infer_schema(on_cuda, mutates_args=writes))
        _library.impl(name, lambda *args: run_on_cpu(name, *args), "CPU")
        if not cpu_only:
            _library.impl(name, on_cuda, "CUDA")
        _library.impl(name, lambda *args: None, "Meta")
        return getattr(torch.ops.pcdet_lite, name).default

    return register


def run_on_cpu(name: str, *args: Any) -> None:
    arrays = [arg.detach().numpy() if isinstance(arg, Tensor) else arg for arg in args]
    # Asked on every call: it is 1 in a forked loader worker, where a second OpenMP thread would hang.
    getattr(native, name)(*arrays, torch.get_num_threads())


def replaceable(op: Callable[P, R]) -> Callable[P, R]:
    """Let `replaced` put another function in the place of `op`, wherever it was imported."""

    @functools.wraps(op)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        return _twins.get(run, op)(*args, **kwargs)

    return run


@contextmanager
def replaced(twins: Mapping[Callable, Callable]) -> Iterator[None]:
    """Within the block, each of these ops calls its twin. Export records a model this way, without our kernels."""
    _twins.update(twins)
    try:
        yield
    finally:
        _twins.clear()


def on_any_device(op: Callable[P, R]) -> Callable[P, R]:
    """Run `op` on the CPU when its first tensor is on a device with no kernel. Its result needs a `to` method."""

    @functools.wraps(op)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        first = args[0] if args else next((arg for arg in kwargs.values() if isinstance(arg, Tensor)), None)
        if not isinstance(first, Tensor) or has_kernels(first):
            return op(*args, **kwargs)
        _warn_of_copies(first.device.type)
        result: Any = op(*map(_to_cpu, args), **{key: _to_cpu(arg) for key, arg in kwargs.items()})
        return result.to(first.device)

    return replaceable(run)


def has_kernels(tensor: Tensor) -> bool:
    # A ROCm build calls its devices "cuda" too, but NVRTC cannot compile for them.
    return tensor.is_cpu or (tensor.is_cuda and torch.version.hip is None)


def float32_on_cpu(*tensors: Tensor) -> bool:
    """Whether a `cpu_only` kernel can stand in for torch's own op on these. A captured graph gets torch's own."""
    eager = not torch.compiler.is_compiling() and not torch.is_autocast_enabled("cpu")
    return eager and all(t.is_cpu and t.dtype == torch.float32 for t in tensors)


def _to_cpu(arg: Any) -> Any:
    return arg.cpu() if isinstance(arg, Tensor) else arg


@functools.cache
def _warn_of_copies(device_type: str) -> None:
    log.warning("The point-cloud ops have no %s kernels, so their inputs are copied to the CPU and back.", device_type)
