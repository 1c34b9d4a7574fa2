"""scripts/setup.sh, in a stand-in checkout whose Python only records what it is asked to install."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

PYTHON = """#!/bin/sh
case "$*" in
*torch.version.cuda*) echo "$TORCH_CUDA" ;;
*torch==*) mkdir -p .venv/lib/python3/site-packages/torch-1.dist-info; echo "$*" >>installs ;;
*) echo "$*" >>installs ;;
esac
"""
NVIDIA_SMI = """#!/bin/sh
[ -n "$DRIVER" ] || exit 9
[ $# = 0 ] && echo "| NVIDIA-SMI 550.54  Driver Version: 550.54  CUDA Version: $DRIVER  |" || printf "$GPUS"
"""


@pytest.fixture
def checkout(tmp_path):
    files = {".venv/bin/python": PYTHON, ".venv/bin/pip": "", "bin/nvidia-smi": NVIDIA_SMI, "ops/cpu/op.cpp": ""}
    for name, text in (files | {"pyproject.toml": "", "CMakeLists.txt": "", "scripts/setup.sh": ""}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    shutil.copy(Path(__file__).parents[1] / "scripts/setup.sh", tmp_path / "scripts")
    return tmp_path


def installs(checkout, driver="", gpus="", torch_cuda="12.8"):
    (checkout / "installs").write_text("")
    path = f"{checkout / 'bin'}{os.pathsep}{os.environ['PATH']}"
    environment = {"PATH": path, "DRIVER": driver, "GPUS": gpus, "TORCH_CUDA": torch_cuda}
    subprocess.run([checkout / "scripts/setup.sh"], env=environment, check=True)
    return (checkout / "installs").read_text()


@pytest.mark.parametrize(
    ("driver", "gpus", "torch"),
    [
        ("", "", "2.13.0"),
        ("13.0", "12.0\n8.6\n", "2.13.0"),
        ("13.0", "12.0\n7.0\n", "2.10.0"),
        ("12.4", "8.9\n", "2.10.0"),
        ("12.4", "6.1\n", "2.7.1"),
        ("11.8", "8.0\n", "2.7.1"),
    ],
)
def test_torch_suits_the_driver_and_the_oldest_gpu(checkout, driver, gpus, torch):
    assert f"torch=={torch}" in installs(checkout, driver, gpus)


@pytest.mark.parametrize(("torch_cuda", "extra"), [("11.8", "cu118"), ("12.6", "cu12"), ("13.0", "cu13")])
def test_an_installed_torch_stays_and_picks_the_extra(checkout, torch_cuda, extra):
    (checkout / ".venv/lib/python3/site-packages/torch-2.dist-info").mkdir(parents=True)
    asked = installs(checkout, "13.0", "8.0\n", torch_cuda)
    assert "torch==" not in asked
    assert f".[dev,{extra}]" in asked


def test_it_installs_again_only_when_a_kernel_changes(checkout):
    installs(checkout)
    assert installs(checkout) == ""
    (checkout / "ops/cpu/op.cpp").write_text("// changed")
    assert "--editable" in installs(checkout)
