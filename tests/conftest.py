import os
from pathlib import Path

import hypothesis
import pytest

from tests.ops.devices import device, shim, shim_folder  # noqa: F401

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real scans and labels. Tests that use it skip without one."""
    folder = os.environ.get("PCDET_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("PCDET_TEST_DATA names no folder")
    return Path(folder).resolve()
