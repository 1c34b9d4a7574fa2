import functools
import logging
from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

import pcdet_lite
from pcdet_lite import ops
from pcdet_lite.config.instantiate import instantiate
from pcdet_lite.config.nested import CONF_DIR, get_key, set_key
from pcdet_lite.data import DetectionDataModule
from pcdet_lite.models import CenterPoint, Decoded
from pcdet_lite.nn.voxel_encoder import VoxelEncoder
from pcdet_lite.nn.voxel_grid import VoxelGrid, choose_voxel_size
from pcdet_lite.processing.pack import pack
from pcdet_lite.structures import DataSpec, DataStats, InputSpec, UserError
from tests.commands import CONF, run
from tests.io.kitti_files import write_kitti
from tests.models.tiny import quiet_trainer, tiny_model
from tests.scenes import CAR, RANGE, InMemory, street, streets

both = pytest.mark.parametrize("preset", ["tiny_centerpoint", "tiny_centerpoint_pillar"])
SIZES = {"Car": (3.9, 1.6, 1.5), "Pedestrian": (0.8, 0.6, 1.7), "Cyclist": (1.8, 0.6, 1.7)}


@pytest.fixture(scope="module")
def data():
    return DetectionDataModule(InMemory(streets(5)), point_range=RANGE, batch_size=2, num_workers=0)


def batch_for(model, *scenes):
    return pack(scenes, model.data, model.input_spec)


def stats_of(sizes):
    return DataStats(10, 1e4, {name: 10 if index else 100 for index, name in enumerate(sizes)}, sizes)


@functools.cache
def configured(*overrides):
    """The untrained model of a command line."""
    with initialize_config_dir(str(CONF_DIR), version_base=None):
        config = OmegaConf.to_container(compose("train", list(overrides)))
    section = config["data"]
    classes, features = tuple(section["classes"]), tuple(section["features"])
    spec = DataSpec(classes, tuple(section["point_range"]), features, velocity="time_lag" in features)
    stats = stats_of({name: SIZES.get(name, (4.6, 1.9, 1.7)) for name in classes})
    for key, choice in CenterPoint.choose(spec, stats, config["model"]).items():
        if get_key(config["model"], key) == "auto":
            set_key(config["model"], key, choice.value)
    return instantiate(config["model"], "model", data=spec)


@pytest.mark.parametrize(("preset", "millions"), [("centerpoint", 8.94), ("centerpoint_pillar", 5.98)])
def test_the_nuscenes_models_have_their_published_parameters(preset, millions):
    model = configured(f"experiment={preset}_nuscenes")
    assert sum(parameter.numel() for parameter in model.parameters()) / 1e6 == pytest.approx(millions, abs=0.005)


@pytest.mark.parametrize(
    ("experiment", "rows", "columns", "channels"),
    [
        ("centerpoint_nuscenes", 128, 128, 256),
        ("centerpoint_nuscenes_fine", 180, 180, 256),
        ("centerpoint_pillar_nuscenes", 128, 128, 64),
        ("centerpoint_kitti", 124, 108, 256),
        ("centerpoint_pillar_kitti", 248, 216, 64),
    ],
)
def test_each_recipe_has_its_published_heatmap(experiment, rows, columns, channels):
    model = configured(f"experiment={experiment}")
    scene = street("a")
    batch = batch_for(model, replace(scene, features=dict.fromkeys(model.data.features, scene.features["intensity"])))
    with torch.no_grad():
        voxels = model.eval().voxel_encoder(batch)
        bev = (model.backbone_3d(voxels) if model.backbone_3d else voxels).to_map()
        maps = model.head.to("meta")(model.backbone_bev.to("meta")(bev.to("meta")))
    assert batch.extent[:2] + batch.extent[3:5] == pytest.approx(model.data.extent[:2] + model.data.extent[3:5])
    assert bev.shape[1] == channels
    assert maps.heat.shape == (1, rows, columns, len(model.data.classes))


