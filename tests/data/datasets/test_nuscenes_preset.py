import json
import subprocess
import sys

from tests.io.nuscenes_files import Drives


def test_3dssd_trains_on_nuscenes_and_gets_the_benchmarks_scores(tmp_path):
    root = Drives(objects=13).write(tmp_path / "data", {"scene-0061": 2, "scene-0103": 1})
    places = [f"data.root={root}", f"data.cache_dir={tmp_path / 'cache'}", f"run_dir={tmp_path / 'run'}"]
    overrides = ["model=3dssd_small", "data=nuscenes", "logger=csv", "trainer.max_steps=2", *places]
    subprocess.run([sys.executable, "-m", "pcdet_lite.train", *overrides], check=True)
    scores = json.loads((tmp_path / "run/metrics.json").read_text())
    assert {"val/mAP", "nuscenes/NDS", "nuscenes/mAVE", "nuscenes/traffic_cone/AP"} <= set(scores)
