"""The tiny presets of tests/conf, without a command."""

import torch
import yaml
from lightning import Trainer

from pcdet_lite.config.factory import make_model
from tests.commands import CONF


def tiny_model(datamodule, preset="tiny_3dssd", **settings):
    config = yaml.safe_load((CONF / "model" / f"{preset}.yaml").read_text())
    torch.manual_seed(0)
    return make_model(config | {"model": config["model"] | settings}, datamodule)


def quiet_trainer(**options):
    silent = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    return Trainer(**{"accelerator": "cpu", "max_epochs": 1, "num_sanity_val_steps": 0} | silent | options)