@pytest.mark.parametrize(
    ("preset", "dataset", "size"),
    [
        ("centerpoint", "nuscenes", [0.1, 0.1, 0.2]),
        ("centerpoint", "kitti", [0.08, 0.08, 0.1]),
        ("centerpoint_pillar", "nuscenes", [0.2, 0.2]),
        ("centerpoint_pillar", "kitti", [0.16, 0.16]),
    ],
)
def test_auto_lands_on_the_published_voxel_size(preset, dataset, size):
    cells = yaml.safe_load((CONF_DIR / f"model/{preset}.yaml").read_text())["model"]["grid_cells"]
    point_range = yaml.safe_load((CONF_DIR / f"data/{dataset}.yaml").read_text())["point_range"]
    assert choose_voxel_size(DataSpec(tuple(SIZES), tuple(point_range)), stats_of(SIZES), cells).value == size


def test_auto_follows_the_length_scale_and_gets_no_finer_than_the_objects_need():
    harbour = DataSpec(("Boat",), (-100, -100, -10, 100, 100, 20), length_scale=10.0)
    assert choose_voxel_size(harbour, stats_of({"Boat": (40, 8, 9)}), [256, 15]).value == [0.25, 0.25, 0.2]


def test_a_range_too_wide_for_its_objects_is_warned_of_and_then_refused(caplog):
    with caplog.at_level(logging.WARNING, "pcdet_lite"):
        choose_voxel_size(DataSpec(tuple(SIZES), (0, 0, 0, 800, 800, 4)), stats_of(SIZES), [256])
    assert "voxels 3.2 wide, but objects are about 3.9 long" in caplog.text
    with pytest.raises(UserError, match=r"Narrow data\.point_range"):
        choose_voxel_size(DataSpec(tuple(SIZES), (0, 0, 0, 9000, 9000, 4)), stats_of(SIZES), [256])


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"voxel_size": [0.001, 0.001, 1]}, "a map of 20,000 × 20,000 cells"),
        ({"voxel_size": [1, 1, 1e-5]}, "into 600,001 cells"),
        ({"voxel_size": [1, 0, 1]}, "model.voxel_size.1 cannot be 0"),
        ({"voxel_size": 0.2}, "model.voxel_size cannot be 0.2"),
        ({"grid_cells": 256}, "model.grid_cells cannot be 256"),
        ({"bev_stride": 3}, "the neck cannot bring those to 3"),
        ({"sparse_stages": [{"width": 8, "stride": [4, 4, 4]}]}, "model.sparse_stages.0 .* must span its stride"),
    ],
)
def test_an_absurd_grid_is_refused(data, settings, words):
    with pytest.raises(UserError, match=words):
        tiny_model(data, "tiny_centerpoint", **settings).predict(street("a"))


