"""What every forked command would otherwise pay for again: the imports, Hydra's plugins, and its parser's caches."""

import hydra
import torch._dynamo  # noqa: F401

import pcdet_lite.api.training
import pcdet_lite.engine.loggers.wandb_log  # noqa: F401
from pcdet_lite.config.nested import CONF_DIR

with hydra.initialize_config_dir(str(CONF_DIR), version_base="1.3"):
    hydra.compose("train", ["run_dir='a'", "++trainer.callbacks=[{_target_: a.b}]", "++trainer.max_epochs=1"])
