import numpy as np
import pytest
import torch

from pcdet_lite.data import Demo, DetectionDataModule, SegmentationDataModule
from tests.models.tiny import quiet_trainer, tiny_model

PRESETS = ["tiny_3dssd", "tiny_centerpoint", "tiny_centerpoint_pillar", "tiny_kpconv", "tiny_kpconv_det"]


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("precision", ["32-true", "16-mixed", "bf16-mixed"])
@pytest.mark.parametrize("preset", PRESETS)
def test_every_family_trains_and_predicts_on_a_gpu(preset, precision):
    task = SegmentationDataModule if preset == "tiny_kpconv" else DetectionDataModule
    data = task(Demo(train_frames=4, val_frames=1), epoch_size=40, num_workers=0)
    model = tiny_model(data, preset)
    before = [weights.detach().clone() for weights in model.parameters()]
    quiet_trainer(accelerator="cuda", devices=1, precision=precision).fit(model, data)
    assert not all(map(torch.equal, before, model.cpu().parameters()))
    found = model.cuda().predict(data.dataset.read("val_0000"))
    assert np.isfinite(getattr(found, "boxes", found.labels)).all()
