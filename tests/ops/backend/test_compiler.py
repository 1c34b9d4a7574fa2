import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from pcdet_lite.ops.backend import compiler
from pcdet_lite.structures import UserError
from scripts.bench import fps_gpu

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="scripts/setup.sh installs NVRTC on Linux")

SOURCES = [*sorted(path.name for path in (compiler.SOURCES / "cuda").glob("*.cu")), fps_gpu.BASELINE]
ELF = b"\x7fELF"
ROOT = Path(__file__).parents[3]
EXTRAS = Path(os.environ.get("PCDET_TEST_NVRTC", ROOT / ".nvrtc"))  # a folder of packages for each CUDA extra
COMPILE_ALL = """
import ctypes, glob, os, sys
# Otherwise the bindings would prefer the NVRTC in site-packages.
ctypes.CDLL(glob.glob(os.environ["EXTRA"] + "/nvidia/**/libnvrtc.so.*", recursive=True)[0])
from pcdet_lite.ops.backend import compiler
nvrtc = compiler.load_nvrtc()
known = nvrtc.nvrtcGetSupportedArchs()[1]
for capability in (min(known), max(known)):
    for source in sys.argv[1:]:
        assert compiler.compile_image(source, compiler.target_for(capability))[1:4] == b"ELF", source
print(nvrtc.nvrtcVersion()[1], min(known), max(known))
"""


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """A source folder with one tiny kernel, an empty cache, and the list of compilations made."""
    (tmp_path / "cuda").mkdir()
    (tmp_path / "cuda/one.cuh").write_text("constexpr int kOne = 1;")
    (tmp_path / "cuda/toy.cu").write_text(
        '#include "cuda/one.cuh"\nextern "C" __global__ void f(int* x) { *x = kOne; }'
    )
    monkeypatch.setattr(compiler, "SOURCES", tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    compiled, compile_image = [], compiler.compile_image
    monkeypatch.setattr(compiler, "compile_image", lambda *args: compiled.append(args) or compile_image(*args))
    return compiled


@pytest.mark.parametrize(
    ("extra", "version", "oldest", "newest"), [("cu118", 11, 35, 90), ("cu12", 12, 50, 121), ("cu13", 13, 75, 121)]
)
def test_each_extra_compiles_every_kernel_for_its_oldest_and_newest_gpu(extra, version, oldest, newest):
    if not (EXTRAS / extra).is_dir():
        pytest.skip(f".ci/run installs this NVRTC into {EXTRAS}")
    folder = str(EXTRAS / extra)
    environment = os.environ | {"EXTRA": folder, "PYTHONPATH": os.pathsep.join([folder, str(ROOT)])}
    line = [sys.executable, "-c", COMPILE_ALL, *SOURCES]
    done = subprocess.run(line, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    used, first, last = map(int, done.stdout.split())
    assert (used, first) == (version, oldest)
    assert last >= newest


@pytest.mark.skipif(EXTRAS.is_dir(), reason="the test of each extra covers it")
@pytest.mark.parametrize("source", SOURCES, ids=os.path.basename)
def test_every_kernel_file_compiles_with_the_installed_nvrtc(source):
    assert compiler.compile_image(source, compiler.target_for(80)).startswith(ELF)


@pytest.mark.parametrize("source", ["ball_query.cu", "farthest_point_sample.cu"])
def test_distances_use_no_fused_multiply_add(source):
    ptx = compiler.compile_image(source, "compute_80")
    assert b"mul.rn.f32" in ptx  # the explicit rounding also forbids the driver to fuse
    assert b"fma.rn.f32" not in ptx


def test_a_gpu_newer_than_nvrtc_gets_ptx_that_ends_in_nul(toy):
    image = compiler.cached_image("toy.cu", compiler.target_for(990))
    assert b".entry f(" in image
    assert image.endswith(b"\0")


def test_a_gpu_older_than_nvrtc_is_refused():
    with pytest.raises(UserError, match=r"compute capability 2\.0"):
        compiler.target_for(20)


def test_a_file_is_compiled_again_only_when_it_a_header_or_the_gpu_changes(toy):
    first = compiler.cached_image("toy.cu", "sm_80")
    assert compiler.cached_image("toy.cu", "sm_80") == first
    assert len(toy) == 1
    assert compiler.cached_image("toy.cu", "sm_86") != first
    (compiler.SOURCES / "cuda/one.cuh").write_text("constexpr int kOne = 2;")
    assert compiler.cached_image("toy.cu", "sm_80") != first


def test_ranks_that_start_together_leave_one_whole_file(toy, tmp_path):
    with ThreadPoolExecutor(6) as pool:
        images = set(pool.map(lambda _: compiler.cached_image("toy.cu", "sm_80"), range(6)))
    toy.clear()
    assert images == {compiler.cached_image("toy.cu", "sm_80")}
    assert not toy
    assert len(list(tmp_path.glob("cache/*/kernels/*"))) == 1


def test_a_cut_cache_file_is_replaced(toy, tmp_path):
    image = compiler.cached_image("toy.cu", "sm_80")
    (stored,) = tmp_path.glob("cache/*/kernels/*")
    stored.write_bytes(stored.read_bytes()[:100])
    assert compiler.cached_image("toy.cu", "sm_80") == image


def test_a_cache_that_cannot_be_written_only_warns(toy, tmp_path, caplog):
    (tmp_path / "cache").write_text("a file where the folder should be")
    assert compiler.cached_image("toy.cu", "sm_80").startswith(ELF)
    assert "could not be cached" in caplog.text


def test_a_compile_error_quotes_the_compiler(toy):
    (compiler.SOURCES / "cuda/toy.cu").write_text("int x = misspelt;")
    with pytest.raises(RuntimeError, match=r"toy\.cu\(1\).*misspelt"):
        compiler.compile_image("toy.cu", "sm_80")


@pytest.mark.parametrize(("cuda", "extra"), [("11.8", "cu118"), ("12.8", "cu12"), ("13.0", "cu13")])
def test_a_missing_nvrtc_names_the_command_that_installs_it(monkeypatch, cuda, extra):
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    with pytest.raises(UserError, match=rf"pip install .pcdet-lite\[{extra}\]"):
        compiler.load_nvrtc()


def test_an_nvrtc_that_is_newer_than_torch_names_the_extra_that_matches(monkeypatch):
    monkeypatch.setattr(compiler.load_nvrtc(), "nvrtcVersion", lambda: (0, 13, 0))
    monkeypatch.setattr(torch.version, "cuda", "12.8")
    with pytest.raises(UserError, match=r"(?s)CUDA 13.*CUDA 12.*pcdet-lite\[cu12\]"):
        compiler.load_nvrtc()
