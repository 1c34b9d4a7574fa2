"""Start a training from another's weights. Only the layers that the data shapes may start anew."""

import copy
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from torch import nn

from pcdet_lite.checkpoints.load import Checkpoint, read_checkpoint
from pcdet_lite.config.factory import adopt, constructor_settings, derive_data, make_model, model_class
from pcdet_lite.config.instantiate import instantiate, locate
from pcdet_lite.config.nested import Config, flatten, get_key, set_key, with_keys
from pcdet_lite.config.presets import preset_of
from pcdet_lite.data.modules.base import DataModule
from pcdet_lite.models.base import Model
from pcdet_lite.nn.heads.center.groups import inherited_groups
from pcdet_lite.nn.layers.kpconv.conv import KPConv
from pcdet_lite.nn.voxel_encoder import VoxelEncoder
from pcdet_lite.structures import DataSpec, DataStats, UserError

log = logging.getLogger(__name__)

MOST_LISTED = 12
EXTRA = "one more"  # a class or a feature, added to see which layers change


def make_model_from(config: Config, datamodule: DataModule) -> Model:
    """`make_model`, with the weights of `init_from`."""
    checkpoint = read_checkpoint(config["init_from"], config["plugins"])
    if locate(checkpoint.model_settings["_target_"], "model") is not model_class(config):
        raise _other_network(checkpoint, config)
    derived = [key for key, value in flatten(config["model"]).items() if value == "auto"]
    spec, stats = derive_data(config, datamodule)
    known = known_classes(spec.classes, checkpoint.spec.classes, datamodule.settings.class_map or {})
    if known and (groups := get_key(checkpoint.model_settings, "head.groups")):
        adopt(config, "model", {"head.groups": inherited_groups(groups, known, stats.box_sizes)})
    source, model, settings = checkpoint.model(), make_model(config, datamodule), constructor_settings(config)

    # Fitted to this data, the checkpoint's network must be the run's. Its refiner stands apart.
    radii = ["head.suppression.radii"] if get_key(checkpoint.model_settings, "head.suppression.radii") else []
    own = [*derived, *model.choose(spec, stats, settings), *radii]
    refitted = with_keys(checkpoint.model_settings, settings, own)
    if other_refiner := refitted.get("refiner_width") != settings.get("refiner_width"):
        refitted["refiner_width"] = settings.get("refiner_width")
    if _unlike(instantiate(refitted, "model", data=spec), model):
        raise _other_network(checkpoint, config)

    reset: dict[str, set[str]] = {}
    if source.data.classes != spec.classes:
        reset[_change("classes", source.data.classes, spec.classes)] = _class_layers(model, settings, stats)
    if source.data.features != spec.features:
        wider = instantiate(settings, "model", data=replace(spec, features=(*spec.features, EXTRA)))
        reset[_change("features", source.data.features, spec.features)] = _unlike(model, wider)
    if other_refiner and not settings.get("refiner_width"):
        log.info("The checkpoint's refiner is left out, as this run has no model.refiner_width.")
    elif other_refiner:
        reset["the refiner is new"] = {_layer(name) for name in model.state_dict() if name.startswith("refiner.")}
    reset["its shape follows the data"] = _unlike(source, model).difference(*reset.values())

    fresh, weights = set().union(*reset.values()), model.state_dict()
    kept = {name: checkpoint.weights[name] for name in weights if _layer(name) not in fresh}
    model.load_state_dict(weights | kept)
    _keep_lengths(model, source)
    log.info(f"Loaded {len(kept)} of {len(weights)} tensors from {checkpoint.path}.")
    for reason, layers in reset.items():
        if layers := layers & set(map(_layer, weights)):
            log.info(f"Reset, as {reason}: {_listed(layers)}")
    labels = {spec.classes.index(name): source.data.classes.index(old) for name, old in known.items()}
    if (taken := model.inherit_classes(source, labels)) and fresh:
        names = (
            name if known[name] == name else f"{name} (from {known[name]})" for name in np.take(spec.classes, taken)
        )
        log.info(f"These classes keep their output weights: {', '.join(names)}.")
    return model


