import csv
import json
import os
import shutil

import pytest
import torch
import yaml
from matplotlib.image import imread

import pcdet_lite
from pcdet_lite.engine.trainer import reach_total_batch
from tests.commands import FEW_FRAMES, TINY, launch, run
from tests.io.kitti_files import write_kitti


def train(folder, *overrides):
    return run("train", *TINY, f"run_dir={folder}", *overrides)


def saved(folder):
    return torch.load(folder / "checkpoints" / "last.ckpt", weights_only=True)


@pytest.fixture
def kitti(tmp_path):
    write_kitti(tmp_path / "kitti")
    return tmp_path / "kitti"


def test_a_run_leaves_its_config_scores_checkpoints_and_pictures(trained):
    config = yaml.safe_load((trained.folder / "config.yaml").read_text(encoding="utf-8"))
    assert config["data"]["root"] == str(trained.root)
    assert config["data"]["paste"]["quota"] == {"Car": 10, "Pedestrian": 5, "Cyclist": 5}
    scores = json.loads((trained.folder / "metrics.json").read_text())
    kitti = {
        f"kitti/{name}/{metric}/{level}/{protocol}"
        for name in ("Car", "Pedestrian")
        for metric in ("bbox", "bev", "3d", "aos", "bev_loose", "3d_loose")
        for level in ("easy", "moderate", "hard")
        for protocol in ("R11", "R40")
    }
    assert {"val/mAP", "val/AP/Car", *kitti} <= scores.keys()
    with (trained.folder / "metrics.csv").open() as file:
        assert {"train/loss", "train/loss/corner", "train/lr", "val/mAP"} <= set(next(csv.reader(file)))
    assert sorted(path.name for path in (trained.folder / "checkpoints").iterdir()) == ["best.ckpt", "last.ckpt"]
    assert [imread(path).std() > 0 for path in (trained.folder / "pictures").glob("*.png")] == [True] * 2
    assert trained.output.rstrip().endswith(f"Run folder: {trained.folder}")


def test_a_run_never_overwrites_another(trained):
    before = trained.ckpt.read_bytes()
    train(trained.folder, *FEW_FRAMES).refused(trained.folder, "already holds a run")
    assert trained.ckpt.read_bytes() == before


def test_the_seed_decides_the_weights(tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        train(tmp_path / name, *FEW_FRAMES, f"seed={seed}", "trainer.limit_val_batches=0").succeeded()
    a, b, c = (torch.cat([t.flatten() for t in saved(tmp_path / name)["state_dict"].values()]) for name in "abc")
    assert torch.equal(a, b)
    assert not torch.equal(a, c)


@pytest.mark.parametrize(("length", "steps"), [("trainer.max_epochs=2", 4), ("trainer.max_steps=3", 3)])
def test_a_run_validates_after_its_last_step_whatever_the_interval(tmp_path, length, steps):
    train(tmp_path, *FEW_FRAMES, "trainer.max_epochs=9", length, "trainer.check_val_every_n_epoch=50").succeeded()
    assert "val/mAP" in json.loads((tmp_path / "metrics.json").read_text())
    assert [path.name for path in (tmp_path / "pictures").iterdir()] == [f"step{steps:06}_val_0000.png"]
    assert saved(tmp_path)["global_step"] == steps


def test_pedestrians_alone_in_a_20_m_range_need_no_second_edit(tmp_path, kitti):
    narrowed = ("data.classes=Pedestrian", "data.point_range=[0,-10,-3,20,10,1]")
    train(tmp_path / "run", "data=kitti", f"data.root={kitti}", *narrowed).succeeded()
    scores = json.loads((tmp_path / "run" / "metrics.json").read_text())
    assert {key.split("/")[1] for key in scores if key.startswith("kitti")} == {"Pedestrian"}
    assert pcdet_lite.load(tmp_path / "run/checkpoints/best.ckpt").data.classes == ("Pedestrian",)


def test_the_published_experiment_reaches_its_batch_of_16_by_accumulating(tmp_path, kitti):
    shrunk = ("model.num_points=4096", "model.layers.0.by_distance=512", "model.layers.2.by_features=4")
    shrunk += ("model.layers.1.by_features=8", "model.layers.1.by_distance=8", "model.layers.2.by_distance=4")
    length = ("data.epoch_size=32", "trainer.max_epochs=1", "logger=csv", f"run_dir={tmp_path / 'run'}")
    run("train", "experiment=3dssd_kitti_car", f"data.root={kitti}", *shrunk, *length).succeeded()
    assert saved(tmp_path / "run")["global_step"] == 2


@pytest.mark.parametrize(
    ("batch_size", "devices", "expected"), [(4, 4, (4, 1)), (4, 1, (4, 4)), (4, 8, (2, 1)), (6, 1, (4, 4))]
)
def test_the_total_batch_is_the_same_on_any_number_of_devices(batch_size, devices, expected):
    assert reach_total_batch(16, batch_size, devices) == expected


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("epochs=3", ["epochs"]),
        ("data.batchsize=3", ["data.batchsize", "Did you mean data.batch_size"]),
        ("data.augment.flip=1", ["data.augment.flip is not a known key"]),
        ("model.num_point=3", ["model.num_point", "model.num_points"]),
        ("model.suppression.iuo=3", ["model.suppression.iuo is not a known key"]),
        ("trainer.max_epoch=3", ["trainer.max_epoch", "trainer.max_epochs"]),
        ("optimizer.rate=3", ["optimizer.rate"]),
        ("optimizer.lr=fast", ["optimizer.lr cannot be 'fast'"]),
        ("data.batch_size=0", ["data.batch_size cannot be 0"]),
        ("data.sampler=even", ["data.sampler", "'uniform' or 'balanced'"]),
        ("data.point_range=[0,0,0,1,1]", ["data.point_range", "x_min"]),
        ("data.classes=[car]", ["data.classes is [car]", "Car"]),
        ("data.root=/somewhere", ["data=kitti"]),
        ("data=kitti", ["data.root is not set"]),
        ("data=waymo", ["waymo", "kitti"]),
        ("seed=-1", ["seed"]),
        ("monitor=val/map", ["monitor", "val/mAP"]),
        ("run_dir=${x}", ["run_dir"]),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, override, words):
    frames = () if override.startswith("data=") else FEW_FRAMES
    train(tmp_path, *frames, override).refused(*words)
    assert not (tmp_path / "metrics.json").exists()


