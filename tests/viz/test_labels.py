import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.image import imread

from pcdet_lite.structures import Scene
from pcdet_lite.viz.confusion import draw_confusion
from pcdet_lite.viz.labels import CLASS_COLOURS, draw_labels

CLASSES = ("road", r"$\nonsense{$")


def test_the_prediction_is_drawn_above_the_truth_in_the_classes_colours(tmp_path):
    xyz = np.random.default_rng(0).uniform(-1, 1, (2000, 3)) * (10, 3, 1)
    xyz[0] = np.nan
    draw_labels(tmp_path / "a.png", Scene("a", xyz, point_labels=np.ones(2000, int)), CLASSES, np.zeros(2000, int))
    halves = np.array_split(imread(tmp_path / "a.png")[..., :3], 2)
    shown = [[(abs(half - to_rgb(c)).max(axis=2) < 0.01).sum() > 2000 for c in CLASS_COLOURS[:2]] for half in halves]
    assert shown == [[True, False], [False, True]]


def test_a_confusion_matrix_is_drawn_unless_it_is_empty(tmp_path):
    draw_confusion(tmp_path / "full.png", np.array([[5, 1, 0], [0, 2, 1]]), CLASSES)
    draw_confusion(tmp_path / "empty.png", np.zeros((2, 3), int), CLASSES)
    assert [path.name for path in tmp_path.iterdir()] == ["full.png"]
