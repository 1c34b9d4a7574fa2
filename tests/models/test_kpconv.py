from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

from pcdet_lite.config.compose import compose_preset
from pcdet_lite.config.instantiate import instantiate
from pcdet_lite.data import DetectionDataModule
from pcdet_lite.models import KPFCNN, Optimization
from pcdet_lite.models.calibration import Calibration
from pcdet_lite.nn.heads.point_loss import PointLoss
from pcdet_lite.processing import sphere_cover
from pcdet_lite.processing.model_input import to_model_input
from pcdet_lite.processing.pack import pack
from pcdet_lite.processing.subsample import subsample
from pcdet_lite.structures import UNLABELLED, Boxes, DataSpec, UserError
from tests.labelled import segmentation_data, yard, yards
from tests.models.tiny import quiet_trainer, tiny_model
from tests.scenes import RANGE, InMemory, streets

AUTO = {"cell_size": "auto", "sphere_radius": "auto"}


@pytest.fixture(scope="module", params=["tiny_kpconv", "tiny_kpconv_det"])
def family(request):
    """A model and a scene for it."""
    if request.param == "tiny_kpconv":
        return tiny_model(segmentation_data(), request.param), yard("a")
    scenes = streets(2)
    return tiny_model(DetectionDataModule(InMemory(scenes), point_range=RANGE, num_workers=0), request.param), scenes[0]


@pytest.fixture(scope="module")
def trained():
    datamodule = segmentation_data(epoch_size=60)
    model = tiny_model(datamodule, "tiny_kpconv", sphere_radius=6.0)
    model.optimization = Optimization(lr=0.03)
    quiet_trainer(limit_val_batches=0).fit(model, datamodule)
    return model


def batch_of(model, scenes):
    rng = np.random.default_rng(0)
    return pack(
        [to_model_input(scene, model.data, model.input_spec, rng) for scene in scenes], model.data, model.input_spec
    )


def gradients(model, batch):
    terms = model.train().losses(batch)
    assert all(term.dtype == torch.float32 and term.isfinite() for term in terms.values())
    return torch.cat([grad.flatten() for grad in torch.autograd.grad(sum(terms.values()), list(model.parameters()))])


@pytest.mark.parametrize(
    ("preset", "classes", "features", "millions"),
    [("kpconv", 19, (), 18.34), ("kpconv_deform", 13, ("red", "green", "blue"), 25.59)],
)
def test_the_published_networks_have_their_published_size(preset, classes, features, millions):
    settings = compose_preset("model", preset)["model"]
    settings = {key: 1 if value == "auto" else value for key, value in settings.items()} | {"neighbor_limits": [9] * 5}
    model = instantiate(settings, "model", data=DataSpec(tuple(map(str, range(classes))), RANGE, features))
    assert isinstance(model, KPFCNN)
    assert round(sum(parameter.numel() for parameter in model.parameters()) / 1e6, 2) == millions


@pytest.mark.parametrize("sizes", [[0], [1], [2], [0, 300]])
def test_every_parameter_gets_a_finite_gradient_from_empty_tiny_and_unlabelled_clouds(family, sizes):
    model, scene = family
    bare = replace(scene, boxes=Boxes.of(), point_labels=np.full(len(scene), UNLABELLED))
    assert gradients(model, batch_of(model, [bare.take(np.arange(size)) for size in sizes])).isfinite().all()


def test_bfloat16_trains_with_float32_losses(family):
    model, scene = family
    with torch.autocast("cpu", torch.bfloat16):
        found = gradients(model, batch_of(model, [scene, scene]))
    assert found.isfinite().all()
    assert found.any()


def test_a_step_repeats_bit_for_bit_on_two_threads_and_draws_no_random_number(family):
    model, scene = family
    batch, threads, state = batch_of(model, [scene] * 8), torch.get_num_threads(), torch.get_rng_state()
    try:
        torch.set_num_threads(2)
        assert torch.equal(gradients(model, batch), gradients(model, batch))
    finally:
        torch.set_num_threads(threads)
    assert torch.equal(torch.get_rng_state(), state)


def test_a_clouds_features_do_not_depend_on_the_rest_of_its_batch(family):
    model, scene = family
    other = replace(scene, xyz=scene.xyz * np.float32(0.9) - np.float32(0.37))
    with model.inferring():
        alone, together = (model.decoder(model.encoder(batch_of(model, s))) for s in ([scene], [other, scene]))
    torch.testing.assert_close(together[-len(alone) :], alone, rtol=1e-4, atol=1e-4)


def test_only_the_layers_that_move_kernel_points_learn_at_a_tenth_of_the_rate(trained):
    usual, slow = trained.parameter_groups()
    names = {parameter: name for name, parameter in trained.named_parameters()}
    assert [names[parameter] for parameter in slow["params"]] == [name for name in names.values() if "offsets" in name]
    assert (slow["lr_factor"], len(usual["params"]) + len(slow["params"])) == (0.1, len(names))


def test_the_loss_is_the_weighted_mean_over_labelled_points():
    logits, labels = torch.tensor([[3.0, 1.0], [1.0, 1.0], [9.0, 1.0]]).log(), torch.tensor([0, 1, UNLABELLED])
    assert PointLoss(("a", "b"), {"b": 3})(logits, labels) == pytest.approx((np.log(4 / 3) + 3 * np.log(2)) / 4)


