from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml

from pcdet_lite.config.nested import CONF_DIR
from pcdet_lite.data import Demo, DetectionDataModule
from pcdet_lite.data.settings import DataSettings
from pcdet_lite.models.serialization import to_builtins
from pcdet_lite.structures import Boxes, InputSpec, UserError
from tests.models.tiny import quiet_trainer, tiny_model
from tests.scenes import CAR, RANGE, InMemory, inside, street, streets

PLAIN = {"paste": {"quota": 0}, "augment": {"flip_y": 0, "rotation": 0, "scale": (1, 1)}}


def datamodule(scenes, **settings):
    return DetectionDataModule(InMemory(scenes), **{"point_range": RANGE, "num_workers": 0} | settings)


def uneven_clouds():
    scenes = [street(str(count), ground=count - 40) for count in (36_220, 36_804, 101)]
    scenes += [street(str(count), [], ground=count) for count in (3, 1, 0)]
    return [*scenes, *(replace(scene, frame_id=f"val {scene.frame_id}") for scene in scenes)]


@pytest.mark.parametrize(("batch_size", "workers"), [(1, 0), (2, 2), (4, 1), (7, 0)])
def test_clouds_of_any_size_train_together(batch_size, workers):
    data = DetectionDataModule(InMemory(uneven_clouds(), val=6), batch_size=batch_size, num_workers=workers)
    model, trainer = tiny_model(data), quiet_trainer()
    trainer.fit(model, data)
    assert trainer.global_step == -(-6 // batch_size)
    assert all(weights.isfinite().all() for weights in model.state_dict().values())


def test_no_transform_can_undo_the_fixed_point_count():
    def keep_a_third(scene, rng):
        return scene.take(np.arange(0, len(scene), 3))

    (batch,) = datamodule(streets(5), transforms=[keep_a_third]).train_dataloader(InputSpec(num_points=300))
    assert batch.offsets.tolist() == [0, 300, 600, 900, 1200]


def test_batches_do_not_depend_on_the_worker_count_and_never_repeat():
    def clouds(workers):
        data = datamodule([street("a"), street("val")], epoch_size=4, batch_size=1, num_workers=workers)
        return [batch.points for batch in data.train_dataloader()]

    alone, with_workers = clouds(0), clouds(2)
    assert all(map(torch.equal, alone, with_workers))
    assert len({cloud.numpy().tobytes() for cloud in with_workers}) == 4


def test_each_epoch_is_augmented_anew():
    data, seen = datamodule([street("a"), street("val")]), []
    model = tiny_model(data)
    model.register_forward_pre_hook(lambda module, args: seen.append(args[0].boxes) if module.training else None)
    quiet_trainer(max_epochs=3).fit(model, data)
    assert len({boxes.numpy().tobytes() for boxes in seen}) == 3


@pytest.mark.parametrize("sampler", ["uniform", "balanced"])
def test_an_epoch_may_ask_for_more_draws_than_there_are_frames(sampler):
    data = datamodule(streets(3), classes=["Car", "Absent"], sampler=sampler, epoch_size=11)
    assert [len(batch) for batch in data.train_dataloader()] == [4, 4, 3]


def test_a_class_with_no_object_is_reported_once(caplog):
    data = datamodule(streets(3), classes=["Car", "Absent"], sampler="balanced")
    list(data.train_dataloader()), list(data.train_dataloader())
    assert caplog.text.count("No training object is left of Absent") == 1


def test_a_balanced_epoch_is_as_long_as_all_the_classes_frame_lists():
    both = street("both", [CAR, (-8, 0, *CAR[2:])], ["Car", "Van"])
    assert datamodule([both, *streets(3)], sampler="balanced").sampler(InputSpec()).epoch_size == 3 + 1


def test_classes_are_renamed_ignored_or_dropped_and_counted(caplog):
    names = ["Tram", "Van", "Car", "Misc"]
    scene = street("a", [(8, 4 * row, *CAR[2:]) for row in range(4)], names)
    data = datamodule([scene, street("val")], classes="Car", class_map={"Van": "Car"}, ignore="Tram", **PLAIN)
    with caplog.at_level("INFO", "pcdet_lite"):
        (batch,) = data.train_dataloader()
    assert batch.boxes[:, 1].tolist() == [4, 8, 0]
    assert (batch.box_labels.tolist(), batch.box_ignore.tolist()) == ([0, 0, -1], [False, False, True])
    assert "2 Car. Left out: 1 of unlisted classes (Misc), 1 ignored (Tram)" in caplog.text


def test_listing_a_class_outweighs_a_preset_s_ignore():
    data = datamodule([street("a", names=["Van"]), street("val")], classes="Van", ignore="Van")
    assert data.stats.class_counts == {"Van": 1}


def test_frames_without_a_box_are_trained_on_and_frames_without_labels_are_not():
    scenes = [street("empty", []), street("car"), replace(street("unlabelled"), boxes=None), street("val")]
    (batch,) = datamodule(scenes, **PLAIN).train_dataloader()
    assert sorted(batch.frame_ids) == ["car", "empty"]


@pytest.mark.parametrize(
    ("scene", "settings", "cause"),
    [
        (street("a", names=["car"]), {"classes": "Car"}, r"data\.classes is \[Car\], but the 1 labels hold only car"),
        (street("a"), {"point_range": (-20, -20, -3, 0, 20, 3)}, r"outside data\.point_range .*\[8\.0, 3\.0"),
        (street("a"), {"point_range": (-20, -20, -3, 20, 20, -1.72)}, r"outside data\.point_range"),
        (street("a"), {"point_range": (50, 50, -3, 90, 90, 3)}, r"No training point .* spans \[-1[89]"),
        (street("a", per_box=0), {}, "none of the 1 boxes in range holds a point"),
        (street("a", []), {}, "hold no box"),
        (street("a", [], ground=0), {}, "training scans holds a point"),
        (street("a"), {"features": "ring"}, r"data\.features lists ring.*\[intensity\]"),
    ],
)
def test_with_nothing_to_learn_the_run_names_the_filter(scene, settings, cause):
    with pytest.raises(UserError, match=cause):
        datamodule([scene, street("val")], **settings).train_dataloader()


def test_points_with_nan_are_left_out_with_a_notice(caplog):
    scene = street("holes")
    scene.xyz[0, 1], scene.features["intensity"][1] = np.nan, np.inf
    (batch,) = datamodule([scene, street("val")], **PLAIN).train_dataloader()
    assert len(batch.points) == len(scene) - 2
    assert batch.points.isfinite().all()
    assert "2 missed returns (NaN, infinite, or at 0, 0, 0), in 1 frames such as holes" in caplog.text


@pytest.mark.parametrize("box", [(*CAR[:3], 0, *CAR[4:]), (np.nan, *CAR[1:])])
def test_a_box_that_would_make_the_loss_nan_is_named(box):
    with pytest.raises(UserError, match="Box 1 of frame bad"):
        datamodule([replace(street("bad"), boxes=Boxes.of([box], ["Car"])), street("val")]).train_dataloader()


def test_the_yaml_and_the_python_defaults_agree():
    listed = yaml.safe_load((CONF_DIR / "shared_data.yaml").read_text())
    shared = {key: value for key, value in listed.items() if key not in ("transforms", "benchmark")}
    assert shared.keys() == vars(DataSettings()).keys()
    assert to_builtins(DataSettings(**shared)) == to_builtins(DataSettings())


def test_demo_boxes_hold_the_points_labelled_with_their_class():
    demo = Demo()
    scene = demo.read("val_0003")
    point_names = np.array(demo.point_classes)[scene.point_labels]
    assert set(point_names) == set(demo.point_classes)
    for name in ("Car", "Pedestrian", "Cyclist"):
        boxed = sum(inside(scene.xyz, box, 0.05) for box in scene.boxes.geometry[scene.boxes.names == name])
        assert boxed[point_names == name].all()


def test_demo_objects_hide_the_ground_behind_them():
    scene = Demo().read("val_0003")
    ground = scene.xyz[scene.point_labels == 0][::10]
    along_rays = (ground * np.linspace(0, 0.98, 60)[:, None, None]).reshape(-1, 3)
    for x, y, z, length, width, height, yaw in scene.boxes.geometry[scene.boxes.names == "Car"]:
        assert not inside(along_rays, (x, y, z - 0.15 * height, length, width, height / 2, yaw), -0.15).any()
