"""Compose a job's config with Hydra, for the command line and for Python alike."""

import inspect
import logging
import pkgutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from pcdet_lite.config.nested import CONF_DIR, Config, Request, get_key, key_of, merge_key
from pcdet_lite.structures.errors import UserError

log = logging.getLogger(__name__)


def compose_request(command: str, settings: Mapping[str, Any], config_dir: str | Path | None = None) -> Request:
    """The request that a command line with these settings would make. Values are plain types, by dotted key."""
    groups = {path.name for folder in filter(None, (CONF_DIR, config_dir)) for path in Path(folder).glob("*/")}
    overrides = [f"{key}={value}" for key, value in settings.items() if key in groups and value is not None]
    values = {key: value for key, value in settings.items() if key not in groups}
    if config_dir is not None:
        folder = QuotedString(f"file://{Path(config_dir).absolute()}", Quote.single).with_quotes()
        overrides.append(f"hydra.searchpath=[{folder}]")
    with own_hydra(), hydra_errors():
        return request_of(command, hydra.compose(command, overrides), overrides, values)


def request_of(command: str, composed: DictConfig, overrides: Sequence[str], values: Config | None = None) -> Request:
    """Resolve what Hydra composed from `overrides`, after setting any further `values`. Hydra must be active."""
    config = with_defaults(command, _plain(composed))
    keys = [key for key in map(key_of, overrides) if not key.startswith("hydra.")]
    if {"experiment", "model"} <= set(keys):
        config |= _replaced_model(command, overrides)
    for override in overrides:
        _drop_replaced_keys(config, override, keys)
    for key, value in (values or {}).items():
        if key.partition(".")[0] not in config:
            raise UserError(f"{key} is not a key of {command}. Its keys are: {', '.join(config)}.")
        merge_key(config, key, value)
    resolved = OmegaConf.to_container(OmegaConf.create(config), resolve=True, throw_on_missing=True)
    active = GlobalHydra.instance().hydra

    def with_model(preset: str) -> Config:
        named = [f"model={preset}", *overrides]
        with _using(active), hydra_errors():
            return request_of(command, hydra.compose(command, named), named, values).config

    return Request(cast(Config, resolved), (*keys, *(values or ())), with_model)


def with_defaults(command: str, config: Config) -> Config:
    """Add the command's top-level keys that a config saved by an earlier release lacks."""
    stated = yaml.safe_load((CONF_DIR / f"{command}.yaml").read_bytes())
    return config | {key: value for key, value in stated.items() if key not in ("defaults", "hydra", *config)}


def compose_preset(group: str, name: str) -> Config:
    """The keys that one preset states or inherits, and no others."""
    with own_hydra(), hydra_errors():
        return _plain(hydra.compose(overrides=[f"+{group}={name}"]))


@contextmanager
def own_hydra() -> Iterator[None]:
    """Compose from our conf/, even inside another Hydra program."""
    with _using(None), hydra.initialize_config_dir(str(CONF_DIR), version_base="1.3"):
        yield


@contextmanager
def _using(instance: Any) -> Iterator[None]:
    outer, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, instance
    try:
        yield
    finally:
        GlobalHydra.instance().hydra = outer


@contextmanager
def hydra_errors() -> Iterator[None]:
    """Raise Hydra's and OmegaConf's complaints about the settings as a UserError."""
    try:
        yield
    except MissingMandatoryValue as error:
        raise UserError(f"{error.full_key} is not set. Add {error.full_key}=... to the command.") from None
    except (HydraException, OmegaConfBaseException) as error:
        message = str(error).split("\nConfig search path")[0].split("\nTo append to your config")[0]
        raise UserError(message.strip()) from None


def _replaced_model(command: str, overrides: Sequence[str]) -> Config:
    """The `model` and `optimizer` sections of a model that is named in place of an experiment's own.

    Hydra would merge the experiment's keys into them.
    """

    def model_of(*groups: str) -> str | None:
        kept = [override for override in overrides if key_of(override) in ("hydra.searchpath", *groups)]
        return hydra.compose(command, kept, return_hydra_config=True).hydra.runtime.choices.get("model")

    own, named = model_of("experiment"), model_of("model")
    if own in (named, model_of()):  # the same model, or an experiment that chooses none
        return {}
    log.info(f"model={named} replaces the experiment's {own}, with its own optimizer. The other settings stay.")
    alone = hydra.compose(command, [override for override in overrides if key_of(override) != "experiment"])
    return {section: _plain(alone[section]) for section in ("model", "optimizer") if section in alone}


def _drop_replaced_keys(config: Config, override: str, typed: Sequence[str]) -> None:
    """Hydra merges a typed stage into the preset's. Drop the preset's keys that the new class does not take."""
    if key_of(override).startswith("model.") and "_target_" in override.partition("=")[2]:
        key, stated = key_of(override), OverridesParser.create().parse_override(override).value()
        if isinstance(stated, dict) and "_target_" in stated and isinstance(stage := get_key(config, key), dict):
            with suppress(ImportError, AttributeError, ValueError):  # building it will name the mistake
                accepted = inspect.signature(pkgutil.resolve_name(stage["_target_"])).parameters
                if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
                    for name in set(stage) - {*accepted, *stated, "_partial_"}:
                        if f"{key}.{name}" not in typed:
                            del stage[name]


def _plain(config: DictConfig) -> Config:
    return cast(Config, OmegaConf.to_container(config))
