"""`check` with no data: what is installed, what it runs on, and whether every op is right there."""

import platform
import shutil
from importlib import metadata

import torch

from pcdet_lite.api.console import print_report
from pcdet_lite.metrics.report import Report, Table
from pcdet_lite.nn.layers.sparse.spconv_backend import spconv_works
from pcdet_lite.ops.backend.dispatch import INSTRUCTION_SET
from pcdet_lite.ops.self_tests import SELF_TESTS
from pcdet_lite.structures import UserError

PACKAGES = ("pcdet-lite", "torch", "lightning", "hydra-core", "numpy", "wandb", "cuda-bindings")
PACKAGE_FAMILIES = ("nvidia-cuda-nvrtc", "spconv")  # named after the CUDA version that they are for


def check_install() -> None:
    """Raises UserError if an op fails or gives a wrong result on some device."""
    devices = _devices()
    tables = [
        Table("Versions", ["Package", "Version"], _versions()),
        Table("Devices", ["Device", "Kind"], [*devices.items()]),
    ]
    print_report(Report(tables=tables, notes=_notes()))  # first, in case a kernel takes the process down

    faults = {(op, device): _fault(op, device) for op in SELF_TESTS for device in devices}
    rows = [[op, *("FAILED" if faults[op, device] else "ok" for device in devices)] for op in SELF_TESTS]
    print_report(Report(tables=[Table("Ops, compared with plain torch", ["Op", *devices], rows)]))
    if failed := [f"  {op} on {device}: {fault}" for (op, device), fault in faults.items() if fault]:
        advice = "Reinstall with scripts/setup.sh. If that does not help, report this output."
        raise UserError("\n".join(["These ops do not work here:", *failed, advice]))
    for device in map(torch.device, devices):
        if device.type == "cuda":
            spconv_works(device)  # it says which kernels sparse convolution will use there


def _versions() -> list[tuple[str, str]]:
    installed = {str(package.name).lower().replace("_", "-"): package.version for package in metadata.distributions()}
    names = [*PACKAGES, *sorted(name for name in installed if name.startswith(PACKAGE_FAMILIES))]
    return [
        ("Python", f"{platform.python_version()} on {platform.system()}"),
        *((name, installed.get(name, "not installed")) for name in names),
        ("CUDA in torch", torch.version.cuda or "none"),
    ]


def _devices() -> dict[str, str]:
    vectors = "AVX2" if INSTRUCTION_SET == "avx2" else "baseline 128-bit"
    devices = {"cpu": f"{platform.machine()}, {vectors} vector instructions, threads: {torch.get_num_threads()}"}
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        gpu = torch.cuda.get_device_properties(index)
        devices[f"cuda:{index}"] = f"{gpu.name}, sm_{gpu.major}{gpu.minor}, {gpu.total_memory / 2**30:.0f} GiB"
    if torch.backends.mps.is_available():
        devices["mps"] = "Apple GPU; the ops copy to the CPU and back"
    return devices


def _notes() -> list[str]:
    if torch.cuda.is_available() or not shutil.which("nvidia-smi"):
        return []
    return [
        "An NVIDIA driver is installed, but this torch sees no GPU. Check CUDA_VISIBLE_DEVICES, and that torch is "
        "built for a CUDA version that the driver supports. Without .venv, scripts/setup.sh picks such a torch."
    ]


def _fault(op: str, device: str) -> str | None:
    try:
        for found, expected in SELF_TESTS[op](device):
            torch.testing.assert_close(found.cpu(), expected, rtol=1e-4, atol=1e-4)
    except (AssertionError, RuntimeError) as error:
        return " ".join(str(error).split())
    return None
