"""The calls into the CUDA driver: load a compiled file, and queue one of its kernels."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pcdet_lite.ops.backend.compiler import cached_image, check_cuda, load_nvrtc, target_for


def run(source: str, name: str, blocks: int, threads: int, device: torch.device, values: Sequence[Any]) -> None:
    """`values` are tensors and ctypes scalars. The driver copies them before this returns."""
    cuda, context = _primary_context(device.index)
    stream = cuda.CUstream(torch.cuda.current_stream(device).cuda_stream)
    values = [ctypes.c_void_p(value.data_ptr()) if isinstance(value, Tensor) else value for value in values]
    pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    # This thread may have no context yet, as in a backward pass, or that of another GPU.
    check_cuda(cuda.cuCtxPushCurrent(context))
    try:
        function = _function(device.index, source, name)
        check_cuda(cuda.cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, stream, ctypes.addressof(pointers), 0))
    except RuntimeError as error:
        kind = torch.OutOfMemoryError if "OUT_OF_MEMORY" in str(error) else RuntimeError
        raise kind(f"The kernel {name} of {source} did not start on {device}. {error}") from error
    finally:
        cuda.cuCtxPopCurrent()


@functools.cache
def _primary_context(index: int) -> tuple[Any, Any]:
    """The driver's module, and the context that torch uses for this GPU."""
    load_nvrtc()  # it explains a missing package
    from cuda.bindings import driver as cuda

    check_cuda(cuda.cuInit(0))
    return cuda, check_cuda(cuda.cuDevicePrimaryCtxRetain(check_cuda(cuda.cuDeviceGet(index))))


@functools.cache
def _module(index: int, source: str) -> Any:
    cuda, _ = _primary_context(index)
    major, minor = torch.cuda.get_device_capability(index)
    return check_cuda(cuda.cuModuleLoadData(cached_image(source, target_for(10 * major + minor))))


@functools.cache
def _function(index: int, source: str, name: str) -> Any:
    cuda, _ = _primary_context(index)
    return check_cuda(cuda.cuModuleGetFunction(_module(index, source), name.encode()))
