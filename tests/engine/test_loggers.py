import json
import socket
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pcdet_lite.engine.loggers.csv_log import CsvLog
from pcdet_lite.engine.loggers.wandb_media import scene_media
from pcdet_lite.structures import Detections
from tests.engine.wandb_file import wandb_runs
from tests.processes import Process, free_port, settings, train, wait_until
from tests.scenes import CAR, inside, street

WANDB = ("logger=wandb", "trainer.max_epochs=1")


def test_wandb_shows_the_resolved_config_the_curves_the_tables_and_the_scenes(tmp_path):
    train(tmp_path, *WANDB, "logger.upload_best=true", PICTURES="1").succeeded()
    [run] = wandb_runs(tmp_path)
    assert run.exit_code == 0
    assert run.config["data"]["classes"] == ["Car"]
    steps = [row for row in run.history if "train/loss" in row]
    assert [row["trainer/global_step"] for row in steps] == [0, 1, 2, 3]
    for row in steps:
        assert sum(v for k, v in row.items() if k.startswith("train/loss/")) == pytest.approx(
            row["train/loss"], rel=1e-5
        )
        assert 0 < row["train/lr"] <= 0.01 and row["train/frames_per_second"] > 0 and 0 < row["train/data_wait"] < 1
    assert any("val/mAP" in row for row in run.history)
    assert run.media("tables/Average_precision_at_BEV_IoU_0.5")["data"][0][:2] == ["Car", 3]
    assert run.media("charts/precision_recall_table")["columns"] == ["class", "recall", "precision"]
    scene = run.media("scenes/005")
    assert len(scene["points"]) == 540
    assert {box["label"].split()[0] for box in scene["boxes"]} == {"true", "Car"}
    [model] = [artifact for artifact in run.of_kind("artifact") if artifact.type == "model"]
    assert [entry.path for entry in model.manifest.contents] == ["best.ckpt"]


def test_wandb_shows_a_segmenters_confusion_and_labelled_scenes(tmp_path):
    train(tmp_path, *WANDB, model="tiny_kpconv", PICTURES="1").succeeded()
    [run] = wandb_runs(tmp_path)
    cells = run.media("charts/confusion_table")["data"]
    assert {name: sum(n for true, _, n in cells if true == name) for name in ("Ground", "Car")} == {
        "Ground": 1500,
        "Car": 120,
    }
    colours = np.array(run.media("scenes/005_true")["points"])[:, 3:]
    assert sorted(np.unique(colours, axis=0, return_counts=True)[1]) == [40, 500]
    assert len(run.media("scenes/005")["points"]) == 540
    assert not [artifact for artifact in run.of_kind("artifact") if artifact.type == "model"]


def test_the_boxes_of_a_3d_scene_stand_around_their_points():
    found = Detections(np.array([CAR]), np.array([0.9]), np.array([0]), ("Car",))
    scene = street("a")
    [view] = scene_media(scene, found).values()
    content = json.loads(Path(view._path).read_text())
    shift = scene.xyz[0] - np.array(content["points"][0][:3])
    assert len(content["boxes"]) == 2
    for box in content["boxes"]:
        corners = np.array(box["corners"]) + shift
        assert inside(corners, np.array(CAR), margin=0.02).all()
        assert not inside(corners, np.array(CAR), margin=-0.02).any()


def test_a_failed_run_shows_as_failed_and_keeps_its_id_when_resumed(tmp_path):
    train(tmp_path, *WANDB, "checkpoint_every=1", HAZARDS="spoil_loss 2").refused("spoilt")
    # Its name holds the second, which the next run may share.
    next(tmp_path.glob("wandb/offline-run-*")).rename(tmp_path / "wandb" / "offline-0")
    output = train(tmp_path, *WANDB, "resume=auto").succeeded().output
    failed, resumed = wandb_runs(tmp_path)
    assert resumed.start.resume
    [line] = [line for line in output.splitlines() if "wandb" in line.replace(str(tmp_path), "")]
    assert "logger=csv" in line and line.endswith(f"wandb sync {resumed.files.parent}")
    assert (failed.exit_code, resumed.exit_code) == (1, 0)
    assert failed.start.run_id == resumed.start.run_id
    assert resumed.history[0]["trainer/global_step"] == 2


@pytest.mark.parametrize("server", ["closed", "silent"])
def test_an_unreachable_wandb_never_stops_training(tmp_path, server):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1] if server == "silent" else free_port()
        account = {"WANDB_BASE_URL": f"http://127.0.0.1:{port}", "WANDB_API_KEY": "0" * 40, "WANDB_INIT_TIMEOUT": "2"}
        outcome = train(tmp_path, *WANDB, "logger.mode=online", **account).succeeded()
    assert "W&B cannot be reached" in outcome.output
    assert any("val/mAP" in row for row in wandb_runs(tmp_path)[-1].history)


def test_training_outlives_wandbs_own_process(tmp_path):
    process = Process(*settings(tmp_path), *WANDB, HAZARDS="pause 1")
    process.wait_for(tmp_path / "paused")
    [core] = [child for child in process.children() if "wandb-core" in child.name()]
    core.kill()
    with suppress(psutil.NoSuchProcess):  # its parent may have reaped it
        wait_until(lambda: core.status() == "zombie")
    (tmp_path / "paused").unlink()
    process.wait().succeeded()
    assert (tmp_path / "metrics.json").exists()


def test_tensorboard_reads_the_curves(tmp_path):
    train(tmp_path, "logger=tensorboard", "trainer.max_epochs=1").succeeded()
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("train/loss")] == [0, 1, 2, 3]
    assert len(events.Scalars("val/mAP")) == 1


def test_a_resumed_csv_drops_the_steps_to_be_taken_again_and_a_cut_row(tmp_path):
    path = tmp_path / "metrics.csv"
    path.write_text("step,epoch,a\n0,0,1.5\n10,0,2.5\n20,0,3.5\n3")
    log = CsvLog(path, first_step=11)
    log.log_metrics({"epoch": 1, "b": 7}, 20)
    log.log_metrics({"a": 8, "epoch": 1}, 30)
    assert path.read_text() == "step,epoch,a,b\n0,0,1.5,\n10,0,2.5,\n20,1,,7\n30,1,8,\n"
