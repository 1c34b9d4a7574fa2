from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pcdet_lite.data import DetectionDataModule
from pcdet_lite.data.augment.gt_sampler import _ground_anywhere
from pcdet_lite.data.sampling.chip_sampler import ChipSampler, FrameLayout, cover_with_chips
from pcdet_lite.data.sampling.frames import Draw
from pcdet_lite.structures import InputSpec, UserError
from tests.scenes import CAR, InMemory, inside, street, survey

STILL = {"paste": {"quota": 0}, "augment": {"flip_y": 0, "rotation": 0, "scale": (1, 1)}}
hull_lists = st.lists(st.tuples(*[st.floats(-60, 60)] * 2, *[st.floats(0.1, 12)] * 2), max_size=25)


def hulls_of(rows):
    rows = np.array(rows, float).reshape(-1, 4)
    return np.column_stack([rows[:, :2], rows[:, :2] + rows[:, 2:]])


def holds(centre, side, aabb):
    return (np.abs(np.reshape(aabb, (2, 2)) - centre) <= side / 2 + 1e-9).all()


def layout(rows, labels=None):
    aabbs, ground = hulls_of(rows), np.random.default_rng(0).uniform(-100, 100, (200, 2))
    return FrameLayout(aabbs, np.zeros(len(aabbs), int) if labels is None else np.array(labels), ground)


def sampler(layouts, negatives=None, balanced=False, size=None, **options):
    return ChipSampler(layouts, 10.0, negatives, balanced, size, 0, **options)


def datamodule(scenes, **settings):
    return DetectionDataModule(InMemory([*scenes, street("val")]), **{"num_workers": 0, "recentre": "auto"} | settings)


@given(hull_lists, st.integers(0, 99))
def test_every_box_that_fits_lies_wholly_in_a_chip_and_no_chip_is_idle(rows, seed):
    aabbs, covered = hulls_of(rows), set()
    for centre, held in cover_with_chips(aabbs, 10.0, np.random.default_rng(seed)):
        assert all(holds(centre, 10, aabbs[index]) for index in held)
        assert set(held) - covered
        covered |= set(held)
    assert covered == {index for index, aabb in enumerate(aabbs) if (aabb[2:] - aabb[:2]).max() <= 10}


def test_a_cluster_takes_one_chip():
    aabbs = hulls_of([(0, 0, 1, 1), (50, 0, 1, 1), (3, 2, 1, 1), (1, 5, 1, 1)])
    assert [held for _, held in cover_with_chips(aabbs, 10.0, np.random.default_rng(0))] == [[0, 2, 3], [1]]


def test_epochs_keep_their_length_while_the_chips_and_their_count_change():
    chips = sampler([layout([(x, 0, 1, 1) for x in np.arange(0, 80, 7.3)])], negatives=0)
    assert len({len(chips.chips(epoch)) for epoch in range(12)}) > 1
    assert {len(chips.draws(epoch)) for epoch in range(12)} == {len(chips.chips(0))}
    assert not {draw.window for draw in chips.draws(0)} & {draw.window for draw in chips.draws(1)}
    assert chips.draws(5) == sampler(chips.layouts, negatives=0).draws(5)


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize(("negatives", "frames"), [(0, {1}), (2, {0, 1})])
def test_frames_with_no_box_and_frames_with_no_chip_are_ordinary(balanced, negatives, frames):
    nothing = FrameLayout(np.zeros((0, 4)), np.zeros(0, int), np.zeros((0, 2)))
    draws = sampler([layout([]), layout([(0, 0, 1, 1)]), nothing], negatives, balanced, size=20).draws(0)
    assert (len(draws), {draw.frame for draw in draws}) == (20, frames)


def test_negative_chips_start_on_occupied_ground_with_no_label():
    frame = layout([(x, y, 2, 2) for x in range(-100, 0, 9) for y in range(-100, 100, 9)])
    negatives = [chip.centre for chip in sampler([frame], negatives=5).chips(0) if not chip.labels]
    assert len(negatives) == 5
    assert all(x > 4 and [x, y] in frame.occupied.tolist() for x, y in negatives)


def test_mined_places_come_before_empty_ground():
    chips = sampler([layout([(0, 0, 1, 1)])] * 2, negatives=1, mined=[(1, 500.0, 7.0)]).chips(3)
    assert [holds(chip.centre, 10, [500, 7, 500, 7]) for chip in chips if not chip.labels] == [False, True]


def test_balancing_gives_a_rare_class_as_many_chips_and_keeps_the_negatives_share():
    frame = layout([(30 * i, 200, 1, 1) for i in range(6)], labels=[1, 0, 0, 0, 0, 0])
    centres = np.array([draw.window[:2] for draw in sampler([frame], 2, balanced=True, size=80).draws(0)])
    kinds = Counter("negative" if y < 150 else "rare" if x < 15 else "common" for x, y in centres)
    assert kinds == {"negative": 20, "rare": 30, "common": 30}


def test_chips_turn_on_for_a_survey_and_not_for_a_street():
    large, small = datamodule([survey("a")]), datamodule([street("a")])
    assert (large.spec.view[3] - large.spec.view[0], small.spec.chip_range) == (32, None)
    assert "across, and a model holds 200" in large.choices["chips"].reason


