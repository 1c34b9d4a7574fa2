import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from matplotlib.image import imread

from pcdet_lite.data import DetectionDataModule
from pcdet_lite.engine.callbacks.mining import HardNegativeMining
from pcdet_lite.structures import Decoded
from tests.commands import TINY, run
from tests.models.tiny import quiet_trainer, tiny_model
from tests.scenes import CAR, InMemory, street, survey


@pytest.fixture(scope="module")
def surveys(tmp_path_factory):
    root = tmp_path_factory.mktemp("surveys")
    for name, scene in (("a", survey("a", 220)), ("b", survey("b", 50, cars=4, seed=1))):
        np.save(root / f"{name}.npy", np.column_stack([scene.xyz, scene.features["intensity"]]))
        (root / f"{name}.txt").write_text("".join(f"{' '.join(map(str, box))} Car\n" for box in scene.boxes.geometry))
    return ("data=folder", f"data.root={root}"), root


@pytest.mark.parametrize("model", ["tiny_3dssd", "tiny_centerpoint", "tiny_centerpoint_pillar", "tiny_kpconv_det"])
def test_every_detector_trains_on_chips_and_is_scored_on_the_whole_scene(surveys, tmp_path, model):
    arguments = (
        *TINY,
        *surveys[0],
        f"model={model}",
        "data.sampler=balanced",
        "data.epoch_size=4",
        f"run_dir={tmp_path}",
    )
    output = run("train", *arguments).succeeded().output
    assert "data.chips = true" in output
    assert next(line for line in output.splitlines() if line.startswith("Car ")).split()[1:3] == ["4", "0"]
    assert "val/mAP" in json.loads((tmp_path / "metrics.json").read_text())


def test_a_resumed_run_mines_the_same_chips_and_ends_with_the_same_weights(surveys, tmp_path):
    def train(name, *overrides):
        constant = ("optimizer.schedule=steps", "trainer.limit_val_batches=0")
        arguments = (*TINY, *surveys[0], *constant, "data.epoch_size=6", "data.mine_every=1", "data.negative_chips=9")
        run("train", *arguments, "resume=auto", f"run_dir={tmp_path / name}", *overrides).succeeded()
        return torch.load(tmp_path / name / "checkpoints/last.ckpt", weights_only=True)

    whole = train("whole", "trainer.max_epochs=3")
    assert train("broken", "trainer.max_epochs=3", "trainer.max_steps=4")["callbacks"]["Mining"]["mined"]
    resumed = train("broken", "trainer.max_epochs=3")
    assert resumed["callbacks"]["Mining"] == whole["callbacks"]["Mining"]
    assert all(torch.equal(weights, whole["state_dict"][name]) for name, weights in resumed["state_dict"].items())


def test_mining_keeps_the_false_positives_and_not_the_objects():
    scene = street("a", [CAR, (-9, -6, *CAR[2:])])
    scene = replace(scene, boxes=scene.boxes[:1])
    data = DetectionDataModule(InMemory([scene, street("val")]), chips=True, epoch_size=8, mine_every=1, num_workers=0)
    model = tiny_model(data)

    def finds_both(batch, threshold):
        boxes = [
            torch.tensor([CAR, (-9, -6, *CAR[2:])]) - torch.tensor([*origin, 0, 0, 0, 0]) for origin in batch.origins
        ]
        return [Decoded(pair, torch.ones(2), torch.zeros(2, dtype=torch.long)) for pair in boxes]

    model.detect = finds_both
    quiet_trainer(max_epochs=2, callbacks=[HardNegativeMining(data)], limit_val_batches=0).fit(model, data)
    assert {(frame, round(x), round(y)) for frame, x, y in data.mined} == {(0, -9, -6)}


def test_predict_says_what_lay_outside_the_range_unless_it_tiles(trained, tmp_path):
    np.array([[5, 0, -1, 0], [500, 0, -1, 0], [501, 0, -1, 0], [502, 0, -1, 0]], np.float32).tofile(tmp_path / "a.bin")
    arguments = (f"ckpt={trained.ckpt}", f"input={tmp_path / 'a.bin'}", f"output={tmp_path}", "overwrite=true")
    assert "75.0% of the points lay outside" in run("predict", *arguments).succeeded().output
    assert np.loadtxt(tmp_path / "a.txt", usecols=0).max() < 100
    assert "outside" not in run("predict", *arguments, "tile=true").succeeded().output
    assert np.loadtxt(tmp_path / "a.txt", usecols=0).max() > 490


def test_check_draws_the_chips(surveys, tmp_path):
    for chips in ("true", "false"):
        run("check", *surveys[0], f"data.chips={chips}", f"run_dir={tmp_path / chips}").succeeded()
    amber = [
        (np.abs(imread(tmp_path / chips / "pictures/frame_1.png")[..., :3] - (1, 0.69, 0.13)) < 0.2).all(axis=2).sum()
        for chips in ("true", "false")
    ]
    assert amber[0] > 1000 > amber[1]
