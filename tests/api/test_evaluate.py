import json
import shutil

import pytest

from tests.commands import run


def scores_in(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_a_checkpoint_alone_gives_its_run_s_scores_and_its_submission_scores_alike(trained, tmp_path):
    run("evaluate", f"ckpt={trained.ckpt}", f"run_dir={tmp_path / 'a'}").succeeded()
    assert scores_in(tmp_path / "a") == scores_in(trained.folder)

    results = tmp_path / "a" / "submission"
    assert sorted(path.name for path in results.iterdir()) == ["000008.txt", "000009.txt"]
    arguments = (f"results={results}", "data=kitti", f"data.root={trained.root}", f"run_dir={tmp_path / 'b'}")
    run("evaluate", *arguments).succeeded()
    assert scores_in(tmp_path / "b").items() <= scores_in(tmp_path / "a").items()


def test_a_moved_unlabelled_test_split_gets_submission_files_and_no_scores(trained, tmp_path):
    shutil.copytree(trained.root / "testing", tmp_path / "moved" / "testing")
    arguments = (f"ckpt={trained.ckpt}", f"data.root={tmp_path / 'moved'}", "split=test", f"run_dir={tmp_path / 'a'}")
    run("evaluate", *arguments).succeeded()
    assert sorted(path.name for path in (tmp_path / "a/submission").iterdir()) == ["000000.txt", "000001.txt"]
    assert scores_in(tmp_path / "a") == {}


def test_a_checkpoint_is_scored_on_another_dataset_with_its_own_classes(trained, tmp_path):
    run("evaluate", f"ckpt={trained.ckpt}", "data=demo", "data.val_frames=1", f"run_dir={tmp_path}").succeeded()
    assert "val/AP/Car" in scores_in(tmp_path)
    assert not any(key.startswith("kitti") for key in scores_in(tmp_path))


def test_other_classes_are_refused(trained, tmp_path):
    run("evaluate", f"ckpt={trained.ckpt}", "data.classes=[Van]", f"run_dir={tmp_path}").refused("data.classes", "Van")


@pytest.mark.parametrize(
    ("arguments", "word"), [((), "ckpt="), (("ckpt=no.ckpt",), "no.ckpt"), (("results=a",), "data=kitti")]
)
def test_a_missing_input_is_named(arguments, word):
    run("evaluate", *arguments).refused(word)


def test_published_detections_get_their_published_scores_from_labels_alone(real_data, tmp_path):
    shutil.unpack_archive(real_data / "kitti_ap" / "pointgnn_val.tar.xz", tmp_path, filter="data")
    root = next(tmp_path.rglob("ImageSets")).parent
    arguments = (f"results={root / 'results'}", "data=kitti", f"data.root={root}", f"run_dir={tmp_path / 'run'}")
    assert "ignored" in run("evaluate", *arguments).succeeded().output
    expected = json.loads((real_data / "kitti_ap" / "expected.json").read_text())["Car"]
    for metric, protocols in expected.items():
        for protocol, levels in protocols.items():
            for level, value in levels.items():
                key = f"kitti/Car/{metric}/{level}/{protocol}"
                assert scores_in(tmp_path / "run")[key] == pytest.approx(value, abs=0.01)


def test_a_root_may_start_with_a_tilde(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(trained.root.parent))
    run("evaluate", f"ckpt={trained.ckpt}", f"data.root=~/{trained.root.name}", f"run_dir={tmp_path}").succeeded()
    assert scores_in(tmp_path) == scores_in(trained.folder)
