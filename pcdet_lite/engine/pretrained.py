"""`init_from` with no `model=`: take the checkpoint's network, and show it the new data as it saw its own."""

import copy
import logging
from dataclasses import replace

import numpy as np

from pcdet_lite.checkpoints.load import Checkpoint
from pcdet_lite.config.factory import adopt
from pcdet_lite.config.nested import Config, Request, get_key, merge_key, set_key, with_keys
from pcdet_lite.config.presets import preset_of
from pcdet_lite.config.revisions import as_begun
from pcdet_lite.data.modules.base import DataModule
from pcdet_lite.data.stats.auto_space import choose_ground_height, choose_recentre, rounded
from pcdet_lite.models import VoxelDetector
from pcdet_lite.processing.cloud_stats import LEVEL_FACTOR
from pcdet_lite.structures import Choice

log = logging.getLogger(__name__)

# The presets whose optimizer, schedule and augmentation train a network that is no preset's.
RECIPES = {"KPFCNN": "kpconv", "KPConvDetector": "kpconv_det", "SSD3D": "3dssd"}
USUAL_RECIPE = "centerpoint_pillar"
CHANGED_SHARE = 0.2  # of a preset's keys, up to which a network is trained as that preset is
ALIGNED_KEYS = (
    "model",
    *(f"data.{key}" for key in ("features", "feature_scaling", "length_scale", "ground_height", "point_range")),
)
STRAY_SHARE = 0.01  # of the objects, which may lie above or below the range
FOLLOW_THE_CLASSES = {"head.groups": "auto", "head.velocity": "auto", "class_weights": "auto"}


def takes_network(request: Request) -> bool:
    named = {"model", "experiment"} & set(request.overridden_keys)
    return bool(request.config.get("init_from")) and not named and request.with_model is not None


def with_network_of(checkpoint: Checkpoint, request: Request, resuming: bool) -> Request:
    """The request with the checkpoint's model, features and scaling, wherever the user typed no others."""
    assert request.with_model is not None
    network, spec, typed = checkpoint.model_settings, checkpoint.spec, request.overridden_keys
    recipe = preset_of(checkpoint.config.get("model", {}), CHANGED_SHARE)
    recipe = recipe or RECIPES.get(network["_target_"].rpartition(".")[2], USUAL_RECIPE)
    log.info(f"The network is the checkpoint's, and the optimizer and schedule are those of model={recipe}.")
    config = request.with_model(recipe)
    stated = {key: get_key(config, key) for key in typed if key.startswith("model.")}
    if resuming:
        as_begun(config, checkpoint.config, typed)
        config = with_keys(config, checkpoint.config, ALIGNED_KEYS)
        for key, value in stated.items():
            merge_key(config, key, value)
        return replace(request, config=config)
    config["model"] = copy.deepcopy(network)
    for key, value in FOLLOW_THE_CLASSES.items():
        if get_key(network, key) is not None:
            set_key(config["model"], key, value)
    if get_key(network, "head.suppression.radii"):
        set_key(config["model"], "head.suppression.radii", None)
    for key, value in stated.items():
        merge_key(config, key, value)

    scaling = dict(zip(spec.features, map(list, spec.feature_scaling), strict=True))
    own = config["data"]["feature_scaling"] if any(key.startswith("data.feature_scaling") for key in typed) else {}
    kept = {"features": list(spec.features), "length_scale": spec.length_scale, "ground_height": "auto"}
    config["data"] |= {key: value for key, value in kept.items() if f"data.{key}" not in typed}
    config["data"]["feature_scaling"] = own if own == "auto" else scaling | own
    return replace(request, config=config)


def align_data(datamodule: DataModule, checkpoint: Checkpoint, config: Config) -> None:
    """Put the new ground where the weights know it, and keep the heights that a voxel grid's weights depend on."""
    source, settings, summary = checkpoint.spec, datamodule.settings, datamodule.summary
    if not summary.point_counts.any():
        return
    if settings.ground_height == "auto":
        recentre = choose_recentre(summary).value if settings.recentre == "auto" else settings.recentre
        known = 0.0 if source.recentre else np.mean(source.usual.get("ground", np.nan))
        ground = 0.0 if recentre else float(np.median(summary.centres[summary.point_counts > 0, 2]))
        choice = Choice(source.ground_height, "the checkpoint's")
        if np.isfinite(known):
            shift = round((ground - known) / source.length_scale, 1) * source.length_scale
            choice = Choice(rounded(source.ground_height + shift), "puts the ground where the checkpoint's was")
        elif recentre:
            choice = choose_ground_height(summary, recentre)
        adopt(config, "data", {"ground_height": choice})
        datamodule.settings = settings = replace(settings, ground_height=choice.value)

    if (model := checkpoint.model()).input_spec.grid_multiple:
        probe = copy.copy(datamodule)
        probe.choices = {}
        bounds = list(probe.spec.point_range)
        heights = [rounded(z * probe.spec.length_scale + probe.spec.ground_height) for z in source.extent[2::3]]
        reason = "x and y from the data, and z from the checkpoint"
        if isinstance(model, VoxelDetector) and model.grid.depth == 1 and (taller := _to_hold_objects(heights, probe)):
            heights, reason = taller, f"{reason}, made taller to hold the objects"
            config["model"]["voxel_size"] = config["model"]["voxel_size"][:2]
        if settings.point_range != "auto" and not np.allclose(bounds[2::3], heights):
            log.warning(f"The voxel grid keeps its z, here from {heights[0]:g} to {heights[1]:g}.")
        bounds[2::3] = heights
        adopt(config, "data", {"point_range": Choice(bounds, reason)})
        config["data"]["point_range"] = bounds
        datamodule.settings = replace(settings, point_range=tuple(bounds))

    for name, levels in zip(summary.feature_names.tolist(), summary.feature_levels.T, strict=True):
        low, high = source.usual.get(f"feature {name}", (0, np.inf))
        scaling = dict(zip(source.features, map(list, source.feature_scaling), strict=True))
        level, own = np.median(levels), config["data"]["feature_scaling"]
        is_kept = name in scaling and own != "auto" and own[name] == scaling[name]
        if is_kept and level and not low / LEVEL_FACTOR <= level <= high * LEVEL_FACTOR:
            mean, spread = (rounded(value * level * 2 / (low + high)) for value in scaling[name])
            log.warning(
                f"{name} reaches {level:.3g} here, but {low:.3g} to {high:.3g} in the checkpoint's data. To show the "
                f"weights what they know, add 'data.feature_scaling={{{name}:[{mean:g},{spread:g}]}}'."
            )


def _to_hold_objects(heights: list[float], data: DataModule) -> list[float] | None:
    """A taller span with the same middle, which pillars are measured from, if many objects' centres lie outside."""
    summary, middle = data.summary, np.mean(heights)
    learned = data.selection.labels(summary.box_names.tolist())[summary.box_name_index] >= 0
    offsets = abs(summary.box_centres(data.spec.recentre)[learned, 2] - middle)
    if not len(offsets) or (offsets > heights[1] - middle).mean() <= STRAY_SHARE:
        return None
    reach = np.quantile(offsets + summary.box_geometry[learned, 5], 1 - STRAY_SHARE)
    return [rounded(middle - reach), rounded(middle + reach)]
