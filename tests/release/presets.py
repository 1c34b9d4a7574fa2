"""Compose every preset. `python -m tests.release.presets` adds those that are new to presets.json."""

import json
from pathlib import Path

import hydra
from omegaconf import OmegaConf

from pcdet_lite.config.nested import CONF_DIR, flatten

RECORD = Path(__file__).with_name("presets.json")
GROUPS = ("data", "debug", "experiment", "logger", "model", "trainer")


def command_lines():
    choices = [f"train {group}={path.stem}" for group in GROUPS for path in sorted((CONF_DIR / group).glob("*.yaml"))]
    return ["train", "check", "evaluate", "predict", "convert", "export", "extract", *choices]


def composed(line):
    """The config of a command line, with dotted keys."""
    command, *overrides = line.split()
    with hydra.initialize_config_dir(str(CONF_DIR), version_base="1.3"):
        return flatten(OmegaConf.to_container(hydra.compose(command, overrides)))


def recorded():
    return json.loads(RECORD.read_text())


if __name__ == "__main__":
    record = {line: composed(line) for line in command_lines()} | (recorded() if RECORD.exists() else {})
    lines = (f"{json.dumps(line)}: {json.dumps(config)}" for line, config in sorted(record.items()))
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
