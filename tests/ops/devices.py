"""The `gpu` mark, and the `device` fixture, which runs a test on every set of kernels."""

import importlib
import os
from contextlib import ExitStack

import hypothesis
import pytest
import torch

from pcdet_lite.ops.backend import dispatch
from tests.ops.shim import Shim
from tests.stand_in import AVAILABLE, StandIn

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


@pytest.fixture(scope="session")
def stand_in(shim):
    if not AVAILABLE:
        pytest.skip("the stand-in GPU needs Linux and a torch without CUDA")
    return StandIn(shim)


@pytest.fixture(autouse=True)
def gpu_for_marked_tests(request):
    """A test marked `gpu` gets the real one, or else the stand-in, which takes the mark's `quick`."""
    mark = request.node.get_closest_marker("gpu")
    with ExitStack() as stack:
        if mark and not torch.cuda.is_available():
            gpu = stack.enter_context(request.getfixturevalue("stand_in").plugged_in())
            if mark.kwargs.get("quick"):
                stack.enter_context(gpu.quickly())
        yield


# The stand-in runs the CUDA kernels on the shim already.
@pytest.fixture(params=["cpu", "baseline", *["shim"] * (not AVAILABLE), pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    """Runs a test on each set of kernels: this processor's, those for any processor, and CUDA's."""
    if request.param == "baseline":
        monkeypatch.setattr(dispatch, "native", importlib.import_module("_pcdet_lite_baseline"))
    if request.param == "shim":
        request.getfixturevalue("shim").install(monkeypatch)
    return "cuda" if request.param == "cuda" else "cpu"
