import json
import subprocess
import sys
import tomllib

from pcdet_lite import api
from pcdet_lite.api.jobs import JOBS
from pcdet_lite.config.nested import CONF_DIR
from tests.commands import FEW_FRAMES, TINY
from tests.processes import ROOT, TWO_RANKS


def pcdet_lite(folder, *arguments):
    """Through a script like the one that pip writes, in a folder of its own."""
    module, function = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]["pcdet-lite"].split(
        ":"
    )
    (folder / "bin").mkdir(exist_ok=True)
    (folder / "bin/pcdet-lite").write_text(f"import sys\nfrom {module} import {function}\nsys.exit({function}())")
    line = [sys.executable, folder / "bin/pcdet-lite", *arguments]
    return subprocess.run(line, cwd=folder, capture_output=True, text=True, timeout=600)


def test_it_lists_the_commands_and_each_has_a_module_a_config_and_a_function(tmp_path):
    listed, wrong = pcdet_lite(tmp_path), pcdet_lite(tmp_path, "trian")
    assert (listed.returncode, wrong.returncode) == (0, 2)
    assert {"train", "evaluate", "predict", "check"} <= set(JOBS)
    for name in JOBS:
        assert f"  {name} " in listed.stdout
        assert (CONF_DIR / f"{name}.yaml").is_file()
        assert name in api.__all__
        assert pcdet_lite(tmp_path, name, "--help").stdout.startswith(f"pcdet-lite {name} ")


def test_it_starts_further_ranks_and_finds_plugins_in_the_current_folder(tmp_path):
    (tmp_path / "nearby.py").write_text("import os\nopen(f'rank{os.environ.get(\"LOCAL_RANK\", 0)}', 'w').close()")
    done = pcdet_lite(tmp_path, "train", *TINY, *FEW_FRAMES, *TWO_RANKS, "plugins=[nearby]", "run_dir=run")
    assert done.returncode == 0, done.stdout + done.stderr
    assert sorted(path.name for path in tmp_path.glob("rank*")) == ["rank0", "rank1"]
    assert "val/mAP" in json.loads((tmp_path / "run/metrics.json").read_text())
