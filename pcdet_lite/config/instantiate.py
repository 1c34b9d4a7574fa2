"""Build objects from settings. Each value is checked against its annotation, and a mistake names its key."""

import dataclasses
import difflib
import functools
import importlib
import inspect
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from pcdet_lite.structures import UserError

T = TypeVar("T")

CHECKS = ConfigDict(arbitrary_types_allowed=True, extra="forbid", coerce_numbers_to_str=True)


def locate(target: Any, key: str) -> Any:
    """What a `_target_` names."""
    module, _, name = str(target).rpartition(".")
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"{key}._target_ is {target}, which cannot be imported: {error}.") from error


def instantiate(settings: Any, key: str, **given: Any) -> Any:
    """Call each `_target_` in the settings with its sibling keys. With `_partial_: true`, leave the call for later."""
    if isinstance(settings, list):
        return [instantiate(item, f"{key}.{index}") for index, item in enumerate(settings)]
    if not isinstance(settings, Mapping):
        return settings
    values = {name: instantiate(value, f"{key}.{name}") for name, value in settings.items()}
    if "_target_" not in values:
        return values
    target = locate(values.pop("_target_"), key)
    if values.pop("_partial_", False):
        return functools.partial(target, **validate_arguments(target, values, key))
    return call(target, values, key, **given)


def call(target: Callable[..., T], settings: Mapping[str, Any], key: str, **given: Any) -> T:
    """`target(**settings, **given)`, after checking the settings."""
    arguments = validate_arguments(target, settings, key) | given
    for name, parameter in parameters(target).items():
        if parameter.default is parameter.empty and name not in arguments:
            raise UserError(f"{key}.{name} is not set. Add {key}.{name}=... to the command.")
    return target(**arguments)


def validate_arguments(target: Callable, settings: Mapping[str, Any], key: str) -> dict[str, Any]:
    function = _function(target)
    if not any(p.kind is p.VAR_KEYWORD for p in inspect.signature(function).parameters.values()):
        refuse_unknown(settings, parameters(target), key)
    hints = typing.get_type_hints(target if dataclasses.is_dataclass(target) else function, include_extras=True)
    return {name: validate(hints.get(name, Any), value, f"{key}.{name}") for name, value in settings.items()}


def validate(annotation: Any, value: Any, key: str) -> Any:
    """The value as this type: a list may become a tuple, and a dict a dataclass."""
    try:
        # Inside a tuple, the checks reach plain dataclasses too.
        return TypeAdapter(tuple[annotation], config=CHECKS).validate_python((value,))[0]
    except ValidationError as error:
        raise UserError(_describe(error, value, key)) from None


def parameters(target: Callable) -> dict[str, inspect.Parameter]:
    if dataclasses.is_dataclass(target):
        return dict(inspect.signature(target).parameters)
    listed = list(inspect.signature(_function(target)).parameters.values())[isinstance(target, type) :]
    return {p.name: p for p in listed if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}


def refuse_unknown(names: Iterable[str], known: Iterable[str], key: str) -> None:
    known = list(known)
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            advice = f"Did you mean {key}.{close[0]}?" if close else f"The keys under {key} are: {', '.join(known)}."
            raise UserError(f"{key}.{name} is not a known key. {advice}")


def _function(target: Callable) -> Callable:
    return target.__init__ if isinstance(target, type) else target  # type: ignore[misc]


def _describe(error: ValidationError, value: Any, key: str) -> str:
    """The deepest failure. A union fails once for each of its members, so several reasons may share that place."""
    failures: dict[str, tuple[Any, list[str]]] = {}
    for failure in error.errors():
        place, found = key, value
        for part in failure["loc"][1:]:
            in_list = isinstance(found, list | tuple) and isinstance(part, int) and part < len(found)
            if in_list or (isinstance(found, dict) and part in found):
                place, found = f"{place}.{part}", found[part]
        if failure["type"] in ("unexpected_keyword_argument", "extra_forbidden"):
            return f"{place} is not a known key."
        if failure["type"] == "missing" and isinstance(found, dict):
            return f"{place}.{failure['loc'][-1]} is not set."
        reason = failure["msg"].replace("Input should", "it should").removeprefix("Value error, ")
        failures.setdefault(place, (found, []))[1].append(reason)
    place = max(failures, key=len)
    found, reasons = failures[place]
    return f"{place} cannot be {found!r}: {', or '.join(dict.fromkeys(reasons))}."
