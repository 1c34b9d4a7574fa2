import json
import shutil
from unittest import mock

import numpy as np
import pytest
import torch

import pcdet_lite
from pcdet_lite.api.result_files import ResultFiles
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


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("form", ["txt", "sustechpoints"])
def test_earlier_results_are_replaced_only_with_overwrite(trained, scans, tmp_path, form):
    output = tmp_path / "out"
    predict(trained, scans, output, f"format={form}").succeeded()
    before = contents(output)
    predict(trained, scans, output, f"format={form}", "score_threshold=1.0").refused(output, "overwrite=true")
    assert contents(output) == before
    predict(trained, scans, output, f"format={form}", "score_threshold=1.0", "overwrite=true").succeeded()
    assert not any(b"Car" in content for content in contents(output).values())


def test_box_lists_from_another_machine_are_known_as_results(trained, scans, tmp_path):
    predict(trained, scans, tmp_path / "there").succeeded()
    shutil.copytree(tmp_path / "there", tmp_path / "here")
    predict(trained, scans, tmp_path / "here", "overwrite=true", "score_threshold=1.0").succeeded()
    assert set(contents(tmp_path / "here").values()) == {b""}


@pytest.mark.parametrize("mine", ["12.4 -3.1 -0.9 4.2 1.8 1.5 0.35 Car\n", "", "1 2 3 4 5 6 7 8 0.5\n"])
def test_labels_and_scans_are_never_replaced_and_overwrite_is_not_advised(trained, scans, tmp_path, mine):
    (tmp_path / "empty.txt").write_text(mine)
    assert "overwrite" not in predict(trained, scans, tmp_path).refused("empty.txt").output.replace(str(tmp_path), "")
    predict(trained, scans, tmp_path, "overwrite=true").refused(tmp_path / "empty.txt")
    assert [path.read_text() for path in tmp_path.glob("*.txt")] == [mine]


def test_a_result_that_was_corrected_is_never_replaced(trained, scans, tmp_path):
    predict(trained, scans, tmp_path / "out").succeeded()
    corrected = tmp_path / "out/a.1.txt"
    corrected.write_text(best := corrected.read_text().splitlines(keepends=True)[0])
    predict(trained, scans, tmp_path / "out", "overwrite=true").refused(corrected, "corrected")
    assert corrected.read_text() == best


def test_a_bad_scan_is_passed_and_listed_and_a_second_run_keeps_what_is_finished(trained, scans, tmp_path):
    (scans / "a.0.pcd").write_text("not a scan")
    predict(trained, scans, tmp_path / "out").refused("1 of 4 scans", "a.0.pcd")
    finished = {path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("*.txt")}
    assert len(finished) == 3

    (scans / "a.0.pcd").unlink()
    shutil.copy(scans / "a.1.bin", scans / "a.0.bin")
    predict(trained, scans, tmp_path / "out", "score_threshold=0.5").refused("overwrite=true")
    assert "Keeping the 3" in predict(trained, scans, tmp_path / "out").succeeded().output
    assert finished == {path: path.stat().st_mtime_ns for path in finished}
    assert (tmp_path / "out/a.0.txt").read_text() == (tmp_path / "out/a.1.txt").read_text()


def test_ctrl_c_gives_one_line_and_the_same_command_goes_on(trained, scans, tmp_path):
    def interrupt(*arguments):
        record(*arguments)
        raise KeyboardInterrupt

    record = ResultFiles.record
    with mock.patch.object(ResultFiles, "record", interrupt):
        stopped = predict(trained, scans, tmp_path / "out")
    assert (stopped.status, stopped.output.splitlines()[-1]) == (
        130,
        "Interrupted. Run the same command again to go on.",
    )
    assert "Keeping the 1" in predict(trained, scans, tmp_path / "out").succeeded().output
    assert len(contents(tmp_path / "out")) == 3


def test_an_input_is_never_replaced(trained, tmp_path):
    (tmp_path / "cloud.txt").write_text("5 0 0 0.5\n")
    predict(trained, tmp_path / "cloud.txt", tmp_path, "overwrite=true").refused("is an input")


def test_two_scans_with_one_stem_are_refused(trained, scans, tmp_path):
    np.save(scans / "empty.npy", np.zeros((0, 4)))
    predict(trained, scans, tmp_path / "out").refused("empty.bin", "empty.npy")


def test_a_feature_that_a_scan_lacks_is_filled_with_its_training_mean_and_a_notice(trained, scans, tmp_path):
    rows, model = np.fromfile(scans / "a.1.bin", np.float32).reshape(-1, 4), pcdet_lite.load(trained.ckpt)
    np.save(tmp_path / "bare.npy", rows[:, :3])
    assert "it has no intensity" in predict(trained, tmp_path / "bare.npy", tmp_path).succeeded().output
    rows[:, 3] = model.data.feature_scaling[0][0]
    assert np.loadtxt(tmp_path / "bare.txt", usecols=range(7)) == pytest.approx(model.predict(rows).boxes, abs=1e-5)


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


def test_the_best_threshold_is_each_class_s_own_from_validation(trained, scans, tmp_path):
    model, scores = pcdet_lite.load(trained.ckpt), json.loads((trained.folder / "metrics.json").read_text())
    assert model.best_thresholds == {key.split("/")[2]: value for key, value in scores.items() if "/threshold/" in key}
    everything = model.predict(scans / "a.1.bin", 0.0)
    content = torch.load(trained.ckpt, weights_only=True)
    cut = float(everything.scores[2])
    content["pcdet_lite"]["best_thresholds"] = dict.fromkeys(model.data.classes, 1.0) | {everything.names[2]: cut}
    torch.save(content, tmp_path / "a.ckpt")
    keys = (f"ckpt={tmp_path / 'a.ckpt'}", f"input={scans / 'a.1.bin'}", "score_threshold=best")
    run("predict", *keys, f"output={tmp_path / 'out'}").succeeded()
    kept = (everything.labels == everything.labels[2]) & (everything.scores >= cut)
    assert len((tmp_path / "out/a.1.txt").read_text().splitlines()) == kept.sum()

    del content["pcdet_lite"]["best_thresholds"]
    torch.save(content, tmp_path / "a.ckpt")
    run("predict", *keys, f"output={tmp_path / 'old'}").refused("records none")


def test_a_checkpoint_with_no_run_config_keeps_its_columns(trained, tmp_path):
    model = pcdet_lite.load(trained.ckpt)
    model.columns, content = ["x", "y", "z", "ring", "intensity"], {"state_dict": model.state_dict()}
    model.on_save_checkpoint(content)
    torch.save(content, tmp_path / "a.ckpt")
    np.save(tmp_path / "a.npy", [[5, 0, 0, 31, 0.25]])
    assert pcdet_lite.load(tmp_path / "a.ckpt").scene_of(tmp_path / "a.npy").features["intensity"].tolist() == [0.25]
