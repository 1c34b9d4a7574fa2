"""Build a model's stages from their classes, and ask each for the values of its `auto` settings."""

import functools
import inspect
import pkgutil
import traceback
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from torch import Tensor, nn

from pcdet_lite.models.serialization import to_builtins
from pcdet_lite.nn import Candidates, VoxelFeatures
from pcdet_lite.structures import Choice, DataSpec, DataStats, UserError

if TYPE_CHECKING:
    from pcdet_lite.models.base import Model

T = TypeVar("T")

HEAD_INPUTS = {Tensor: "a bird's-eye-view map", VoxelFeatures: "voxels", Candidates: "candidate points"}


def build_stage(model: "Model", name: str, protocol: type, factory: Callable[..., T], *arguments: Any) -> T:
    """Return `factory(*arguments)`. Refuse a stage that a checkpoint cannot record, or that breaks `protocol`."""
    try:
        to_builtins(model.recorded_settings().get(name))
    except TypeError as error:
        raise UserError(
            f"model.{name} must be a class, or functools.partial(TheClass, setting=value). {error}"
        ) from None
    stage = factory(*arguments)
    members = [*inspect.get_annotations(protocol), *(member for member in vars(protocol) if member[0] != "_")]
    if missing := [member for member in members if not hasattr(stage, member)]:
        raise UserError(
            f"model.{name} is a {type(stage).__name__}, which has no {' and no '.join(missing)}.\n"
            f"help(pcdet_lite.nn.{protocol.__name__}) says what this stage needs."
        )
    return stage


def check_head_input(head: Any, given: type) -> None:
    """Refuse a head whose `forward` is annotated with the input of another kind of detector."""
    parameters = inspect.signature(getattr(head, "forward", head)).parameters.values()
    taken = next(iter(parameters)).annotation
    if isinstance(taken, type) and taken in HEAD_INPUTS and taken is not given:
        raise UserError(
            f"model.head is a {type(head).__name__}, which takes {HEAD_INPUTS[taken]}, but this model gives its head "
            f"{HEAD_INPUTS[given]}. Choose another head or another model."
        )


def check_replacement(model: nn.Module, name: str, old: nn.Module, new: Any) -> None:
    """Refuse to put another kind of module in a finished model: its checkpoints would rebuild the old one."""
    if type(new) is type(old) and _shapes(new) == _shapes(old):
        return
    frames = (frame for frame, _ in traceback.walk_stack(None) if frame.f_code.co_name == "__init__")
    if not any(frame.f_locals.get("self") is model for frame in frames):
        raise UserError(
            f"A checkpoint rebuilds the model from its constructor's arguments, so it would lose this model.{name}.\n"
            f"Give it to the constructor or to build_model, as {name}=..., or assign it in a subclass's __init__."
        )


def choose_for_stages(data: DataSpec, stats: DataStats, settings: Mapping[str, Any]) -> dict[str, Choice]:
    """Collect the choices of every stage in `settings` that has a `choose`, by their keys under `model`."""
    choices: dict[str, Choice] = {}
    for name, stage in settings.items():
        if isinstance(cls := _class_of(stage), type) and hasattr(cls, "choose"):
            own = cls.choose(data, stats)
            choices |= {f"{name}.{key.removeprefix(f'{name}.')}": choice for key, choice in own.items()}
    return choices


def _shapes(module: nn.Module) -> dict[str, tuple[int, ...]]:
    return {name: tensor.shape for name, tensor in module.state_dict().items()}


def _class_of(stage: Any) -> Any:
    if isinstance(stage, Mapping):
        try:
            return pkgutil.resolve_name(str(stage["_target_"]))
        except (KeyError, ImportError, AttributeError, ValueError):  # building it will name the mistake
            return None
    return stage.func if isinstance(stage, functools.partial) else stage
