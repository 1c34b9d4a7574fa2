import os

import pytest

from pcdet_lite.data.loading import spare_cores


@pytest.mark.parametrize(
    ("seen", "processes", "slurm", "workers"),
    [
        (2, 1, {}, 0),
        (16, 4, {}, 3),
        (8, 1, {"CPUS_PER_TASK": 8, "NTASKS": 1}, 7),
        (8, 8, {"CPUS_PER_TASK": 8, "NTASKS": 8}, 7),  # srun has bound each task
        (8, 4, {"CPUS_PER_TASK": 8, "NTASKS": 8, "NNODES": 2}, 7),
        (6, 4, {"CPUS_ON_NODE": 24}, 5),  # as with --cpus-per-gpu
        (32, 4, {"CPUS_PER_TASK": 8, "NTASKS": 4, "CPUS_ON_NODE": 32}, 7),  # not bound
        (16, 4, {"CPUS_PER_TASK": 16, "NTASKS": 2, "NNODES": 2}, 3),  # one task a node starts the ranks
    ],
)
def test_cores_are_divided_only_among_the_ranks_that_share_them(monkeypatch, seen, processes, slurm, workers):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(seen)), raising=False)
    for name, value in slurm.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert spare_cores(processes) == workers
