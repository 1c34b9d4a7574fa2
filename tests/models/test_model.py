import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback

from pcdet_lite.data import DetectionDataModule
from pcdet_lite.models import SSD3D, CenterPoint, Optimization
from pcdet_lite.structures import UserError
from tests.models.tiny import quiet_trainer, tiny_model
from tests.scenes import RANGE, InMemory, street, streets


@pytest.fixture
def data():
    return DetectionDataModule(InMemory(streets(5)), point_range=RANGE, batch_size=1, num_workers=0)


def test_one_cycle_matches_torch_s():
    ours, theirs = (torch.optim.AdamW([torch.zeros(1)]) for _ in range(2))
    cycle = torch.optim.lr_scheduler.OneCycleLR(theirs, 0.003, 1000, pct_start=0.4, div_factor=10)
    for step in range(999):
        Optimization().apply(ours, step / 1000)
        assert ours.param_groups[0]["lr"] == pytest.approx(theirs.param_groups[0]["lr"], abs=1e-5)
        assert ours.param_groups[0]["betas"][0] == pytest.approx(theirs.param_groups[0]["betas"][0], abs=1e-3)
        theirs.step(), cycle.step()


@pytest.mark.parametrize(
    "length", [{"max_epochs": 1}, {"max_epochs": 9, "max_steps": 4}, {"max_epochs": 2, "accumulate_grad_batches": 2}]
)
def test_the_schedule_stretches_to_the_trainer_s_real_length(data, length):
    model, rates = tiny_model(data), {}
    model.optimization = Optimization(lr=0.01, schedule="steps", milestones=(0.5, 0.75))

    def note(trainer, *_):
        rates.setdefault(trainer.global_step, trainer.optimizers[0].param_groups[0]["lr"])

    quiet_trainer(callbacks=[LambdaCallback(on_train_batch_end=note)], **length).fit(model, data)
    assert [rates[step] for step in (1, 2, 3, 4)] == pytest.approx([0.01, 0.01, 0.001, 0.0001])


def test_a_parameter_group_keeps_its_own_rate_and_weight_decay():
    settings = Optimization(lr=0.01, weight_decay=0.05, schedule="steps", milestones=(0.5,))
    own = [{}, {"weight_decay": 0.0}, {"lr": 0.5, "weight_decay": 0.3}, {"lr_factor": 0.1}]
    optimizer = settings.build([{"params": [torch.zeros(1)], **group} for group in own])
    for progress in (0.0, 0.6):
        settings.apply(optimizer, progress)
    assert [group["weight_decay"] for group in optimizer.param_groups] == [0.05, 0.0, 0.3, 0.05]
    assert [group["lr"] for group in optimizer.param_groups] == pytest.approx([0.001, 0.001, 0.05, 0.0001])


def test_lightning_s_load_from_checkpoint_gives_the_trained_model(trained):
    model, saved = SSD3D.load_from_checkpoint(trained.ckpt), torch.load(trained.ckpt)["state_dict"]
    torch.testing.assert_close(model.state_dict(), saved)
    stated = SSD3D.load_from_checkpoint(trained.ckpt, data=model.data, **model.hparams | {"score_threshold": 0.7})
    assert stated.score_threshold == 0.7
    with pytest.raises(UserError, match="holds a SSD3D, not a CenterPoint"):
        CenterPoint.load_from_checkpoint(trained.ckpt)


@pytest.mark.parametrize("broken", ["head.classes.3.weight", "backbone.abstractions.0.fuse.0.weight"])
def test_a_loss_that_is_not_finite_names_its_term_and_frames(data, broken):
    model = tiny_model(data)
    model.get_parameter(broken).data[0] = torch.nan
    with pytest.raises(UserError, match=r"not finite at step 0, in its term score.* on frames 00\d"):
        quiet_trainer().fit(model, data)


def test_predict_takes_arrays_tensors_and_paths_alike(data, tmp_path):
    model, scene = tiny_model(data), street("a")
    points = np.column_stack([scene.xyz, scene.features["intensity"]])
    points.tofile(tmp_path / "a.bin")
    first, *others = (model.predict(given) for given in (points, torch.from_numpy(points), tmp_path / "a.bin"))
    assert first.names == ["Car"] * len(first.boxes) != []
    assert (np.diff(first.scores) <= 0).all()
    assert all(np.array_equal(first.boxes, other.boxes) for other in others)
    assert model.training


@pytest.mark.parametrize("points", [np.zeros((0, 4)), np.full((5, 4), 99.0), np.full((5, 4), np.nan)])
def test_a_cloud_with_nothing_in_range_has_no_boxes(data, points):
    assert tiny_model(data).predict(points).boxes.shape == (0, 7)


def test_predict_names_the_columns_that_it_needs(data):
    with pytest.raises(UserError, match=r"\[N, 4\]: x, y, z, intensity"):
        tiny_model(data).predict(np.zeros((5, 3)))
