import base64
import json
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from pcdet_lite import api
from pcdet_lite.report.outcomes import Outcomes
from pcdet_lite.report.views import box_view, label_marks
from pcdet_lite.structures import Boxes, Detections, Finding, Place, Scene
from tests.commands import FEW_FRAMES, TINY, run
from tests.folders import write_folder
from tests.report.runs import HOSTILE, PLACES, issues_in, parking, views_in, words_in, write_report
from tests.scenes import inside, street, streets


def points_of(view):
    return np.column_stack([np.frombuffer(base64.b64decode(text), "<f4") for text in view["xyz"]]) + view["origin"]


def test_the_list_names_a_missing_a_misplaced_and_a_wrongly_named_label_by_falling_score(tmp_path):
    scene, found = parking("a")
    scene.boxes.names[1] = "Van"
    finding = Finding("odd_size", "warning", "It is odd.", "Look.", (Place("a", box=7, class_name="Van"),))
    write_report(tmp_path, [(scene, found)], [finding])
    rows = issues_in(tmp_path)
    assert list(rows[0]) == ["frame", "kind", "class", "x", "y", "z", "score"]
    assert [list(row.values()) for row in rows] == [
        ["a", "missing_label", "Car", "-12.0", "-8.0", "-0.9", "0.95"],
        ["a", "misplaced", "Car", "-12.0", "8.0", "0.3", "0.9"],
        ["a", "wrong_class", "Van", "-4.0", "-8.0", "-0.9", "0.85"],
        ["a", "odd_size", "Van", "12.0", "8.0", "-0.9", ""],
    ]


def test_a_detection_on_a_label_of_a_class_that_is_not_learned_is_no_missing_label(tmp_path):
    scene, found = parking("a")
    truck = Boxes.of([PLACES[0]], ["Truck"])
    write_report(tmp_path, [(replace(scene, boxes=Boxes.concatenate([scene.boxes, truck])), found)])
    assert [issues_in(tmp_path)[0][key] for key in ("kind", "class")] == ["wrong_class", "Truck"]


def test_the_confusion_matrix_counts_each_label_and_each_kept_detection_once():
    scene, found = parking("a")
    scene.boxes.names[1] = "Van"
    record = mock.Mock(gt_boxes=scene.boxes, detections=found[:-1], point_counts=np.ones(7), distances=np.ones(7))
    assert Outcomes({"a": record}, found.classes, {"Car": 0.68}).confusion.tolist() == [[4, 0, 1], [1, 0, 1], [1, 0, 0]]


def test_the_first_finding_says_what_sets_the_missed_objects_apart(tmp_path):
    near, sparse = street("a", PLACES), street("b", PLACES, per_box=4)
    found = Detections(np.array(PLACES), np.full(8, 0.9), np.zeros(8, int), ("Car",))
    write_report(tmp_path, [(near, found), (sparse, found[:2])])
    assert "100% of the 6 missed Car objects have fewer than 10 points. Such errors cost 37.5 points" in words_in(
        tmp_path
    )
    assert [view["title"] for view in views_in(tmp_path)] == ["b (6 missed, 0 false)", "a (0 missed, 0 false)"]


def test_map_coordinates_keep_their_precision(tmp_path):
    scene, found = parking("a", shift=(500_000.123, 5_400_000.456, 300))
    write_report(tmp_path, [(scene, found)], recentre=True)
    view = views_in(tmp_path)[0]
    assert np.sort(points_of(view), axis=0) == pytest.approx(np.sort(scene.xyz, axis=0), abs=1e-4, rel=0)
    assert np.add(view["boxes"][0]["box"][:3], view["origin"]) == pytest.approx(
        scene.boxes.geometry[0, :3], abs=1e-4, rel=0
    )
    assert issues_in(tmp_path)[0]["y"] == "5399992.456"


def test_thinning_spares_the_points_in_boxes():
    scene = street("a", PLACES, ground=50_000, per_box=30)
    shown = points_of(box_view("a", scene, label_marks(scene.boxes), points=1000))
    assert len(shown) == 1240
    assert [inside(shown, box).sum() for box in PLACES] == [30] * 8


