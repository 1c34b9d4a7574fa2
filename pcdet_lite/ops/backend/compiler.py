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

EXTRAS = {"11": "cu118", "12": "cu12", "13": "cu13"}  # by the CUDA version that torch was built for


def load_nvrtc() -> ModuleType:
    """NVRTC. Code from one of a newer CUDA than torch's may not load with this driver, so that is refused."""
    cuda = (torch.version.cuda or "").partition(".")[0]
    extra = EXTRAS.get(cuda or "12", "cu13")
    command = f"{sys.executable} -m pip install 'pcdet-lite[{extra}]'"
    advice = f"Install the {extra} extra, which needs no CUDA toolkit:\n  {command}"
    try:
        from cuda.bindings import nvrtc

        major, _ = check_cuda(nvrtc.nvrtcVersion())  # the library is opened by the first call
    except (ImportError, RuntimeError, OSError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"NVRTC compiles the CUDA kernels on first use, but cannot be loaded ({cause}). {advice}"
        ) from error
    if cuda and major > int(cuda):
        raise UserError(f"NVRTC is that of CUDA {major}, but torch was built for CUDA {cuda}. {advice}")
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
