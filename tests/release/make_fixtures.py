"""Train the tiny models of a new checkpoint format: python -m tests.release.make_fixtures

Each format's folder is written once. Later releases must keep opening it.
"""

import tempfile
from pathlib import Path

import numpy as np
import torch

import pcdet_lite
from pcdet_lite.data import Demo
from pcdet_lite.models.record import FORMAT_VERSION
from tests.commands import CONF, run

FIXTURES = Path(__file__).with_name("fixtures")
MODELS = ("tiny_3dssd", "tiny_centerpoint", "tiny_centerpoint_pillar", "tiny_kpconv", "tiny_kpconv_det")


def prediction(ckpt):
    found = pcdet_lite.load(ckpt).predict(np.load(FIXTURES / "scan.npy"))
    if hasattr(found, "boxes"):
        return np.column_stack([found.boxes, found.scores, found.labels])[:5]
    return found.ids.astype(np.uint8)


if __name__ == "__main__":
    folder = FIXTURES / f"format_{FORMAT_VERSION}"
    folder.mkdir(parents=True)
    if not (FIXTURES / "scan.npy").exists():
        scene = Demo().read("test_0000")
        np.save(FIXTURES / "scan.npy", np.column_stack([scene.xyz, scene.features["intensity"]])[::8])
    for model in MODELS:
        with tempfile.TemporaryDirectory() as work:
            length = ("data.train_frames=8", "data.val_frames=1", "data.epoch_size=40", "logger=csv")
            run("train", f"--config-dir={CONF}", f"model={model}", *length, f"run_dir={work}").succeeded()
            (folder / model / "checkpoints").mkdir(parents=True)
            (folder / model / "config.yaml").write_text(Path(work, "config.yaml").read_text().replace(work, "run"))
            content = torch.load(Path(work, "checkpoints/last.ckpt"), weights_only=True)
            content["pcdet_lite"]["config"]["run_dir"] = "run"
            torch.save(content, folder / model / "checkpoints/last.ckpt")
        np.save(folder / model / "expected.npy", prediction(folder / model / "checkpoints/last.ckpt"))