def test_a_missing_folder_is_named(tmp_path):
    train(tmp_path, "data=kitti", f"data.root={tmp_path / 'no where'}").refused(tmp_path / "no where")


def test_a_bad_label_line_is_named(tmp_path, kitti):
    labels = kitti / "training/label_2/000001.txt"
    labels.write_text(labels.read_text() + "Car 0 0 oops\n")
    train(tmp_path / "run", "data=kitti", f"data.root={kitti}").refused(labels, "5")


@pytest.mark.parametrize("frame", ["000001", "000003"], ids=["train", "val"])
def test_a_cut_scan_is_named_also_from_a_worker(tmp_path, kitti, frame):
    scan = kitti / f"training/velodyne/{frame}.bin"
    scan.write_bytes(scan.read_bytes()[:-3])
    train(tmp_path / "run", "data=kitti", f"data.root={kitti}", "data.num_workers=2").refused(scan)
    assert not (tmp_path / "run" / "metrics.json").exists()


def test_a_file_that_breaks_during_training_stops_the_process_cleanly(tmp_path, kitti):
    overrides = ("data=kitti", f"data.root={kitti}", "trainer.limit_val_batches=0")
    train(tmp_path / "warm", *overrides).succeeded()
    # With its size and time unchanged, the cache hides it until a training worker reads it.
    labels = kitti / "training/label_2/000001.txt"
    status = labels.stat()
    labels.write_text("?" * status.st_size)
    os.utime(labels, ns=(status.st_atime_ns, status.st_mtime_ns))
    launch("train", *TINY, *overrides, "data.num_workers=2", f"run_dir={tmp_path / 'run'}").refused(labels)
    assert (tmp_path / "run" / "config.yaml").exists()


def test_the_default_run_logs_offline_without_a_prompt_and_writes_nothing_else(tmp_path, monkeypatch, kitti):
    monkeypatch.chdir(tmp_path)
    before = sorted(kitti.rglob("*"))
    run("train", *TINY[:2], "data=kitti", "data.root=kitti").succeeded()
    assert sorted(kitti.rglob("*")) == before
    shutil.rmtree(kitti)
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]
    assert len(list(tmp_path.glob("runs/*/wandb/offline-run-*/*.wandb"))) == 1