def test_the_pillar_encoder_matches_one_pillar_at_a_time():
    spec = DataSpec(("Car",), RANGE, ("intensity",))
    encoder = VoxelEncoder(4, VoxelGrid.over(spec, (5.0, 4.0)), [8, 6], relative=False).eval()
    batch = pack([street("a")], spec, InputSpec())
    voxels = encoder(batch)
    cells = ((batch.xyz[:, :2] + 20) // torch.tensor([5, 4])).long()
    assert len(voxels.coords) == len(cells.unique(dim=0))
    for actual, (_, _, y, x) in zip(voxels.features, voxels.coords.tolist(), strict=True):
        points = batch.points[(cells == torch.tensor([x, y])).all(dim=1)]
        xyz, centre = points[:, :3], torch.tensor([5 * x - 17.5, 4 * y - 18, 0])
        first = encoder.layers[0](torch.cat([points, xyz - xyz.mean(dim=0), xyz - centre], dim=1))
        expected = encoder.layers[1](torch.cat([first, first.amax(dim=0).expand_as(first)], dim=1)).amax(dim=0)
        torch.testing.assert_close(actual, expected)


def test_no_voxel_and_no_point_is_lost_to_a_cap():
    spec = DataSpec(("Car",), RANGE, ("intensity",))
    cells = np.stack(np.meshgrid(*[np.arange(420)] * 2, [0]), axis=-1).reshape(-1, 3)  # more than any published cap
    xyz = np.concatenate([cells, np.zeros((999, 3))]) / 16 + 1 / 32
    scene = replace(street("a"), xyz=xyz, features={"intensity": np.arange(len(xyz)) >= len(cells)})
    voxels = VoxelEncoder(4, VoxelGrid.over(spec, [1 / 16] * 3), [], relative=False)(
        replace(pack([scene], spec, InputSpec()), extent=(0, 0, -3, 30, 30, 3))
    )
    assert len(voxels.coords) == 420**2
    assert voxels.features[0, 3] == pytest.approx(0.999)


@both
@pytest.mark.parametrize("points", [[0], [0, 0], [1], [0, 500], [500]])
def test_every_parameter_gets_a_gradient_with_no_box_and_with_one_point_or_none(data, preset, points):
    model = tiny_model(data, preset)
    batch = batch_for(model, *(street("a", boxes=(), ground=count) for count in points))
    sum(model.losses(batch).values()).backward()
    assert all(parameter.grad is not None and parameter.grad.isfinite().all() for parameter in model.parameters())
    assert all(buffer.isfinite().all() for buffer in model.buffers())


@both
def test_a_map_of_one_cell_trains(data, preset):
    model = tiny_model(data, preset, voxel_size=[20, 20, 6])
    assert sum(model.losses(batch_for(model, street("a"))).values()).isfinite()


@both
@pytest.mark.parametrize("point_range", [(0, -13.3, -2.7, 31.7, 14.1, 0.9), (0, 0, -2.1, 50, 50, -0.3)])
def test_a_range_that_fits_no_stride_just_works(preset, point_range):
    scene = street("a")
    data = DetectionDataModule(InMemory([scene, street("b")]), point_range=point_range, num_workers=0)
    model = tiny_model(data, preset, voxel_size=[0.1, 0.3, 0.3])
    assert sum(model.losses(batch_for(model, scene)).values()).isfinite()
    assert len(model.predict(scene)) == 10


def test_the_grid_follows_the_batch_s_extent(data):
    model = tiny_model(data, "tiny_centerpoint_pillar", voxel_size=[0.5, 0.5]).eval()
    here = batch_for(model, street("a"))
    there = replace(here, points=here.points + torch.tensor([64, 0, 0, 0]), extent=(36, -20, -3, 92, 24, 3))
    with torch.no_grad():
        first, second = model(here).heat, model(there).heat
    assert second.shape[1:3] == (44, 56)
    torch.testing.assert_close(second[:, :34, 14:42], first[:, :34, 6:34], rtol=0, atol=1e-5)


@both
def test_bfloat16_keeps_losses_and_boxes_in_float32(data, preset):
    model = tiny_model(data, preset)
    batch = batch_for(model, street("a"))
    exact = model.losses(batch)
    with torch.autocast("cpu", torch.bfloat16):
        terms, (found,) = model.losses(batch), model.detect(batch, 0.0)
    sum(terms.values()).backward()
    assert found.boxes.dtype == found.scores.dtype == torch.float32
    torch.testing.assert_close(terms, exact, rtol=0.1, atol=0.1)


@both
def test_gradients_repeat_bit_for_bit_on_two_threads(data, preset):
    model = tiny_model(data, preset)
    batch = batch_for(model, street("a", ground=5000), street("b"))
    torch.set_num_threads(2)
    try:
        first, second = (torch.autograd.grad(sum(model.losses(batch).values()), [*model.parameters()]) for _ in "ab")
    finally:
        torch.set_num_threads(1)
    assert all(map(torch.equal, first, second))


@both
def test_a_short_run_finds_the_car_in_eval_mode_and_from_its_checkpoint(preset, tmp_path):
    """With the published momentum of 0.01, the norms would end such a run with over half their first statistics."""
    still = {"flip_y": 0.0, "rotation": 0.0, "scale": (1.0, 1.0)}
    scenes = InMemory([street("a"), street("b")])
    data = DetectionDataModule(
        scenes, point_range=RANGE, batch_size=1, epoch_size=60, num_workers=0, paste={"quota": 0}, augment=still
    )
    model, trainer = tiny_model(data, preset), quiet_trainer(limit_val_batches=0)
    model.optimization = replace(model.optimization, lr=0.05)
    trainer.fit(model, data)
    trainer.save_checkpoint(tmp_path / "model.ckpt")
    found = pcdet_lite.load(tmp_path / "model.ckpt").predict(street("a"))
    assert np.array_equal(found.boxes, model.predict(street("a")).boxes)
    assert ops.box_iou_3d(found.boxes[:1], np.array([CAR])) > 0.7


class OneBoxHead(torch.nn.Conv2d):
    def __init__(self, in_channels, data, score):
        super().__init__(in_channels, 7, 1)
        self.score = score

    def losses(self, output, batch):
        return {"box": (output.mean(dim=(2, 3))[batch.box_cloud] - batch.boxes).abs().sum()}

    def decode(self, output, batch, score_threshold):
        boxes = output.mean(dim=(2, 3))[:, None]
        return [Decoded(box, torch.tensor([self.score]), torch.tensor([0])) for box in boxes]


def test_a_user_s_own_head_trains_and_loads_as_a_plugin(data, tmp_path):
    head = {"_target_": f"{__name__}.OneBoxHead", "_partial_": True, "score": 0.75}
    trainer = quiet_trainer()
    trainer.fit(tiny_model(data, "tiny_centerpoint_pillar", head=head), data)
    trainer.save_checkpoint(tmp_path / "model.ckpt")
    assert pcdet_lite.load(tmp_path / "model.ckpt", plugins=[__name__]).predict(street("a")).scores.tolist() == [0.75]


@pytest.fixture
def kitti(tmp_path):
    write_kitti(tmp_path / "kitti")
    return f"--config-dir={CONF}", "logger=csv", "data=kitti", f"data.root={tmp_path}/kitti", f"run_dir={tmp_path}/run"


@both
def test_scans_of_zero_bytes_or_out_of_range_train_and_predict_empty_files(tmp_path, kitti, preset):
    scans = tmp_path / "kitti/training/velodyne"
    (scans / "000000.bin").write_bytes(b"")
    np.full((9, 4), 500, np.float32).tofile(scans / "000001.bin")
    run("train", *kitti, f"model={preset}", "data.batch_size=1", "trainer.limit_val_batches=0").succeeded()
    run("predict", f"ckpt={tmp_path}/run/checkpoints/last.ckpt", f"input={scans}", f"output={tmp_path}/out").succeeded()
    lines = [len(path.read_text().splitlines()) for path in sorted((tmp_path / "out").glob("*.txt"))]
    assert lines[:2] == [0, 0]
    assert all(lines[2:4])


def test_a_split_with_nothing_in_range_stops_with_both_extents(kitti):
    outcome = run("train", *kitti, "model=tiny_centerpoint", "data.point_range=[500,500,-3,540,540,1]")
    outcome.refused("data.point_range", "[500.0, 500.0, -3.0, 540.0, 540.0, 1.0]", "span")


@pytest.mark.parametrize("preset", ["centerpoint_small", "centerpoint_pillar_small"])
def test_the_small_presets_learn_velocity_on_nuscenes_with_no_override(preset):
    model = configured(f"model={preset}", "data=nuscenes")
    scene = street("a", names=["bus"])
    scene = replace(
        scene,
        features=dict.fromkeys(model.data.features, scene.features["intensity"]),
        boxes=replace(scene.boxes, velocity=np.array([[30.0, 0.0]])),
    )
    terms = model.losses(batch_for(model, scene))
    assert terms["velocity"].item() == pytest.approx(0.2 * 30, abs=1.5)
    assert max(model(batch_for(model, scene)).heat.shape[1:3]) <= 128