def known_classes(classes: Sequence[str], learned: Sequence[str], class_map: Mapping[str, str]) -> dict[str, str]:
    """The learned name of each class that has one: its own or one that is mapped to it, in any letter case."""
    by_spelling = {name.casefold(): name for name in learned} | {name: name for name in learned}
    known = {}
    for name in classes:
        aliases = [name, *(alias for alias, target in class_map.items() if target == name)]
        spellings = (spelling for alias in aliases for spelling in (alias, alias.casefold()))
        if (match := next(filter(by_spelling.__contains__, spellings), None)) is not None:
            known[name] = by_spelling[match]
    return known


def _listed(layers: set[str]) -> str:
    """A head of many groups has a hundred layers, so those are named by the lists that hold them."""
    return ", ".join(
        sorted(layers if len(layers) <= MOST_LISTED else {re.sub(r"\.\d.*", ".*", name) for name in layers})
    )


def _class_layers(model: Model, settings: Config, stats: DataStats) -> set[str]:
    """With as many classes as before they would fit, but stand for other classes."""
    spec: DataSpec = replace(model.data, classes=(*model.data.classes, EXTRA))
    # So large that it shares its outputs with no other class.
    stats = replace(
        stats, class_counts=stats.class_counts | {EXTRA: 1}, box_sizes=stats.box_sizes | {EXTRA: (1e9,) * 3}
    )
    settings = copy.deepcopy(settings)
    for key, choice in model.choose(spec, stats, settings).items():
        set_key(settings, key, choice.value)
    if get_key(settings, "head.suppression.radii"):  # there is one for each group
        set_key(settings, "head.suppression.radii", None)
    layers, modules = set(map(_layer, model.state_dict())), dict(model.named_modules())
    found = set()
    for name in _unlike(model, instantiate(settings, "model", data=spec)):
        while name not in modules:  # a branch was added, so all those in its list belong to classes
            name = name.rpartition(".")[0]
        found |= {layer for layer in layers if f"{layer}.".startswith(f"{name}.")}
    return found


def _keep_lengths(model: Model, source: Model) -> None:
    """This data may have given the model another cell, or taller pillars, than its weights were trained with."""
    before = dict(source.named_modules())
    for name, module in model.named_modules():
        if isinstance(module, KPConv):
            module.kernel_points.copy_(before[name].kernel_points * (module.extent / before[name].extent))
        elif isinstance(module, VoxelEncoder) and module.grid.depth == 1:
            module.rescale_heights(module.grid.size[2] / before[name].grid.size[2])


def _unlike(first: nn.Module, second: nn.Module) -> set[str]:
    """The layers with a tensor that the other network lacks, or has in another shape."""
    ours, theirs = ({(name, t.shape) for name, t in model.state_dict().items()} for model in (first, second))
    return {_layer(name) for name, _ in ours ^ theirs}


def _layer(tensor: str) -> str:
    return tensor.rpartition(".")[0] or tensor


def _change(what: str, before: tuple[str, ...], after: tuple[str, ...]) -> str:
    return f"the {what} change from [{', '.join(before)}] to [{', '.join(after)}]"


def _other_network(checkpoint: Checkpoint, config: Config) -> UserError:
    saved = checkpoint.config.get("model", checkpoint.model_settings)
    if preset := preset_of(saved):
        return UserError(f"{checkpoint.path} holds another network than this run's.\nUse model={preset}, as it is.")
    ours = flatten(config["model"])
    changed = [f"model.{key}" for key, value in ours.items() if value not in ("auto", get_key(saved, key))]
    return UserError(
        f"{checkpoint.path} holds another network than this run's: they differ in {', '.join(changed)}.\n"
        "Use the model settings that it was trained with. Its run's config.yaml lists them."
    )
