"""The `device` fixture, which runs a test on every set of kernels."""

import importlib
import os

import hypothesis
import pytest
import torch

from pcdet_lite.ops.backend import dispatch
from tests.ops.shim import Shim

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
# For a hypothesis test that takes `device`: its examples may share the fixture, and the shim is slow.
on_one_device = hypothesis.settings(
    max_examples=25, derandomize=True, deadline=None, database=None, suppress_health_check=list(hypothesis.HealthCheck)
)


@pytest.fixture(scope="session")
def shim_folder(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shim"
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture(scope="session")
def shim(shim_folder):
    shim = Shim(shim_folder)
    yield shim
    shim.close()


@pytest.fixture(params=["cpu", "baseline", "shim", pytest.param("cuda", marks=[pytest.mark.gpu, needs_gpu])])
def device(request, monkeypatch):
    """Runs a test on each set of kernels: this processor's, those for any processor, and CUDA's, shimmed and real."""
    if request.param == "baseline":
        monkeypatch.setattr(dispatch, "native", importlib.import_module("_pcdet_lite_baseline"))
    if request.param == "shim":
        request.getfixturevalue("shim").install(monkeypatch)
    return "cuda" if request.param == "cuda" else "cpu"
