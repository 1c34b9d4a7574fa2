"""A sweep's jobs are new interpreters, which cost seconds each, so every sweep here proves several things."""

import csv
import json
import os
import signal

import pytest
import yaml

from pcdet_lite.cli.jobs import Job
from pcdet_lite.cli.sweep import _publish, ranking
from pcdet_lite.engine.run_dir import RunFolder
from tests.engine.wandb_file import wandb_runs
from tests.processes import TWO_RANKS, Process, saved, settings, train

SHORT = "trainer.max_epochs=1"


def table(folder):
    with (folder / "sweep.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_each_job_has_its_folder_ranks_and_wandb_run_and_a_failed_one_spares_the_rest(tmp_path):
    folder = tmp_path / "balayage é (n=3)"
    sweep = ("-m", SHORT, "logger=wandb", "trainer.accelerator=cpu", "trainer.devices=2,0,1", "trainer=ddp")
    outcome = train(folder, *sweep, model="tiny_kpconv").refused("1 of 3 jobs failed: 1", "Jobs by val/mIoU")
    scores = {job: json.loads((folder / job / "metrics.json").read_text())["val/mIoU"] for job in "02"}
    assert [(row["job"], row["status"], row["val/mIoU"]) for row in table(folder)] == [
        *((job, "finished", str(scores[job])) for job in sorted(scores, key=scores.get, reverse=True)),
        ("1", "failed", ""),
    ]
    assert {row["job"]: row["trainer.devices"] for row in table(folder)} == {"0": "2", "1": "0", "2": "1"}
    assert [saved(folder / job)["global_step"] for job in "02"] == [2, 4]
    [first], [second] = (wandb_runs(folder / job) for job in "02")
    assert first.start.run_id != second.start.run_id
    assert first.start.run_group == second.start.run_group == folder.name
    assert outcome.output.count("Run folder") == 2

    before = table(folder)
    train(folder, *sweep).refused("already holds a run")
    others = ("-m", "resume=auto", "seed=4,5,6")
    train(folder, *others, model="tiny_kpconv").refused("holds a job with another seed")
    assert table(folder) == before


def test_optuna_searches_through_submitit_which_requeues_a_job_whose_time_is_up(tmp_path):
    search = ("sweep=[optuna,local]", "hydra.sweeper.n_trials=2", SHORT)
    (tmp_path / "1").mkdir()
    (tmp_path / "1" / "has_paused").touch()
    sweep = Process(*settings(tmp_path, "tiny_kpconv"), *search, HAZARDS="pause 1")
    sweep.wait_for(tmp_path / "0" / "paused")
    # Slurm signals every process of the job.
    for process in sweep.children():
        if {"submitit.core._submit", "hydra.mode=RUN"} & set(process.cmdline()):
            process.send_signal(signal.SIGUSR2)
    (tmp_path / "0" / "paused").unlink()
    sweep.wait().succeeded()
    logs = "".join(path.read_text() for path in tmp_path.glob(".submitit/*/*_log.out"))
    assert "saved at step 2" in logs and "last.ckpt after step 2" in logs
    assert saved(tmp_path / "0")["global_step"] == 4

    best, other = table(tmp_path)
    assert best["optimizer.lr"] != other["optimizer.lr"]
    assert saved(tmp_path / best["job"])["pcdet_lite"]["config"]["optimizer"]["lr"] == float(best["optimizer.lr"])
    assert yaml.safe_load((tmp_path / "optimization_results.yaml").read_text())["best_value"] == float(best["val/mIoU"])


def test_sigterm_stops_a_sweep_after_its_job_has_saved(tmp_path):
    sweep = Process(*settings(tmp_path), "-m", "seed=1,2", "trainer.max_epochs=999", HAZARDS="pause 1")
    sweep.wait_for(tmp_path / "0" / "paused")
    os.kill(sweep.process.pid, signal.SIGTERM)
    (tmp_path / "0" / "paused").unlink()
    assert sweep.wait().status == 143
    assert saved(tmp_path / "0")["global_step"] >= 2
    assert [row["status"] for row in table(tmp_path)] == ["stopped"]


def test_ctrl_c_stops_a_sweep_after_its_job_has_saved(tmp_path):
    outcome = train(tmp_path, "-m", "seed=1,2", HAZARDS="interrupt_group 1")
    assert outcome.status == 130 and "Traceback" not in outcome.output, outcome.output
    assert f"add to its command: resume=auto run_dir={tmp_path}" in outcome.output
    assert saved(tmp_path / "0")["global_step"] == 2
    assert [row["status"] for row in table(tmp_path)] == ["stopped"]


def test_the_slurm_preset_asks_for_a_task_for_each_gpu_and_a_signal_in_time(tmp_path):
    """Against an `sbatch` that keeps the script and refuses it."""
    for name in ("sbatch", "srun"):
        (tmp_path / name).write_text(f'#!/bin/sh\ncp "$1" {tmp_path}/script\nexit 1\n')
        (tmp_path / name).chmod(0o755)
    options = ("sweep=slurm", *TWO_RANKS, "trainer.num_nodes=3", "seed=1,2")
    train(tmp_path / "sweep", *options, PATH=f"{tmp_path}:{os.environ['PATH']}").refused("The launcher failed")
    script = (tmp_path / "script").read_text()
    for line in ("--nodes=3", "--ntasks-per-node=2", "--gpus-per-node=2", "--signal=USR2@120", "--array=0-1"):
        assert f"#SBATCH {line}" in script


@pytest.mark.parametrize(("monitor", "order"), [("val/mAP", "201"), ("nuscenes/mATE", "021")])
def test_errors_rank_from_the_lowest_and_failed_jobs_come_last(monitor, order):
    results = [(0, 1.0), (1, None), (0, 2.0)]
    jobs = {str(n): Job({"seed": str(n), "model": "a"}, monitor, *result) for n, result in enumerate(results)}
    ranked = ranking(jobs)
    assert ranked.columns == ["job", monitor, "status", "seed"]
    assert "".join(row[0] for row in ranked.rows) == order


def test_the_table_holds_no_spreadsheet_formula(tmp_path):
    cells = {"=1+1": "'=1+1", "@SUM(A1)": "'@SUM(A1)", "+A1": "'+A1", "-A1": "'-A1", "-1e-3": "-1e-3", "a=b": "a=b"}
    jobs = {str(number): Job({"name": value}, "val/mAP", 0, 1.0) for number, value in enumerate(cells)}
    _publish(ranking(jobs), RunFolder(tmp_path))
    assert [row["name"] for row in table(tmp_path)] == list(cells.values())