def test_a_chip_holds_its_window_s_points_and_boxes_on_its_own_ground():
    scene, data = survey("a"), datamodule([survey("a")], **STILL)
    examples = data.examples(InputSpec())
    for draw in data.sampler(InputSpec()).draws(0)[:12]:
        chip = examples.example(draw)
        window = (np.abs(scene.xyz[:, :2] - chip.origin[:2]) < 16).all(axis=1)
        assert np.sort(chip.xyz[:, 0] + chip.origin[0]) == pytest.approx(np.sort(scene.xyz[window, 0]), abs=1e-3)
        assert abs(np.median(chip.xyz[:, 2])) < 2
        assert all(inside(chip.xyz, box).sum() >= 40 for box in chip.boxes.geometry[~chip.boxes.ignore])


def test_reading_a_chip_does_not_read_the_scene():
    data = datamodule([survey("a")])
    loader = data.train_dataloader()
    data.dataset.read = pytest.fail
    assert sum(len(batch) for batch in loader) == data.sampler(InputSpec()).epoch_size


def test_a_box_cut_by_the_edge_is_ignored_and_never_background():
    scene = street("a", [(0, 0, *CAR[2:]), (7, 0, *CAR[2:]), (0, 8.5, *CAR[2:])])
    chip = datamodule([scene], chips=True, chip_size=16, **STILL).examples(InputSpec()).example(Draw(0, (0, 0), 0))
    assert sorted(zip(chip.boxes.geometry[:, :2].tolist(), chip.boxes.ignore.tolist(), strict=True)) == [
        ([0, 0], False),
        ([0, 8.5], True),
        ([7, 0], True),
    ]


def test_objects_from_all_over_the_scene_are_pasted_onto_a_chip_s_ground():
    data = datamodule([survey("a")], paste={"quota": 8}, augment=STILL["augment"])
    examples, draws = data.examples(InputSpec()), data.sampler(InputSpec()).draws(0)
    assert {examples.example(draw).boxes.ignore.all() for draw in draws if not draw.window[2:]} == {True}
    chip = examples.example(next(draw for draw in draws if draw.window[2:]))
    boxes = chip.boxes.geometry[~chip.boxes.ignore]
    assert len(boxes) >= 3
    for box in boxes:
        ground = chip.xyz[np.hypot(*(chip.xyz[:, :2] - box[:2]).T) < 6, 2]
        assert inside(chip.xyz, box).sum() >= 40
        assert box[2] - box[5] / 2 == pytest.approx(ground.min(), abs=1)


def test_a_box_larger_than_a_chip_is_reported_with_the_size_to_set(caplog):
    ship = street("a", [(0, 0, 0, 30, 4, 3, 0), (0, 12, *CAR[2:])])
    datamodule([ship], chips=True, chip_size=16).train_dataloader()
    assert "1 of the 2 objects are wider than a chip of 16" in caplog.text
    with pytest.raises(UserError, match=r"data\.chip_size=45"):
        datamodule([replace(ship, boxes=ship.boxes[:1])], chips=True, chip_size=16).train_dataloader()


def test_chips_do_not_depend_on_the_worker_count():
    first, second = (list(datamodule([survey("a")], epoch_size=8, num_workers=n).train_dataloader()) for n in (0, 2))
    assert all(torch.equal(a.points, b.points) for a, b in zip(first, second, strict=True))


def test_augmenting_never_cuts_the_objects_that_a_chip_was_placed_for():
    data = datamodule([survey("a", cars=60)], paste={"quota": 0}, augment={"rotation": 3.1}, negative_chips=0)
    examples = data.examples(InputSpec())
    for draw in data.sampler(InputSpec()).draws(0):
        assert (~examples.example(draw).boxes.ignore).sum() >= len(draw.window[2:]) / 2


def test_a_chip_has_one_ground_however_much_is_read_around_it():
    chips = datamodule([survey("a")]).chips
    assert chips.read(0, (10.0, 20.0), spare=1.5).origin == pytest.approx(chips.read(0, (10.0, 20.0)).origin, abs=1e-3)


def test_no_object_is_pasted_onto_a_canopy():
    ground = np.mgrid[-10:10:0.5, -10:10:0.5, 0:1].reshape(3, -1).T
    xyz = np.where((abs(ground[:, :2] - 5) < 3.4).all(axis=1)[:, None], ground + np.array([0, 0, 8]), ground)
    on_canopy, in_the_open = _ground_anywhere(xyz.astype("f4"), np.array([[x, x, 0, 4, 2, 1.5, 0] for x in (5, -5)]))
    assert np.isnan(on_canopy)
    assert in_the_open == 0


def test_looking_into_another_split_copies_no_points_into_the_cache(tmp_path):
    data = datamodule([survey("a")], cache_dir=str(tmp_path))
    assert data.spec.chip_range is not None
    assert data.with_splits({"train": ["a"]}).stats.frames == 1
    assert not list(tmp_path.glob("windows-*"))