@pytest.mark.parametrize("side", [0.2, 20.0, 20_000.0])
def test_the_cell_and_the_sphere_follow_the_spacing_in_any_unit(side):
    wanted = tiny_model(segmentation_data(yards(count=2, side=side)), "tiny_kpconv", **AUTO).input_spec
    assert wanted.cell_size == pytest.approx(side / 1350**0.5, rel=0.15)
    assert wanted.sphere_radius == pytest.approx(50 * wanted.cell_size, rel=0.05)


def test_a_dense_room_gets_a_sphere_that_spans_its_height():
    xyz = np.random.default_rng(0).random((50_000, 3), np.float32) * np.float32([0.2, 0, 3])
    assert Calibration((2.5,), False)([xyz])["sphere_radius"] == pytest.approx(1.35, abs=0.1)


def test_a_long_hillside_keeps_the_cell_of_its_spacing():
    x, y = np.random.default_rng(0).random((2, 20_000), np.float32) * np.float32([[1000], [20]])
    assert Calibration((2.5,), True)([np.column_stack([x, y, 0.3 * x])])["cell_size"] == pytest.approx(1.05, abs=0.1)


def test_a_stated_point_budget_shrinks_the_spheres_until_they_fit_it():
    xyz = np.float32([(x + 0.5, y + 0.5, 0) for x in range(80) for y in range(80)])
    found = Calibration((2.5,), False, cell_size=1.0, max_points=314)([xyz])
    assert found["sphere_radius"] == pytest.approx(10, abs=0.2)


def test_a_neighbour_limit_is_the_ninetieth_percentile_of_the_counts():
    scene = yard("a", 600, side=10)
    xyz = subsample(scene, 0.4)[0].xyz
    counts = KDTree(xyz).query_ball_point(xyz, 1.0, return_length=True)
    found = Calibration((2.5,), False, cell_size=0.4, sphere_radius=np.inf)([scene.xyz])
    assert found["neighbor_limits"] == pytest.approx([np.percentile(counts, 90)], abs=1)


def test_indoor_settings_on_sparse_points_calibrate_at_once():
    found = Calibration((2.5,) * 5, False, cell_size=0.03, sphere_radius=1.2)([yard("a", 4000).xyz])
    assert 45 < found["max_points"] < 80  # ten points on each square metre
    assert found["neighbor_limits"][0] <= 2


@pytest.mark.parametrize("count", [1, 50])
def test_a_cloud_that_is_one_spot_calibrates(count):
    found = Calibration((2.5, 5.0), False)([np.ones((count, 3), np.float32)])
    assert (found["max_points"], found["neighbor_limits"].tolist()) == (1, [1, 1])


def test_calibration_is_cached_by_its_settings(monkeypatch):
    datamodule, runs, run = segmentation_data(), [], Calibration.__call__
    monkeypatch.setattr(Calibration, "__call__", lambda *arguments: runs.append(1) or run(*arguments))
    budgets = [tiny_model(datamodule, "tiny_kpconv", cell_size=cell).input_spec.max_points for cell in (1.0, 1.0, 2.0)]
    assert budgets[0] == budgets[1] > budgets[2]
    assert len(runs) == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cell_size": -1}, "model.cell_size cannot be -1"),
        ({"stages": [{"width": 8}]}, "model.stages.0.blocks is not set"),
        ({"neighbor_limits": [9]}, "1 values for 2 stages"),
        ({"class_weights": {"roof": 2}}, "names roof"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(UserError, match=message):
        tiny_model(segmentation_data(), "tiny_kpconv", **settings)


def test_it_learns_to_label_every_point_of_a_new_scene(trained):
    scene = yard("new", seed=9)
    found = trained.predict(np.column_stack([scene.xyz, scene.features["intensity"]]))
    assert (found.labels == scene.point_labels).mean() > 0.99
    assert (found.names[:2], found.ids[:2].tolist()) == (["wall", "ground"], [2, 1])


def test_blocks_and_map_coordinates_leave_no_seam(trained, monkeypatch):
    monkeypatch.setattr(sphere_cover, "BLOCK_RADII", 1.5)
    scene = yard("new", seed=9)
    found = trained.predict(replace(scene, xyz=scene.xyz + np.array([5e5, 5e6, 0])))
    assert (found.labels == scene.point_labels).mean() > 0.99


def test_unusable_points_get_no_class_and_shift_no_other(trained):
    scene = yard("new", seed=9)
    scene.xyz[1], scene.xyz[2, 0], scene.xyz[3, 2], scene.features["intensity"][4] = np.nan, 1e30, -3e38, np.inf
    found = trained.predict(scene)
    assert np.flatnonzero(found.ids == 0xFFFF).tolist() == [1, 2, 3, 4]
    assert (found.labels == scene.point_labels).mean() > 0.99


@pytest.mark.parametrize("count", [0, 1])
def test_an_empty_cloud_and_a_single_point_are_labelled(trained, count):
    assert (trained.predict(np.ones((count, 4))).labels >= 0).tolist() == [True] * count


@pytest.mark.parametrize("detached", [None, True])
def test_with_detached_offsets_the_kernels_losses_reach_only_the_layers_that_deform_them(detached):
    data, stages = segmentation_data(), [{"width": 8, "blocks": 1}, {"width": 8, "blocks": 1, "deform_radius": 4.0}]
    model = tiny_model(data, "tiny_kpconv", stages=stages, detach_offsets=detached)
    terms = model.losses(next(iter(data.train_dataloader(model.input_spec))))
    (terms["kernel_fit"] + terms["kernel_repulsion"]).backward()
    reached = {".offsets." in name for name, weight in model.named_parameters() if weight.grad is not None}
    assert reached == ({True} if detached else {True, False})