def test_users_text_stays_text_in_the_list(tmp_path):
    write_report(tmp_path, [parking("@frame", HOSTILE)])
    assert [issues_in(tmp_path)[0][key] for key in ("frame", "class")] == ["'@frame", f"'{HOSTILE}"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda scene, found: (replace(scene, boxes=None), found), "1 of 1 frames have no labels"),
        (lambda scene, found: (replace(scene, boxes=Boxes.of()), found), "hold no object"),
        (lambda scene, found: (scene, found[:0]), "no detection"),
        (lambda scene, found: (Scene("a", scene.xyz[:0], {}, scene.boxes), found[:0]), "no points"),
    ],
)
def test_a_report_says_when_there_is_nothing_to_show(tmp_path, change, words):
    write_report(tmp_path, [change(*parking("a"))])
    assert words in words_in(tmp_path)


def test_a_training_ends_with_a_report_of_the_scores_in_metrics_json(trained):
    scores, words = json.loads((trained.folder / "metrics.json").read_text()), words_in(trained.folder)
    assert f"Report: {trained.folder / 'report.html'}" in trained.output
    assert f"val/mAP {scores['val/mAP']:.2f} val/mAP_3d {scores['val/mAP_3d']:.2f}" in words
    assert "Training Loss" in words


def test_evaluate_reports_on_the_training_frames_unless_it_is_turned_off(trained, tmp_path):
    api.evaluate(trained.ckpt, split="train", run_dir=tmp_path / "on")
    api.evaluate(trained.ckpt, report=False, run_dir=tmp_path / "off")
    assert "Scored on 8 train frames" in words_in(tmp_path / "on")
    assert not {"report.html", "label_issues.csv"} & {path.name for path in (tmp_path / "off").iterdir()}


def test_check_and_evaluate_list_what_the_audit_finds(trained, tmp_path):
    scenes = streets(10)
    scenes[9] = replace(scenes[9], boxes=Boxes.concatenate([scenes[9].boxes] * 2))
    write_folder(tmp_path / "data", scenes)
    api.check("folder", overrides={"data.root": tmp_path / "data"}, run_dir=tmp_path / "check")
    api.evaluate(trained.ckpt, data="folder", overrides={"data.root": tmp_path / "data"}, run_dir=tmp_path / "scored")
    for folder in ("check", "scored"):
        assert ("009", "duplicate_boxes") in [(row["frame"], row["kind"]) for row in issues_in(tmp_path / folder)]


def test_a_check_that_refuses_the_data_says_why_in_its_report(tmp_path):
    write_folder(tmp_path / "data", streets(3))
    arguments = "data=folder", f"data.root={tmp_path / 'data'}", "data.classes=[Bus]", f"run_dir={tmp_path / 'run'}"
    run("check", *arguments).refused("Bus")
    assert "This would stop a training. No object to learn" in words_in(tmp_path / "run")


def test_predict_shows_its_first_scans_and_keeps_a_page_that_is_not_its_own(trained, tmp_path):
    scans = trained.root / "testing" / "velodyne"
    result = api.predict(trained.ckpt, scans, tmp_path / "out", report=True, score_threshold=0.0)
    views = views_in(tmp_path / "out")
    assert [(view["title"], len(view["boxes"])) for view in views] == [
        (path.stem, len(path.read_text().splitlines())) for path in result.files
    ]
    (tmp_path / "report.html").write_text("mine")
    run(
        "predict", f"ckpt={trained.ckpt}", f"input={scans}", f"output={tmp_path}", "report=true", "overwrite=true"
    ).refused("report.html")
    assert (tmp_path / "report.html").read_text() == "mine"


def test_a_fault_in_drawing_costs_neither_the_checkpoint_nor_the_scores(tmp_path):
    with (
        mock.patch("pcdet_lite.report.gallery.box_view", side_effect=ZeroDivisionError("no room")),
        mock.patch("pcdet_lite.engine.callbacks.scoring.draw_prediction", side_effect=ZeroDivisionError),
    ):
        outcome = run(
            "train", *TINY, *FEW_FRAMES, "trainer.max_steps=1", "report=true", f"run_dir={tmp_path}"
        ).succeeded()
    assert "The report could not be written (ZeroDivisionError: no room)" in outcome.output
    assert (tmp_path / "checkpoints/last.ckpt").is_file()
    assert "val/mAP" in json.loads((tmp_path / "metrics.json").read_text())
