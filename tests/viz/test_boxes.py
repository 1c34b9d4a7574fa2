import warnings
from dataclasses import replace

import numpy as np
from matplotlib.colors import to_rgb
from PIL import Image

from pcdet_lite.structures import Boxes, Detections, Scene
from pcdet_lite.viz.boxes import CLASS_COLOURS, FALSE, MISSED, draw_boxes

EXTENT = (-20, -10, -3, 20, 10, 3)
EMPTY = Scene("empty", np.zeros((0, 3), np.float32))


def picture(tmp_path, *args, **kwargs):
    draw_boxes(tmp_path / "pictures/a.png", *args, **kwargs)
    with Image.open(tmp_path / "pictures/a.png") as image:
        return np.asarray(image.convert("RGB")) / 255


def one_box(x, y, score=0.9, name="car"):
    return Detections(np.array([[x, y, 0, 4, 2, 1.5, 0]]), np.array([score]), np.zeros(1, int), (name,))


def test_a_box_is_drawn_in_its_place_unless_its_score_is_low(tmp_path):
    def pixels(found):
        image = picture(tmp_path, EMPTY, found, extent=EXTENT)
        return np.argwhere(abs(image - to_rgb(CLASS_COLOURS[0])).max(axis=2) < 0.02) / image.shape[:2]

    drawn = pixels(one_box(-10, -5))
    row, column = np.median(drawn[drawn[:, 0] < 0.65], axis=0)  # below that lies the view from the side
    assert 0.42 < row < 0.52
    assert 0.25 < column < 0.4
    assert len(pixels(one_box(-10, -5, score=0.2))) == 0


def test_map_coordinates_change_only_the_numbers_on_the_axes(tmp_path):
    xyz = np.random.default_rng(0).uniform(-10, 10, (500, 3)).astype(np.float32)
    scene = Scene("a", xyz, boxes=Boxes.of([[0, 0, 0, 4, 2, 1, 1], [5, 5, 0, 4, 2, 1, 0]], ["a", "b"], [False, True]))
    near = picture(tmp_path, scene, one_box(0, 0), extent=EXTENT)
    far = picture(tmp_path, replace(scene, origin=np.array([4e5, 5e6, 300])), one_box(0, 0), extent=EXTENT)
    changed = abs(near - far).max(axis=2) > 0.3
    assert changed.any()
    assert changed[:, 130:].mean() < 5e-3


def test_odd_scenes_and_names_that_look_like_formulas_are_drawn(tmp_path):
    blank = picture(tmp_path, EMPTY)
    scene = Scene(r"$\nosuch{$", np.array([[1, 1, 1], [np.nan, 0, 0]], np.float32))
    assert picture(tmp_path, scene, one_box(1, 1, name=r"_$\nosuch$")).std() > blank.std() > 0


def test_boxes_far_outside_the_picture_do_not_break_it(tmp_path):
    boxes = np.array([[10.0**power, 0, 0, 4, 2, 1, 0] for power in range(3, 12)])
    found = Detections(boxes, np.ones(len(boxes)), np.zeros(len(boxes), int), ("Car",))
    draw_boxes(tmp_path / "far.png", Scene("far", np.zeros((1, 3)), {}), found, extent=(-9, -9, -1, 9, 9, 1))
    assert (tmp_path / "far.png").stat().st_size


def test_misses_and_false_boxes_are_marked_in_both_views(tmp_path):
    def rows(found, colour):
        scene = replace(EMPTY, boxes=Boxes.of([[-10, -5, 0, 4, 2, 1.5, 0]], ["car"]))
        image = picture(tmp_path, scene, found, extent=EXTENT)
        return np.argwhere(abs(image - to_rgb(colour)).max(axis=2) < 0.02)[:, 0] / len(image)

    for colour in (MISSED, FALSE):
        assert len(rows(one_box(-10, -5), colour)) == 0
        marked = rows(one_box(0, -5), colour)
        assert ((marked > 0.4) & (marked < 0.6)).any() and (marked > 0.75).any()


def test_chinese_names_raise_no_warning(tmp_path):
    with warnings.catch_warnings(action="error"):
        assert picture(tmp_path, replace(EMPTY, frame_id="停车场"), one_box(1, 1, name="汽车")).std() > 0
