"""Compiles `ops/cuda/*.cu` with NVRTC, for the GPU present, and keeps the result on disk."""

import hashlib
import logging
import sys
import uuid
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from pcdet_lite.structures import UserError

log = logging.getLogger(__name__)

_PACKAGED = Path(__file__).parents[1] / "sources"
SOURCES = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[3] / "ops"

# No implicit fused multiply-add: every device must round a distance the same way.
OPTIONS = ("--std=c++17", "--fmad=false", "--device-as-default-execution-space")

# By the CUDA version that torch was built for.
PACKAGES = {
    "11": '"cuda-bindings==11.8.*" nvidia-cuda-nvrtc-cu11',
    "12": '"cuda-bindings==12.*" nvidia-cuda-nvrtc-cu12',
    "13": '"cuda-bindings==13.*" "nvidia-cuda-nvrtc==13.*"',
}


def load_nvrtc() -> ModuleType:
    try:
        from cuda.bindings import nvrtc

        check_cuda(nvrtc.nvrtcVersion())  # the library is opened by the first call
    except (ImportError, RuntimeError, OSError) as error:
        packages = PACKAGES.get((torch.version.cuda or "12").split(".")[0], PACKAGES["13"])
        raise UserError(
            "The CUDA kernels are compiled on first use by NVRTC, which could not be loaded. Install it with\n"
            f"  {sys.executable} -m pip install {packages}\n"
            f"No CUDA toolkit is needed. The cause: {str(error).strip().partition(chr(10))[0]}"
        ) from error
    return nvrtc


def check_cuda(result: tuple) -> Any:
    """`cuda.bindings` returns a status and then the outputs. Gives the output, or a list of several."""
    status, *outputs = result
    if int(status) != 0:
        raise RuntimeError(f"CUDA reported {status.name}.")
    return outputs[0] if len(outputs) == 1 else outputs


def target_for(capability: int) -> str:
    """Machine code if NVRTC knows this GPU (86 for 8.6). For a newer one, PTX, which the driver translates."""
    known = check_cuda(load_nvrtc().nvrtcGetSupportedArchs())
    if capability in known:
        return f"sm_{capability}"
    if capability < min(known):
        raise UserError(
            f"This GPU has compute capability {capability / 10}, and the installed NVRTC starts at {min(known) / 10}. "
            "Install a torch built for an older CUDA, with the matching extra, or set trainer.accelerator=cpu."
        )
    return f"compute_{max(arch for arch in known if arch < capability)}"


def cached_image(source: str, target: str) -> bytes:
    """Ranks that start together may each compile, but a file is only ever seen whole."""
    import platformdirs

    texts = (SOURCES / "cuda" / source).read_bytes(), _headers()
    key = hashlib.sha256(repr((texts, OPTIONS, check_cuda(load_nvrtc().nvrtcVersion()))).encode()).hexdigest()[:24]
    path = platformdirs.user_cache_path("pcdet-lite") / "kernels" / f"{Path(source).stem}-{target}-{key}"
    try:
        stored = path.read_bytes()
        if stored[:32] == hashlib.sha256(stored[32:]).digest():  # a power cut can leave a renamed file empty
            return stored[32:]
    except OSError:
        pass
    image = compile_image(source, target)
    draft = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(hashlib.sha256(image).digest() + image)
        draft.replace(path)
    except OSError as error:
        log.warning("%s will be compiled again in the next run, because it could not be cached: %s", source, error)
    return image


def compile_image(source: str, target: str) -> bytes:
    nvrtc, headers = load_nvrtc(), _headers()
    text = (SOURCES / "cuda" / source).read_bytes()
    program = check_cuda(nvrtc.nvrtcCreateProgram(text, source.encode(), len(headers), [*headers.values()], [*headers]))

    def output(kind: str) -> bytes:
        buffer = bytearray(check_cuda(getattr(nvrtc, f"nvrtcGet{kind}Size")(program)))
        check_cuda(getattr(nvrtc, f"nvrtcGet{kind}")(program, buffer))
        return bytes(buffer)

    try:
        options = [option.encode() for option in (*OPTIONS, f"--gpu-architecture={target}")]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if int(status) != 0:
            raise RuntimeError(f"NVRTC could not compile {source} for {target}:\n{output('ProgramLog').decode()}")
        return output("CUBIN" if target.startswith("sm_") else "PTX")
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _headers() -> dict[bytes, bytes]:
    """By the names that `#include` uses."""
    paths = sorted([*SOURCES.glob("common/*.h"), *SOURCES.glob("cuda/*.cuh")])
    return {path.relative_to(SOURCES).as_posix().encode(): path.read_bytes() for path in paths}
