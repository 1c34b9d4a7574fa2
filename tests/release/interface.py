"""List the public interface as it is today. `python -m tests.release.interface` adds what is new to interface.txt."""

import importlib
import inspect
from pathlib import Path

import hydra
import yaml
from omegaconf import OmegaConf

from pcdet_lite.config.nested import CONF_DIR, flatten

RECORD = Path(__file__).with_name("interface.txt")
PACKAGES = ("", ".api", ".data", ".io", ".metrics", ".models", ".nn", ".ops", ".structures", ".tracking")
METHODS = ("predict", "frames", "read", "files", "splits", "losses", "detect", "segment", "of", "update")


def describe(name, thing):
    """A line for each argument, so that a new optional one adds a line and changes none."""
    yield name
    if callable(thing) and not (isinstance(thing, type) and issubclass(thing, Exception)):
        function = thing.__init__ if isinstance(thing, type) else thing
        for place, argument in enumerate(inspect.signature(function).parameters.values()):
            if argument.name != "self":
                position = f"argument {place}" if argument.kind is argument.POSITIONAL_OR_KEYWORD else "keyword"
                yield f"{name} {position} {argument.name}"
                if argument.default is not argument.empty or "VAR" in argument.kind.name:
                    yield f"{name} optional {argument.name}"


def today():
    lines = set()
    for package in map(importlib.import_module, (f"pcdet_lite{suffix}" for suffix in PACKAGES)):
        for name in package.__all__:
            thing, path = getattr(package, name), f"{package.__name__}.{name}"
            lines.update(describe(path, thing))
            for method in METHODS if isinstance(thing, type) else ():
                if inspect.isroutine(getattr(thing, method, None)):
                    lines.update(describe(f"{path}.{method}", getattr(thing, method)))
    for path in CONF_DIR.rglob("*.yaml"):
        name = path.relative_to(CONF_DIR).with_suffix("").as_posix()
        lines.add(f"conf {name}")
        if not name.startswith("experiment"):
            lines.update(f"conf {name} {key}" for key in _keys(path) if not key.startswith(("defaults", "hydra")))
    return lines


def _keys(path):
    """A model preset may inherit keys, so Hydra composes it."""
    if path.parent.name != "model":
        return flatten(yaml.safe_load(path.read_text()) or {})
    with hydra.initialize_config_dir(str(CONF_DIR), version_base="1.3"):
        return flatten(OmegaConf.to_container(hydra.compose(overrides=[f"+model={path.stem}"])))


def recorded():
    return set(RECORD.read_text().splitlines())


if __name__ == "__main__":
    RECORD.write_text("\n".join(sorted(today() | recorded())) + "\n")
