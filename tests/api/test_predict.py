import shutil

import numpy as np
import pytest
import torch

import pcdet_lite
from tests.commands import run


@pytest.fixture
def scans(trained, tmp_path):
    folder = tmp_path / "my scans (é=1)"
    (folder / "day 2").mkdir(parents=True)
    shutil.copy(trained.root / "training/velodyne/000000.bin", folder / "a.1.bin")
    shutil.copy(trained.root / "training/velodyne/000001.bin", folder / "day 2" / "a.BIN")
    (folder / "empty.bin").touch()
    (folder / "._a.bin").write_bytes(b"macOS")
    (folder / "notes.txt").write_text("not a scan")
    return folder


def predict(trained, source, output, *overrides):
    return run("predict", f"ckpt={trained.ckpt}", f"input={source}", f"output={output}", *overrides)


def test_results_mirror_the_folder_and_agree_with_the_python_interface(trained, scans, tmp_path):
    output = tmp_path / "out"
    predict(trained, scans, output).succeeded()
    assert sorted(str(path.relative_to(output)) for path in output.rglob("*.*")) == [
        "a.1.txt",
        "day 2/a.txt",
        "empty.txt",
    ]
    assert (output / "empty.txt").read_text() == ""
    rows = np.array([line.split() for line in (output / "a.1.txt").read_text().splitlines()])
    found = pcdet_lite.load(trained.ckpt).predict(scans / "a.1.bin")
    assert rows[:, :7].astype(float) == pytest.approx(found.boxes, abs=1e-3)
    assert (rows[:, 7].tolist(), rows[:, 8].astype(float)) == (found.names, pytest.approx(found.scores, abs=1e-3))


def test_no_file_is_replaced_without_overwrite(trained, scans, tmp_path):
    (tmp_path / "empty.txt").write_text("mine")
    predict(trained, scans, tmp_path).refused(tmp_path / "empty.txt", "overwrite=true")
    assert [path.read_text() for path in tmp_path.glob("*.txt")] == ["mine"]
    predict(trained, scans, tmp_path, "overwrite=true", "score_threshold=1.0").succeeded()
    assert [path.read_text() for path in tmp_path.glob("*.txt")] == ["", ""]


def test_an_input_is_never_replaced(trained, tmp_path):
    (tmp_path / "cloud.txt").write_text("5 0 0 0.5\n")
    predict(trained, tmp_path / "cloud.txt", tmp_path, "overwrite=true").refused("is an input")


def test_two_scans_with_one_stem_are_refused(trained, scans, tmp_path):
    np.save(scans / "empty.npy", np.zeros((0, 4)))
    predict(trained, scans, tmp_path / "out").refused("empty.bin", "empty.npy")


def test_a_scan_without_the_model_s_features_is_named(trained, tmp_path):
    np.save(tmp_path / "bare.npy", np.ones((5, 3)))
    predict(trained, tmp_path / "bare.npy", tmp_path).refused("bare.npy has no intensity")


@pytest.mark.parametrize(
    ("override", "word"), [("input=nowhere", "nowhere"), ("format=xml", "txt"), ("device=x", "device")]
)
def test_a_wrong_argument_is_named(trained, scans, tmp_path, override, word):
    predict(trained, scans, tmp_path / "out", override).refused(word)


def test_a_loaded_model_reads_files_by_the_columns_that_it_was_trained_with(trained, tmp_path):
    content = torch.load(trained.ckpt, weights_only=True)
    content["pcdet_lite"]["config"]["data"]["columns"] = ["x", "y", "z", "ring", "intensity"]
    torch.save(content, tmp_path / "a.ckpt")
    np.save(tmp_path / "a.npy", [[5, 0, 0, 31, 0.25]])
    assert pcdet_lite.load(tmp_path / "a.ckpt").scene_of(tmp_path / "a.npy").features["intensity"].tolist() == [0.25]
