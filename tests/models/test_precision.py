"""Reduced precision on a GPU, or on the stand-in."""

from dataclasses import replace

import pytest
import torch
from lightning import Callback

from pcdet_lite.data import Demo, DetectionDataModule
from pcdet_lite.engine.callbacks.fast_math import FastMath
from pcdet_lite.nn import VoxelEncoder, VoxelGrid
from pcdet_lite.ops.backend.precision import allows_tf32, tensor_float
from pcdet_lite.structures import InputSpec, UserError
from tests.models.tiny import quiet_trainer, tiny_model

pytestmark = pytest.mark.gpu(quick=True)


@pytest.fixture
def data():
    return DetectionDataModule(Demo(train_frames=2, val_frames=1), batch_size=1, epoch_size=14, num_workers=0)


def overflowing(data, steps):
    model, losses = tiny_model(data), type(tiny_model(data)).losses

    def spoilt(batch):
        points = batch.points.clone()
        points[:, 3] = 1e6 if model.trainer.fit_loop.epoch_loop.batch_idx in steps else points[:, 3]
        return losses(model, replace(batch, points=points))

    model.losses = spoilt
    return model


def test_one_overflow_of_float16_is_skipped_and_leaves_no_trace(data):
    model = overflowing(data, {1})
    quiet_trainer(accelerator="cuda", precision="16-mixed", limit_train_batches=3, limit_val_batches=0).fit(model, data)
    assert all(values.isfinite().all() for values in model.state_dict().values())
    assert {int(count) for name, count in model.state_dict().items() if name.endswith("num_batches_tracked")} == {2}


def test_a_loss_that_stays_infinite_stops_the_run(data):
    with pytest.raises(UserError, match=r"(?s)not finite.*bf16-mixed"):
        quiet_trainer(accelerator="cuda", precision="16-mixed").fit(overflowing(data, range(14)), data)


def test_fast_arithmetic_is_on_in_training_steps_only(data):
    class Spy(Callback):
        def on_after_backward(self, *args):
            seen["training"] = allows_tf32(), torch.backends.cudnn.benchmark

        def on_validation_batch_start(self, *args):
            seen["validation"] = allows_tf32(), torch.backends.cudnn.benchmark

    seen, callbacks = {}, [FastMath(tf32=True, autotune=True), Spy()]
    model = tiny_model(data, "tiny_centerpoint_pillar")
    quiet_trainer(accelerator="cuda", limit_train_batches=1, callbacks=callbacks).fit(model, data)
    assert seen == {"training": (True, True), "validation": (False, False)}


def test_raw_coordinates_are_multiplied_in_full_precision(data):
    batch = next(iter(data.train_dataloader(InputSpec(max_points=500))))
    encoder = VoxelEncoder(4, VoxelGrid.over(data.spec, (0.5, 0.5)), [8]).eval()
    expected = encoder(batch).features
    with tensor_float(True), torch.autocast("cuda", torch.bfloat16):
        found = encoder.cuda()(batch.to("cuda")).features
    torch.testing.assert_close(found.cpu(), expected, rtol=1e-5, atol=1e-5)


def test_a_program_may_use_torchs_newer_switch():
    matmul = torch.backends.cuda.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "tf32"
    try:
        with tensor_float(False):
            assert matmul.fp32_precision == "ieee"
        assert matmul.fp32_precision == "tf32"
    finally:
        matmul.fp32_precision = before
