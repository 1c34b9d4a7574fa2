import ctypes
import multiprocessing
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from pcdet_lite.ops.backend import driver


def launch_twice(library):
    ctypes.CDLL(library)  # found by its name from now on
    torch.cuda.current_stream = lambda device: SimpleNamespace(cuda_stream=5000 + device.index)
    torch.cuda.get_device_capability = lambda index: (8, 6)
    values = [torch.tensor([0, 1.5])[1:], ctypes.c_int64(-(2**40)), ctypes.c_double(0.25), ctypes.c_bool(True)]
    driver.run("points_in_boxes.cu", "some_kernel", 3, 64, torch.device("cuda", 1), values)
    with pytest.raises(RuntimeError, match=r"some_kernel of points_in_boxes.cu .* cuda:1.*CUDA_ERROR_INVALID_VALUE"):
        driver.run("points_in_boxes.cu", "some_kernel", 3, 2048, torch.device("cuda", 1), values)


@pytest.mark.skipif(sys.platform != "linux" or torch.version.cuda is not None, reason="a real driver may be loaded")
def test_a_launch_reaches_the_driver_with_its_context_stream_and_arguments(tmp_path, capfd):
    library = tmp_path / "libcuda.so.1"
    source = Path(__file__).with_name("fake_libcuda.cpp")
    subprocess.run(["c++", "-shared", "-fPIC", f"-Wl,-soname,{library.name}", source, "-o", library], check=True)
    child = multiprocessing.get_context("fork").Process(target=launch_twice, args=[library], daemon=True)
    child.start()
    child.join(120)
    output = capfd.readouterr()
    assert child.exitcode == 0, output.err
    assert output.out.splitlines() == [
        "push 1101",
        "load ELF",
        "find 7 some_kernel",
        f"launch 8 <<<3, 64>>> on 5001: 1.5 {-(2**40)} 0.25 1",
        "pop",
        "push 1101",
        "pop",
    ]
