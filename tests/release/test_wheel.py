import os
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

from tests.commands import FEW_FRAMES

PROJECT = Path(__file__).parents[2]
TRAIN = (
    "import pcdet_lite, runpy; print(pcdet_lite.__file__); runpy.run_module('pcdet_lite.train', run_name='__main__')"
)


def python(*arguments, cwd, **environment):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"} | environment
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_wheel_built_from_the_sdist_holds_everything_and_trains_outside_the_checkout(tmp_path):
    python("-c", f"from scikit_build_core.build import build_sdist; build_sdist({str(tmp_path)!r})", cwd=PROJECT)
    (sdist,) = tmp_path.glob("*.tar.gz")
    offline = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir")
    # Without optimisation the kernels compile in a third of the time.
    python("-m", "pip", "wheel", *offline, "--config-settings=cmake.build-type=None", sdist, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")

    package = tmp_path / "site/pcdet_lite"
    for source, pattern, home in (
        ("pcdet_lite", "*.py", ""),
        ("conf", "*.yaml", "conf"),
        ("ops", "cuda/*", "ops/sources"),
    ):
        files = [path.relative_to(PROJECT / source) for path in (PROJECT / source).rglob(pattern)]
        assert files
        assert [path for path in files if not (package / home / path).is_file()] == []

    # -S skips the hook of the editable install, so only the wheel can supply the package and its kernels.
    paths = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
    short = (*FEW_FRAMES, "trainer.max_epochs=1", "logger=csv", "run_dir=run")
    output = python("-S", "-c", TRAIN, *short, cwd=tmp_path, PYTHONPATH=paths)
    assert str(package) in output
    assert (tmp_path / "run/metrics.json").is_file()
