"""The time and size of the report on many frames, beside the evaluation itself, and how soon the page opens.

python -m scripts.bench.report KITTI_DIR CKPT [FRAMES]

The frames are links to KITTI's, and the model's detections on each are found once. The cache is cold.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from playwright.sync_api import sync_playwright

from pcdet_lite import api
from pcdet_lite.data import Kitti
from pcdet_lite.models import Detector
from scripts.bench.loading import linked
from scripts.bench.timing import figure, print_table


def evaluate(ckpt, work, report):
    data = {"data.root": work / "data", "data.splits.val": ["*"], "data.cache_dir": work / "cache"}
    start = time.perf_counter()
    api.evaluate(ckpt, data="folder", overrides=data, tile=False, report=report, run_dir=work / str(report))
    return time.perf_counter() - start


def opening(path):
    """The seconds until the first screen shows, and until the 3D view does."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--enable-unsafe-swiftshader"]
        )
        page, start = browser.new_page(), time.perf_counter()
        page.goto(path.as_uri())
        loaded = time.perf_counter() - start
        page.wait_for_selector("#stage canvas")
        return loaded, time.perf_counter() - start


def main(root, ckpt, frames="4000"):
    kitti, predict, found = Kitti(root), Detector.predict_scenes, {}
    sources = kitti.splits()["val"]

    def once(model, scenes):
        for scene in scenes:
            if (source := int(scene.frame_id) % len(sources)) not in found:
                (found[source],) = predict(model, [scene])
        return [found[int(scene.frame_id) % len(sources)] for scene in scenes]

    with tempfile.TemporaryDirectory() as folder, mock.patch.object(Detector, "predict_scenes", once):
        work = Path(folder)
        linked(work / "data", kitti, sources, int(frames))
        without, total = (evaluate(ckpt, work, report) for report in (False, True))
        page = work / "True" / "report.html"
        row = [without, total - without, page.stat().st_size / 1e6, *opening(page)]
    print_table(["Scoring, s", "The report, s", "MB", "Opens in, s", "3D view in, s"], [list(map(figure, row))])


if __name__ == "__main__":
    main(*sys.argv[1:])
