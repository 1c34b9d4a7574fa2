"""The settings that improve a training, each against what it promises."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lightning import Callback

import pcdet_lite
from pcdet_lite import api, ops
from pcdet_lite.data import Demo, DetectionDataModule, SegmentationDataModule
from pcdet_lite.nn.heads.overlap import decoupled_iou
from pcdet_lite.processing.views import merge_views
from pcdet_lite.structures import Detections, Scene
from tests.commands import CONF
from tests.models.tiny import quiet_trainer, tiny_model
from tests.scenes import RANGE, InMemory, streets


@pytest.fixture
def data():
    return DetectionDataModule(InMemory(streets(9)), point_range=RANGE, batch_size=1, num_workers=0)


class Watch(Callback):
    def __init__(self, look):
        self.look, self.seen = look, []

    def on_train_batch_end(self, trainer, model, outputs, batch, batch_idx):
        self.seen.append(self.look(model, batch))


def watched(model, data, look, **options):
    quiet_trainer(callbacks=[watch := Watch(look)], **options).fit(model, data)
    return watch.seen


@given(st.integers(0, 10_000))
def test_the_decoupled_iou_is_the_true_one_for_boxes_of_one_yaw(seed):
    rng = np.random.default_rng(seed)
    boxes, targets = torch.tensor(rng.uniform([-1] * 3 + [1] * 3 + [-3], [1] * 3 + [4] * 3 + [3], (2, 20, 7)))
    boxes[:, 6] = targets[:, 6] + np.pi * (seed % 2)
    torch.testing.assert_close(decoupled_iou(boxes, targets), ops.box_iou_3d(boxes, targets).diagonal())
    boxes[:, 6] += 0.3
    assert (decoupled_iou(boxes, boxes * torch.tensor([1] * 6 + [0])) < 1).all()


def test_the_predicted_iou_scales_the_score_and_both_its_terms_are_learned(data):
    model = tiny_model(data, "tiny_centerpoint_pillar")
    model = tiny_model(
        data,
        "tiny_centerpoint_pillar",
        head=model.recorded_settings()["head"].keywords
        | {
            "_target_": "pcdet_lite.nn.CenterHead",
            "_partial_": True,
            "iou_loss": 1.0,
            "iou_power": 2.0,
            "branch_width": None,
        },
    )
    batch = next(iter(data.train_dataloader(model.input_spec)))
    terms, maps = model.losses(batch), model(batch)
    assert all(
        torch.autograd.grad(terms[name], model.head.codes[0].bias, retain_graph=True)[0].any()
        for name in ("iou", "quality")
    )

    def best(iou):
        maps.codes.data[..., -1] = torch.logit(torch.tensor(iou))
        return float(model.head.decode(maps, batch, 0.0)[0].scores.max().detach())

    assert best(0.8) == pytest.approx(float(maps.heat.sigmoid().max().detach()), rel=1e-4)
    assert best(0.4) == pytest.approx(best(0.8) / 4, rel=1e-4)


def test_norms_keep_their_statistics_in_the_last_share_of_the_run(data):
    model = tiny_model(data)
    model.optimization = replace(model.optimization, freeze_norms=0.25)
    counts = watched(model, data, lambda model, batch: int(model.head.shared[1].num_batches_tracked), max_epochs=2)
    assert counts == [*range(1, 13), 12, 12, 12, 12]


@pytest.mark.parametrize("length", [{"max_epochs": 2}, {"max_epochs": 50, "max_steps": 16}])
def test_nothing_is_pasted_in_the_last_share_of_the_run(length):
    data = DetectionDataModule(
        InMemory(streets(9)), point_range=RANGE, batch_size=1, num_workers=0, paste={"off_for": 0.25}
    )
    objects = watched(tiny_model(data), data, lambda model, batch: len(batch.boxes), limit_val_batches=0, **length)
    assert min(objects[:12]) > 1
    assert objects[12:] == [1] * 4


def test_the_average_is_what_is_scored_and_loaded_and_a_resumed_run_goes_on_from_the_raw_weights(tmp_path):
    def train(name, epochs, average=0.9, **keys):
        overrides = {"data.train_frames": 4, "data.val_frames": 1, "trainer.max_epochs": epochs}
        # With a constant rate, a run's first epoch does not depend on its length.
        overrides |= {"optimizer.average": average, "optimizer.schedule": "steps", "optimizer.milestones": []}
        return api.train(
            "tiny_3dssd", overrides=overrides, config_dir=CONF, logger="csv", run_dir=tmp_path / name, **keys
        )

    plain, whole = train("plain", 2, average=0), train("whole", 2)
    train("parts", 1)
    saved, resumed = (torch.load(run.last_checkpoint) for run in (whole, train("parts", 2, resume="auto")))
    raw = torch.load(plain.last_checkpoint)["state_dict"]
    torch.testing.assert_close(saved["current_model_state"], raw, rtol=0, atol=0)
    torch.testing.assert_close(resumed["state_dict"], saved["state_dict"], rtol=0, atol=0)
    loaded = pcdet_lite.load(whole.last_checkpoint).state_dict()
    torch.testing.assert_close(loaded, saved["state_dict"], rtol=0, atol=0)
    assert not torch.equal(loaded["head.boxes.3.weight"], raw["head.boxes.3.weight"])
    assert api.evaluate(whole.last_checkpoint, run_dir=tmp_path / "scored").scores == whole.scores


def test_views_are_merged_by_their_scores_and_a_box_that_one_lacks_scores_less():
    first = Detections(
        np.array([[0, 0, 0, 4, 2, 2, 0], [9, 0, 0, 4, 2, 2, 0.0]]), np.float32([0.8, 0.6]), np.zeros(2, int), ("a",)
    )
    second = Detections(np.array([[0.5, 0, 0, 4, 2, 1, np.pi]]), np.float32([0.4]), np.zeros(1, int), ("a",))
    merged = merge_views([first, second])
    assert merged.scores == pytest.approx([0.6, 0.3])
    assert merged.boxes == pytest.approx(np.array([[0.1, 0, 0, 4, 2, 1.8, 0], first.boxes[1]]))


@pytest.mark.parametrize("preset", ["tiny_3dssd", "tiny_centerpoint_pillar", "tiny_kpconv_det"])
def test_with_tta_a_mirrored_scan_gives_mirrored_boxes(preset):
    data = DetectionDataModule(InMemory(streets(3)), point_range=RANGE, num_workers=0)
    model, scene = tiny_model(data, preset), streets(3)[1]
    watched(model, data, lambda model, batch: None, max_epochs=3, limit_val_batches=0)
    plain, (found, mirrored) = (
        model.predict(scene, 0.0),
        (
            model.predict(replace(scene, xyz=scene.xyz * np.float32([1, sign, 1])), 0.0, tta=True)[:3]
            for sign in (1, -1)
        ),
    )
    assert found.scores == pytest.approx(mirrored.scores, abs=1e-5)
    assert found.boxes[:, :6] == pytest.approx(mirrored.boxes[:, :6] * [1, -1, 1, 1, 1, 1], abs=1e-4)
    assert np.sin(2 * found.boxes[:, 6]) == pytest.approx(-np.sin(2 * mirrored.boxes[:, 6]), abs=1e-4)
    assert found.scores[0] != plain.scores[0]
    assert not model.tta


def test_a_segmenter_gives_the_same_labels_from_spheres_that_a_worker_cut_and_others_with_tta():
    data = SegmentationDataModule(Demo(train_frames=2, val_frames=1), num_workers=0)
    model, scene = tiny_model(data, "tiny_kpconv").eval(), Demo().read("val_0000")
    scene = Scene("a", scene.xyz[::8], {"intensity": scene.features["intensity"][::8]})
    plain, prepared = model.predict(scene).labels, model.preparation(scene)
    assert len(prepared.blocks) > 0
    np.testing.assert_array_equal(model.predict(prepared).labels, plain)
    assert 0.5 < (model.predict(scene, tta=True).labels == plain).mean() < 1


def test_3dssd_sees_no_bearing_or_distance_in_tiles_if_it_trained_without_them_at_times(data):
    model, seen = tiny_model(data, position_features=True, sensor_dropout=0.25), []
    model.backbone.register_forward_pre_hook(
        lambda _, points: seen.append(points[0].features[..., [1, 2, 4]].std(dim=1).max())
    )
    model.predict(streets(3)[0], tile=False)
    model.predict(streets(3)[0], tile=True)
    assert seen[0] > 0.1
    assert max(seen[1:]) == 0


def test_compiled_stages_keep_the_weights_names_and_the_loss(data):
    model = tiny_model(data, "tiny_centerpoint_pillar")
    batch, names, graphs = next(iter(data.train_dataloader(model.input_spec))), list(model.state_dict()), []
    expected = model.losses(batch)
    model.compile_stages(backend=lambda graph, inputs: graphs.append(graph) or graph)
    torch.testing.assert_close(model.losses(batch), expected, rtol=1e-4, atol=1e-4)
    assert graphs
    assert list(model.state_dict()) == names


def test_first_use_reads_each_frame_once_for_the_statistics_and_the_pasted_objects():
    dataset, reads = InMemory(streets(9)), []
    read, dataset.read = dataset.read, lambda frame: reads.append(frame) or read(frame)
    dataset.boxes = lambda frame: read(frame).boxes
    data = DetectionDataModule(dataset, point_range=RANGE, num_workers=0)
    assert len(data.examples(pcdet_lite.structures.InputSpec()).gt_sampler.database.boxes) == 8
    assert reads == data.frames("train")
