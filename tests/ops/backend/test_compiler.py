import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from pcdet_lite.ops.backend import compiler
from pcdet_lite.structures import UserError
from scripts.bench import fps_gpu

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="scripts/setup.sh installs NVRTC on Linux")

SOURCES = [*sorted(path.name for path in (compiler.SOURCES / "cuda").glob("*.cu")), fps_gpu.BASELINE]
ELF = b"\x7fELF"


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


@pytest.mark.parametrize("capability", [70, 80, 90, 120])
@pytest.mark.parametrize("source", SOURCES, ids=os.path.basename)
def test_every_kernel_file_compiles_to_machine_code(source, capability):
    nvrtc = compiler.load_nvrtc()
    if nvrtc.nvrtcVersion()[1:] != (12, 9) and capability not in nvrtc.nvrtcGetSupportedArchs()[1]:
        pytest.skip("only NVRTC 12.8 and 12.9 know all four")
    assert compiler.compile_image(source, compiler.target_for(capability)).startswith(ELF)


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


@pytest.mark.parametrize(("cuda", "package"), [("11.8", "nvrtc-cu11"), ("12.8", "nvrtc-cu12"), ("13.0", "nvrtc==13")])
def test_a_missing_nvrtc_names_the_command_that_installs_it(monkeypatch, cuda, package):
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    with pytest.raises(UserError, match=f"pip install .*{package}"):
        compiler.load_nvrtc()
