from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pcdet_lite.data import DetectionDataModule, SegmentationDataModule
from pcdet_lite.data.modules import segmentation
from pcdet_lite.data.sampling import spheres as sphere_centers
from pcdet_lite.data.sampling.spheres import ANY_CLASS, SphereCenters, SphereSampler
from pcdet_lite.structures import InputSpec, UserError
from tests.labelled import Labelled, segmentation_data, yard, yards
from tests.scenes import InMemory, streets

WANTED = InputSpec(cell_size=0.3, sphere_radius=3.0, max_points=500)
ALL = ["ground", "wall", "never"]


def centres(draws):
    return np.array([draw.window[:3] for draw in draws])


@given(st.lists(st.integers(0, 18), min_size=1, max_size=5), st.booleans(), st.integers(1, 60), st.integers(0, 9))
def test_an_epoch_has_exactly_its_size_and_depends_only_on_the_seed(labels, balanced, size, epoch):
    count = 2 * len(labels)
    found = SphereCenters(np.arange(count), np.zeros((count, 3)), np.array(labels + [ANY_CLASS] * len(labels)))
    draws, again, other = (SphereSampler(found, 2.0, balanced, size, seed).draws(epoch) for seed in (0, 0, 1))
    assert len(draws) == size
    assert draws == again != other
    assert np.linalg.norm(centres(draws), axis=1).max() < 2  # the anchor stays inside


def test_uniform_draws_follow_the_area_and_not_the_density():
    dense, wide = yard("dense", 20_000, side=15), yard("wide", 3000, side=30)
    scenes = [scene.take(scene.point_labels == 0) for scene in (dense, wide, yard("val"))]
    draws = segmentation_data(scenes, epoch_size=500).sampler(WANTED).draws(0)
    assert Counter(draw.frame for draw in draws)[0] == pytest.approx(100, abs=8)
    quadrants = np.histogram2d(*centres([draw for draw in draws if draw.frame])[:, :2].T, 2, [[-18, 18]] * 2)[0]
    np.testing.assert_allclose(quadrants, 100, atol=15)


def test_balanced_draws_share_the_epoch_among_the_classes_present(caplog):
    datamodule = segmentation_data(classes=ALL, sampler="balanced", epoch_size=200)
    assert datamodule.stats.class_counts == {"ground": 1350, "wall": 150, "never": 0}
    assert "No training point is labelled never" in caplog.text
    off_the_ground = centres(datamodule.sampler(WANTED).draws(0))[:, 2] > 0.75
    assert off_the_ground.sum() == pytest.approx(100, abs=5)


def test_a_large_split_keeps_few_anchors_but_every_class(monkeypatch):
    monkeypatch.setattr(sphere_centers, "MOST_CENTERS", 10)
    found = segmentation_data().sampler(WANTED).sphere_centers
    assert Counter(found.labels.tolist()) == {ANY_CLASS: 10, 0: 5, 1: 5}


@pytest.mark.parametrize("sampler", ["uniform", "balanced"])
def test_more_draws_than_frames_give_the_same_batches_with_any_worker_count(sampler):
    settings = {"classes": ALL, "sampler": sampler, "epoch_size": 8, "augment": {"noise": 0.01, "stretch": (0.9, 1.1)}}
    alone, helped = (list(segmentation_data(num_workers=n, **settings).train_dataloader(WANTED)) for n in (0, 2))
    assert [len(batch) for batch in alone] == [2] * 4
    for first, second in zip(alone, helped, strict=True):
        assert torch.equal(first.points, second.points)
        assert torch.equal(first.point_labels, (first.xyz[:, 2] > 0.3).long())


def test_the_range_limits_the_centres_but_cuts_no_sphere():
    datamodule = segmentation_data(point_range=(4, 4, -1, 5.5, 5.5, 1), epoch_size=6)
    assert (abs(centres(datamodule.sampler(WANTED).draws(0))[:, :2] - 4.75) < 2).all()
    assert all(batch.offsets.diff().min() > 50 for batch in datamodule.train_dataloader(WANTED))


def test_map_coordinates_give_the_same_spheres_as_local_ones():
    scenes = yards()
    far = [replace(scene, xyz=scene.xyz + np.array([5e5, 5e6, 300])) for scene in scenes]
    near, moved = (next(iter(segmentation_data(s, recentre=True).train_dataloader(WANTED))) for s in (scenes, far))
    torch.testing.assert_close(moved.points, near.points, rtol=0, atol=1e-4)


@pytest.mark.parametrize("settings", [{"point_range": (-5, -5, -1, 11, 5, 5)}, {"recentre": True, "classes": ["wall"]}])
def test_a_large_frame_is_not_read_again_and_gives_the_same_spheres(monkeypatch, settings):
    scenes = [
        yard("small", 900),
        replace(yard("bare", 4000), point_labels=None),
        yard("large", 3000, seed=1),
        yard("val"),
    ]
    whole = segmentation_data(scenes, epoch_size=30, **settings)
    draws, expected = whole.sampler(WANTED).draws(0), whole.examples(WANTED)
    monkeypatch.setattr(segmentation, "LARGEST_READ_WHOLE", 1000)
    indexed = segmentation_data(scenes, **settings).examples(WANTED)
    del indexed.dataset.scenes["large"]

    def rows(builder, draw):
        sphere = builder.compose(draw, None)
        return sorted(np.column_stack([sphere.xyz, sphere.features["intensity"], sphere.point_labels]).tolist())

    assert {draw.frame for draw in draws} == {0, 1}
    assert all(rows(indexed, draw) == rows(expected, draw) for draw in draws)


def test_classes_keep_their_ids_when_others_are_ignored_or_merged():
    assert segmentation_data(classes=ALL).spec.class_ids == (1, 2, 65)
    assert segmentation_data(classes=["never", "wall"], ignore=["ground"]).spec.class_ids == (65, 2)
    assert segmentation_data(class_map={"wall": "built", "never": "built"}).spec.class_ids == (1, 2)


def test_a_frame_without_labels_is_reported_and_never_drawn(caplog):
    first, *rest = yards(3)
    datamodule = segmentation_data([replace(first, point_labels=None), *rest], epoch_size=6)
    assert {frame for batch in datamodule.train_dataloader(WANTED) for frame in batch.frame_ids} == {"001"}
    assert "Leaving out 1 training frames that have no labels, such as 000" in caplog.text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"classes": ["Wall"]}, "lists Wall, but the dataset's classes are ground, wall, never"),
        ({"classes": ["never"]}, "labels hold only ground, wall"),
        ({"classes": ["wall"], "point_range": (-5, -5, -1, 5, 5, 1)}, "No labelled point of data.classes lies in"),
    ],
)
def test_nothing_to_learn_is_explained(settings, message):
    datamodule = segmentation_data(**settings)
    with pytest.raises(UserError, match=message):
        _ = datamodule.stats, datamodule.sampler(WANTED)


def test_a_model_of_the_other_task_is_told_which_to_choose():
    with pytest.raises(UserError, match=r"(?s)no point labels.*choose a detector"):
        _ = SegmentationDataModule(InMemory(streets(2)), num_workers=0).stats
    with pytest.raises(UserError, match=r"(?s)point labels only.*model=kpconv_small"):
        _ = DetectionDataModule(Labelled(yards()), num_workers=0).stats
