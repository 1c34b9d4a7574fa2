import subprocess
import sys


def test_the_file_readers_work_without_torch(tmp_path):
    (tmp_path / "scan.txt").write_text("1 2 3\n4 5 6\n")
    program = """
import importlib, pkgutil, sys
sys.modules["torch"] = None
from pcdet_lite import io
for module in pkgutil.walk_packages(io.__path__, "pcdet_lite.io."):
    importlib.import_module(module.name)
print(io.read_points(sys.argv[1]).xyz.sum())
"""
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path / "scan.txt"], text=True) == "21.0\n"
