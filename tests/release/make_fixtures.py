"""Train the tiny models of a new checkpoint format: python -m tests.release.make_fixtures

Each format's folder is written once. Later releases must keep opening it.
"""

import tempfile
from pathlib import Path

import numpy as np
import torch

import pcdet_lite
from pcdet_lite.data import Demo
from pcdet_lite.models.serialization import FORMAT_VERSION
from tests.commands import CONF, run

FIXTURES = Path(__file__).with_name("fixtures")
MODELS = ("tiny_3dssd", "tiny_centerpoint", "tiny_centerpoint_pillar", "tiny_kpconv", "tiny_kpconv_det")


def prediction(ckpt):
    found = pcdet_lite.load(ckpt).predict(np.load(FIXTURES / "scan.npy"))
    if hasattr(found, "boxes"):
        return np.column_stack([found.boxes, found.scores, found.labels])[:5]
    return found.ids.astype(np.uint8)


def record(folder, *overrides):
    """Train one run and keep it in `folder`, unless a release has done so."""
    if folder.exists():
        return
    with tempfile.TemporaryDirectory() as work:
        length = ("data.train_frames=8", "data.val_frames=1", "data.epoch_size=40", "logger=csv")
        run("train", f"--config-dir={CONF}", *overrides, *length, f"run_dir={work}").succeeded()
        (folder / "checkpoints").mkdir(parents=True)
        (folder / "config.yaml").write_text(Path(work, "config.yaml").read_text().replace(work, "run"))
        content = torch.load(Path(work, "checkpoints/last.ckpt"), weights_only=True)
        content["pcdet_lite"]["config"]["run_dir"] = "run"
        torch.save(content, folder / "checkpoints/last.ckpt")
    np.save(folder / "expected.npy", prediction(folder / "checkpoints/last.ckpt"))


if __name__ == "__main__":
    if not (FIXTURES / "scan.npy").exists():
        scene = Demo().read("test_0000")
        np.save(FIXTURES / "scan.npy", np.column_stack([scene.xyz, scene.features["intensity"]])[::8])
    for model in MODELS:
        record(FIXTURES / f"format_{FORMAT_VERSION}" / model, f"model={model}")
    chips = ("data.chips=true", "data.mine_every=2", "trainer.max_epochs=3")
    record(FIXTURES / f"chips_{FORMAT_VERSION}" / "tiny_centerpoint_pillar", "model=tiny_centerpoint_pillar", *chips)
    improved = ("model.refiner_width=8", "model.head.iou_loss=2", "model.head.iou_power=1", "optimizer.average=0.9")
    record(FIXTURES / f"refiner_{FORMAT_VERSION}", "model=tiny_centerpoint_pillar", *improved)
