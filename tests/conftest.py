import gc
import os
from pathlib import Path

import hypothesis
import matplotlib
import pytest
import torch

from tests.ops.devices import device, gpu_for_marked_tests, shim, shim_folder, stand_in  # noqa: F401
from tests.trained import trained  # noqa: F401

OUTSIDE_SETTINGS = ("WANDB_API_KEY", "WANDB_MODE", "SLURM_", "MASTER_", "LOCAL_RANK", "FORCE_COLOR")

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_sessionstart():
    gc.set_threshold(50_000)  # as the commands do


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk all that the tests have imported


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """What a fixture draws must not depend on which tests its process ran before."""
    torch.manual_seed(0)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real scans and labels. Tests that use it skip without one."""
    folder = os.environ.get("PCDET_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("PCDET_TEST_DATA names no folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """Keep caches out of the developer's folders, W&B off the network, and each test process on one core."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MPLCONFIGDIR", matplotlib.get_cachedir())  # its font list takes seconds to rebuild
        for name in ("XDG_CACHE_HOME", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
            patch.setenv(name, str(home))
        patch.setenv("NETRC", str(home / "netrc"))
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        for name in [name for name in os.environ if name.startswith(OUTSIDE_SETTINGS)]:
            patch.delenv(name)
        patch.setenv("OMP_NUM_THREADS", "1")
        torch.set_num_threads(1)
        yield
