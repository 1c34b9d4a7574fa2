"""Every model, from training to prediction, on a GPU or on the stand-in."""

import json

import numpy as np
import pytest
import torch

import pcdet_lite
from pcdet_lite.data import Demo, DetectionDataModule, SegmentationDataModule
from tests.commands import CONF, FEW_FRAMES, run
from tests.models.tiny import quiet_trainer, tiny_model

pytestmark = pytest.mark.gpu(quick=True)
PRESETS = ["tiny_3dssd", "tiny_centerpoint", "tiny_centerpoint_pillar", "tiny_kpconv", "tiny_kpconv_det"]
REFINED = ["tiny_3dssd", "tiny_centerpoint_pillar"]


@pytest.mark.parametrize("precision", ["16-mixed", "bf16-mixed"])
@pytest.mark.parametrize("preset", PRESETS)
def test_every_family_learns_in_mixed_precision(preset, precision):
    task = SegmentationDataModule if preset == "tiny_kpconv" else DetectionDataModule
    data = task(Demo(train_frames=4, val_frames=1), batch_size=1, epoch_size=2, num_workers=0)
    model = tiny_model(data, preset, **{"refiner_width": 8} if preset in REFINED else {})
    before = [weights.detach().clone() for weights in model.parameters()]
    trainer = quiet_trainer(accelerator="cuda", devices=1, precision=precision)
    if precision == "16-mixed":  # from its usual start, the scale takes some steps to come down
        trainer.precision_plugin.scaler = torch.amp.GradScaler(init_scale=4.0)
    trainer.fit(model, data)
    assert all(weights.isfinite().all() for weights in model.state_dict().values())
    assert not all(map(torch.equal, before, model.cpu().parameters()))


@pytest.mark.parametrize("preset", PRESETS)
def test_every_family_trains_resumes_evaluates_and_predicts(preset, tmp_path):
    folder, ckpt, scan = tmp_path / "run", tmp_path / "run/checkpoints/last.ckpt", tmp_path / "scan.npy"
    training = (f"--config-dir={CONF}", f"model={preset}", *FEW_FRAMES, "data.epoch_size=2", "logger=csv")
    training += ("trainer.accelerator=cuda", f"run_dir={folder}")
    assert "Devices: 1 (cuda)" in run("train", *training).succeeded().output
    run("train", *training, "resume=auto", "trainer.max_epochs=2").succeeded()
    assert torch.load(ckpt, map_location="cpu")["global_step"] == 2

    run("evaluate", f"ckpt={ckpt}", "trainer.accelerator=cuda", f"run_dir={tmp_path / 'scores'}").succeeded()
    trained, evaluated = (json.loads((path / "metrics.json").read_text()) for path in (folder, tmp_path / "scores"))
    assert evaluated == pytest.approx(trained, abs=0.5)

    on_cpu, scene = pcdet_lite.load(ckpt), Demo(train_frames=4, val_frames=1).read("val_0000")
    np.save(scan, np.column_stack([scene.xyz, *(scene.features[name] for name in on_cpu.data.features)]))
    run("predict", f"ckpt={ckpt}", f"input={scan}", f"output={tmp_path / 'out'}", "device=cuda").succeeded()
    expected = on_cpu.predict(scan)
    if on_cpu.task == "segmentation":
        assert (np.fromfile(tmp_path / "out/scan.label", "<u4") == expected.ids).mean() > 0.99
    else:
        scores = [float(line.split()[8]) for line in (tmp_path / "out/scan.txt").read_text().splitlines()]
        assert scores[0] == pytest.approx(expected.scores[0], abs=0.02)
