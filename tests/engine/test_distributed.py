import json
import os
import signal

import pytest
import torch

from tests.io.kitti_files import write_kitti
from tests.processes import (
    PRESETS,
    TWO_RANKS,
    Process,
    free_port,
    saved,
    settings,
    start_ranks,
    train,
    train_ranks,
    wait_until,
)

ONE_EPOCH = "trainer.max_epochs=1"


def assert_in_step(folder, ranks=2):
    first, *others = (torch.load(folder / f"rank{rank}.pt") for rank in range(ranks))
    assert all(weight.isfinite().all() for weight in first.values())
    for other in others:
        torch.testing.assert_close(first, other, rtol=0, atol=0)


def by_hand(node):
    return {"NODE_RANK": node}


def by_srun(node):
    counts = {"SLURM_NTASKS": "2", "SLURM_STEP_NUM_TASKS": "2", "SLURM_NTASKS_PER_NODE": "1"}
    return counts | {"SLURM_PROCID": node, "SLURM_NODEID": node, "SLURM_LOCALID": "0"}


def tables(output):
    return output[output.index("\nclass ") : output.index("Run folder")].strip()


@pytest.mark.parametrize("model", PRESETS)
@pytest.mark.parametrize("synced", [False, True], ids=["own_norms", "synced_norms"])
def test_a_rank_of_empty_frames_hangs_nothing_and_three_frames_score_as_in_one_process(tmp_path, model, synced):
    empty = "data.transforms=[{_target_: tests.hazards.EmptyOnSecondRank}]"
    options = (ONE_EPOCH, empty, "data.batch_size=1", f"trainer.sync_batchnorm={synced}")
    together = train_ranks(tmp_path / "two", *options, model=model).succeeded()
    assert_in_step(tmp_path / "two")
    if not synced:
        again = (
            f"ckpt={tmp_path}/two/checkpoints/last.ckpt",
            "plugins=[tests.hazards]",
            f"run_dir={tmp_path}/one",
            "report=false",
        )
        alone = Process(*again, command="evaluate").wait().succeeded()
        assert tables(together.output) == tables(alone.output)
        assert (tmp_path / "two/metrics.json").read_text() == (tmp_path / "one/metrics.json").read_text()


def test_a_refiner_with_no_box_to_learn_on_keeps_in_step(tmp_path):
    empty = "data.transforms=[{_target_: tests.hazards.EmptyOnSecondRank}]"
    options = (ONE_EPOCH, empty, "data.batch_size=1", "trainer.sync_batchnorm=true", "model.refiner_width=8")
    train_ranks(tmp_path, *options, model="tiny_centerpoint_pillar").succeeded()
    assert_in_step(tmp_path)


def test_evaluating_on_two_ranks_gives_the_scores_of_the_training(tmp_path):
    train(tmp_path / "run", ONE_EPOCH, model="tiny_kpconv").succeeded()
    again = (f"ckpt={tmp_path}/run/checkpoints/last.ckpt", "plugins=[tests.hazards]", f"run_dir={tmp_path}/two")
    for rank in start_ranks(*again, command="evaluate"):
        rank.wait().succeeded()
    scores = json.loads((tmp_path / "two/metrics.json").read_text())
    assert scores["val/mIoU"] > 0
    assert scores == json.loads((tmp_path / "run/metrics.json").read_text())


@pytest.mark.parametrize("starter", [by_hand, by_srun])
def test_two_nodes_train_one_model(tmp_path, starter):
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    command = (*settings(tmp_path), *TWO_RANKS, "trainer.devices=1", "trainer.num_nodes=2", ONE_EPOCH)
    for node in [Process(*command, **meeting, **starter(node)) for node in "01"]:
        node.wait().succeeded()
    assert_in_step(tmp_path)
    assert saved(tmp_path)["global_step"] == 2


def test_nodes_that_could_never_meet_are_refused(tmp_path):
    train(tmp_path, *TWO_RANKS, "trainer.num_nodes=2").refused("MASTER_ADDR")
    train(tmp_path, **by_srun("0")).refused("2 tasks", "trainer.num_nodes is 1")


def test_ranks_that_the_command_starts_share_a_default_folder_and_name_a_corrupt_frame_once(tmp_path):
    """The frame is the second rank's. All inside a Slurm job, as sbatch without srun gives."""
    slurm = {"SLURM_NTASKS": "8", "SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NODEID": "0"}
    write_kitti(tmp_path / "kitti")
    scan = tmp_path / "kitti/training/velodyne/000003.bin"
    data = ("data=kitti", "data.root=kitti", "data.splits.train=[000000,000001]", "data.splits.val=[000002,000003]")
    command = (*settings(None), *TWO_RANKS, *data, "data.num_workers=1")
    outcome = Process(*command, cwd=tmp_path, HAZARDS="cut_scan 0", SCAN=str(scan), **slurm).wait().refused(scan)
    assert [outcome.output.count(text) for text in ("Training SSD3D", "Devices: 2", "Error:")] == [1] * 3
    [folder] = (tmp_path / "runs").iterdir()
    assert saved(folder)["global_step"] == 1


@pytest.mark.parametrize(
    ("hazards", "status", "words"),
    [
        ("spoil_loss 2 1", 2, "in its term spoilt"),
        ("fill_disk 2 0", 2, "Cannot save"),
        ("exhaust_memory 2 1,hang 2 0", 2, "data.batch_size"),
        ("crash 2 1", 1, "KeyError: 'a bug'"),
        ("kill 2 1", 1, "A rank was killed"),
        ("kill 2 0,hang 2 1", -signal.SIGKILL, ""),
    ],
)
def test_a_fault_on_one_rank_ends_all_and_keeps_the_checkpoint(tmp_path, hazards, status, words):
    outcome = train_ranks(tmp_path, HAZARDS=hazards)
    assert outcome.status == status, outcome.output
    assert words in outcome.output
    assert outcome.output.count("Traceback") == hazards.count("crash")
    assert saved(tmp_path)["global_step"] == 2
    assert not (tmp_path / "metrics.json").exists()


def test_killing_the_command_as_it_starts_its_ranks_leaves_none_behind(tmp_path):
    first = Process(*settings(tmp_path), *TWO_RANKS)
    wait_until(lambda: len(first.members()) > 1)
    os.kill(first.process.pid, signal.SIGKILL)
    assert first.wait().status == -signal.SIGKILL
