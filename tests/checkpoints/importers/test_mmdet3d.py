"""mmdet3d/ holds a narrow 3DSSD with seeded weights as mmdetection3d 1.4.0 saved it, and its results on a demo scan.

The peer ran on a CPU, with the CUDA kernels of mmcv 2.1.0 replaced by loops. It got the points in the order in which
`predict` gives them to the network.
"""

from pathlib import Path

import numpy as np
import pytest
import torch

import pcdet_lite
from pcdet_lite import api
from pcdet_lite.processing.pack import pack
from pcdet_lite.structures import Boxes, Scene
from pcdet_lite.structures.geometry import wrap_angle
from tests.commands import run

PEER = Path(__file__).with_name("mmdet3d") / "3dssd.pth"
TERMS = {
    "score": "centerness_loss",
    "centre": "center_loss",
    "size": "size_res_loss",
    "direction": "dir_class_loss",
    "angle": "dir_res_loss",
    "corner": "corner_loss",
    "shift": "vote_loss",
}


def test_a_3dssd_gives_mmdetection3d_s_outputs_boxes_and_losses(tmp_path):
    expected, outputs = np.load(PEER.with_name("expected.npz")), []
    model = pcdet_lite.load(api.convert(PEER, output=tmp_path / "our.ckpt").checkpoint)
    model.head.register_forward_hook(lambda module, inputs, output: outputs.append(output))
    found, order = model.predict(expected["points"]), np.argsort(-expected["scores"])
    assert outputs[0].candidates.xyz[0].numpy() == pytest.approx(expected["candidates"], abs=1e-3)
    assert outputs[0].class_logits[0].numpy() == pytest.approx(expected["logits"], abs=1e-3)
    assert found.scores == pytest.approx(expected["scores"][order], abs=1e-3)
    assert found.boxes[:, :6] == pytest.approx(expected["boxes"][order, :6], abs=1e-3)
    assert abs(wrap_angle(found.boxes[:, 6] - expected["boxes"][order, 6])).max() < 1e-3

    scene = Scene("a", expected["points"][:, :3], boxes=Boxes.of(expected["cars"], ["Car"] * len(expected["cars"])))
    losses = model.head.losses(outputs[0], pack([scene], model.data, model.input_spec))
    assert {name: float(losses[name]) for name in TERMS} == pytest.approx(
        {ours: float(expected[theirs]) for ours, theirs in TERMS.items()}, rel=1e-4
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text.replace("SSD3DNet", "VoteNet"), "VoteNet"),
        (lambda text: text.replace("num_dir_bins=12", "num_dir_bins=6"), "num_dir_bins"),
        (lambda text: f"open('ran', 'w')\n{text}", "never run"),
        (lambda text: text.replace("num_points=512", "num_points=open('ran', 'w').write('')"), "would have to be run"),
    ],
)
def test_another_network_is_refused_and_a_config_runs_no_code(tmp_path, monkeypatch, change, words):
    monkeypatch.chdir(tmp_path)
    Path("config.py").write_text(change(torch.load(PEER, weights_only=True)["meta"]["cfg"]))
    run("convert", f"ckpt={PEER}", "config=config.py", "output=our.ckpt").refused(words)
    assert [path.name for path in tmp_path.iterdir()] == ["config.py"]


def test_a_config_from_before_version_1_1_converts(tmp_path):
    text = torch.load(PEER, weights_only=True)["meta"]["cfg"]
    assert "sample_mode" in text
    (tmp_path / "old.py").write_text(text.replace("sample_mode", "sample_mod"))
    run("convert", f"ckpt={PEER}", f"config={tmp_path / 'old.py'}", f"output={tmp_path / 'our.ckpt'}").succeeded()
