import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcdet_lite.metrics import SegmentationBenchmark
from pcdet_lite.metrics.evaluator import SegmentationEvaluator
from pcdet_lite.metrics.segmentation import confusion_matrix, score_points
from pcdet_lite.structures import DataSpec, Scene, Segmentation

CLASSES = ("a", "b", "c", "d")


@given(st.lists(st.tuples(st.integers(-1, 2), st.integers(-1, 3)), min_size=1).filter(lambda p: max(p)[0] >= 0))
def test_scores_match_their_definitions_on_sets(pairs):
    truth, predicted = np.array(pairs, np.int16).T
    confusion = confusion_matrix(truth, predicted, 4)
    scored = [(index, true, guess) for index, (true, guess) in enumerate(pairs) if true >= 0]
    ious = []
    for label in {true for _, true, _ in scored}:
        real, said = ({row[0] for row in scored if row[side] == label} for side in (1, 2))
        ious.append(100 * len(real & said) / len(real | said))
    scores = score_points(confusion, CLASSES).scores
    assert scores["val/mIoU"] == pytest.approx(np.mean(ious))
    assert scores["val/accuracy"] == pytest.approx(100 * np.mean([true == guess for _, true, guess in scored]))
    assert "val/IoU/d" not in scores
    benchmark = SegmentationBenchmark("public").score(confusion, CLASSES, CLASSES)
    assert benchmark.scores == {"public/mIoU": pytest.approx(sum(ious) / 4)}


def test_clouds_with_different_classes_are_scored_as_one():
    evaluator = SegmentationEvaluator(DataSpec(CLASSES, ()), None, None)
    frames = [([0] * 8, [0] * 8), ([0, 1], [1, 1]), (None, [1])]
    records = [
        evaluator.record(
            Scene("x", np.ones((len(guess), 3)), point_labels=true and np.array(true)),
            Segmentation(np.array(guess), CLASSES, (0, 1, 2, 3), 9),
        )
        for true, guess in frames
    ]
    report = evaluator.report(records, "val")
    assert report.scores["val/mIoU"] == pytest.approx(100 * (8 / 9 + 1 / 2) / 2)  # cloud by cloud it would be 62.5
    assert "1 of 3 frames have no labels" in report.notes[-1]


def test_the_benchmarks_mean_is_withheld_for_other_classes():
    report = SegmentationBenchmark("public").score(np.eye(2, 3), CLASSES[:2], CLASSES)
    assert not report.scores
    assert "all 4 classes" in report.notes[0]
