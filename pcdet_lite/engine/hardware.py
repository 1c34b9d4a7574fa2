"""Refuse devices and nodes that are not there. Lightning would wait for them, or silently use fewer."""

import os
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment, TorchElasticEnvironment

from pcdet_lite.lightning_compat import cluster_environment
from pcdet_lite.structures import UserError

HARDWARE_KEYS = ("accelerator", "devices", "num_nodes", "strategy")  # under `trainer`
NODE_VARIABLES = ("MASTER_ADDR", "MASTER_PORT", "NODE_RANK")


def check_devices(accelerator: str, devices: int | str | list[int]) -> None:
    found = torch.cuda.device_count()
    if isinstance(devices, str):
        listed = [int(part) for part in devices.split(",") if part.strip().isdigit()]
        devices = listed if "," in devices else max(listed, default=1)
    needed = max(devices, default=0) + 1 if isinstance(devices, list) else max(devices, 1)
    if accelerator == "auto" and not found:
        # A few processes on the CPU are a fair way to try DDP. More than it has cores, or a list, means GPUs.
        wants_gpus = isinstance(devices, list) or needed > max(os.cpu_count() or 1, 2)
    else:
        wants_gpus = accelerator in ("auto", "cuda") or (accelerator == "gpu" and not torch.mps.is_available())
    if wants_gpus and needed > found:
        names = ", ".join(f"{index}: {torch.cuda.get_device_name(index)}" for index in range(found))
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES")
        raise UserError(
            f"trainer.devices={devices} needs {needed} GPU(s), but torch {torch.__version__} found {names or 'none'}"
            f"{'' if hidden is None else f' (CUDA_VISIBLE_DEVICES={hidden})'}.\n"
            f"{'Lower trainer.devices, or set' if found else 'Set'} trainer.accelerator=cpu to use the CPU."
        )


def cluster_plugins() -> list[Any]:
    """Anywhere in a Slurm job, Lightning would count on srun to have started the other ranks."""
    alone = os.environ.get("SLURM_STEP_NUM_TASKS", "1") == "1" and not TorchElasticEnvironment.detect()
    return [LightningEnvironment()] if alone and "SLURM_NTASKS" in os.environ else []


def check_cluster(trainer: Trainer) -> None:
    cluster = cluster_environment(trainer)
    if isinstance(cluster, LightningEnvironment):
        if trainer.num_nodes > 1 and (missing := [name for name in NODE_VARIABLES if name not in os.environ]):
            raise UserError(
                f"trainer.num_nodes is {trainer.num_nodes}, but {', '.join(missing)} is not set.\n"
                "Set it on every node, or start the command with srun or torchrun."
            )
    elif cluster.world_size() != trainer.num_devices * trainer.num_nodes:
        raise UserError(
            f"{cluster.world_size()} tasks were started, but trainer.devices is {trainer.num_devices} and "
            f"trainer.num_nodes is {trainer.num_nodes}.\nStart one task for each device."
        )
