"""The refiner as a part of each detector."""

import numpy as np
import pytest
import torch

from pcdet_lite.data import DetectionDataModule
from tests.models.tiny import tiny_model
from tests.scenes import RANGE, InMemory, streets


@pytest.fixture(scope="module")
def data():
    return DetectionDataModule(InMemory(streets(2)), point_range=RANGE, num_workers=0)


@pytest.fixture(params=["tiny_3dssd", "tiny_centerpoint", "tiny_kpconv_det"])
def model(request, data):
    return tiny_model(data, request.param, refiner_width=8)


def test_its_losses_train_it_alone(model, data):
    terms = model.losses(next(iter(data.train_dataloader(model.input_spec))))
    (terms["refined_box"] + terms["refined_quality"]).backward()
    assert {name.partition(".")[0] for name, w in model.named_parameters() if w.grad is not None} == {"refiner"}


def test_a_cloud_gets_the_same_boxes_in_a_batch_as_alone_and_the_head_s_without_refine(model):
    scenes = streets(2)
    torch.nn.init.normal_(model.refiner.output.weight)
    alone = model.predict(scenes[1], 0.0)
    with model.inferring():
        assert model.predict_scenes(scenes, 0.0)[1].boxes[:3] == pytest.approx(alone.boxes[:3], abs=1e-3)
    model.refine = False
    rough = model.predict(scenes[1], 0.0)
    assert len(rough) == len(alone)
    assert not np.allclose(np.sort(rough.boxes[:, 3]), np.sort(alone.boxes[:, 3]), atol=1e-3)
    assert (rough.scores >= alone.scores).all()
