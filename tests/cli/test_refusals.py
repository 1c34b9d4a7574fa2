"""Commands that must stop with status 2, and cost the user nothing."""

import shutil

import pytest
import torch

from pcdet_lite.api import check_data, prediction
from pcdet_lite.engine.resume import claim_folder
from tests.commands import run
from tests.folders import train, write_folder
from tests.io.point_files import street_scan
from tests.scenes import streets

SHORT = ("data.epoch_size=2", "data.batch_size=2", "data.num_workers=0", "trainer.limit_val_batches=0")


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    """A folder with `data`, and a `run` of two steps on it."""
    base = tmp_path_factory.mktemp("done")
    train(write_folder(base / "data", streets(3)), base / "run", *SHORT, "trainer.max_epochs=2").succeeded()
    return base


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def predict(done, tmp_path, *overrides, **trained_with):
    content = torch.load(done / "run/checkpoints/last.ckpt", weights_only=True)
    content["pcdet_lite"]["config"]["data"] |= trained_with
    torch.save(content, tmp_path / "a.ckpt")
    street_scan(400).astype("float32").tofile(tmp_path / "a.bin")
    paths = (f"ckpt={tmp_path}/a.ckpt", f"input={tmp_path}/a.bin", f"output={tmp_path}/out")
    return run("predict", *paths, *overrides)


@pytest.mark.parametrize(
    "setting",
    [
        "max_epochs=1",
        "max_epochs=0",
        "val_check_interval=100",
        "limit_val_batches=0.1",
        "limit_train_batches=0.1",
        "accumulate_grad_batches=0",
        "check_val_every_n_epoch=0",
    ],
)
def test_a_length_that_cannot_work_is_named_and_the_run_stays_whole(done, tmp_path, setting):
    folder = shutil.copytree(done / "run", tmp_path / "run")
    before, resume = contents(folder), f"resume={folder}/checkpoints/last.ckpt"
    outcome = run("train", resume, "trainer.max_epochs=3", "trainer.limit_val_batches=1", f"trainer.{setting}")
    outcome.refused(f"trainer.{setting.replace('=', ' is ')}")
    assert contents(folder) == before


@pytest.mark.parametrize("interval", ["1", "'00:00:10:00'"])
def test_a_validation_interval_that_fits_is_not_refused(done, tmp_path, interval):
    options = ("trainer.max_epochs=1", "trainer.limit_val_batches=1", f"trainer.val_check_interval={interval}")
    train(done / "data", tmp_path, *SHORT, *options).succeeded()


@pytest.mark.parametrize("name", ["config.yaml", "sweep.csv"])
def test_resume_auto_leaves_a_folder_that_is_no_trainings_alone(done, tmp_path, name):
    (tmp_path / name).write_text("mine: 1")
    assert "resume=auto" not in train(done / "data", tmp_path, "resume=auto").refused(name).output
    assert contents(tmp_path) == {tmp_path / name: b"mine: 1"}


def test_resume_auto_starts_an_unsaved_training_again_and_warns_without_a_run_dir(done, tmp_path, caplog):
    shutil.copy(done / "run/config.yaml", tmp_path)
    config = {"resume": "auto", "run_dir": tmp_path}
    with claim_folder(config, None, chosen=True) as folder:
        assert (folder.path, caplog.text) == (tmp_path, "")
    with claim_folder(config | {"run_dir": tmp_path / "new"}, None, chosen=False):
        assert "Add run_dir=" in caplog.text


def test_only_train_advises_to_resume(done):
    data = ("data=folder", f"data.root={done}/data", f"run_dir={done}/run")
    assert "resume" not in run("check", *data).refused("already holds").output.replace(str(done), "")
    run("train", *data).refused("already holds", "resume=auto")


@pytest.mark.parametrize("key", ["data.root", "run_dir", "input", "output"])
def test_an_empty_path_is_not_the_current_folder(key):
    run("predict" if key.endswith("put") else "train", f"{key}=").refused(f"{key} is empty")


def test_predict_and_check_explain_a_lack_of_memory(done, tmp_path, monkeypatch):
    def exhaust(*arguments, **options):
        raise MemoryError

    monkeypatch.setattr(prediction, "read_scan", exhaust)
    monkeypatch.setattr(check_data, "make_datamodule", exhaust)
    predict(done, tmp_path).refused("Out of memory", "smaller files")
    run("check", "data=folder", f"data.root={done}/data", f"run_dir={tmp_path}/check").refused("Out of memory")


def test_a_checkpoints_columns_are_not_forced_on_a_scan_that_they_do_not_fit(done, tmp_path):
    five = ["x", "y", "z", "intensity", "ring"]
    predict(done, tmp_path, columns=five).refused("came from the checkpoint", "data.columns=[x,y,z,intensity]")
    output = predict(done, tmp_path, "data.columns=[x,y,z,intensity]", columns=five).succeeded().output
    assert "misread" not in output


def test_text_results_warn_that_they_differ_from_the_training_labels(done, tmp_path):
    assert "data.box_origin=bottom" in predict(done, tmp_path, box_origin="bottom").succeeded().output
