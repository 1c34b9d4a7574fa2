"""mmdetection3d's 3DSSD, from a checkpoint and the config that it carries."""

import math
from pathlib import Path

from pcdet_lite.checkpoints.importers.converted import Converted
from pcdet_lite.checkpoints.importers.mmdet3d_config import data_spec, model_settings
from pcdet_lite.checkpoints.importers.python_config import parse_python_config, read_python_config
from pcdet_lite.checkpoints.importers.section import Section
from pcdet_lite.checkpoints.importers.weights import PeerWeights
from pcdet_lite.config.nested import Config, get_key
from pcdet_lite.structures import UserError

TORCH_EPS, OUR_EPS = 1e-5, 1e-3  # of a norm: the peer's default, and that of our layers but the fusing ones


def recognises(weights: PeerWeights) -> bool:
    """Whether the file is mmdetection3d's, of any architecture."""
    return _carried_config(weights) is not None or bool(weights.matching("backbone.SA_modules.*"))


def convert(weights: PeerWeights, config: Path | None = None) -> Converted:
    """Convert a 3DSSD.

    Args:
        weights: The peer's `.pth` file.
        config: A config to use in place of the one in the checkpoint.
    """
    if config is not None:
        root = Section(read_python_config(config), str(config))
    elif (text := _carried_config(weights)) is not None:
        source = f"The config in {weights.path}"
        root = Section(parse_python_config(text, source), source)
    else:
        raise UserError(f"{weights.path} is mmdetection3d's, but carries no config. Add config=CONFIG.py.")
    settings = model_settings(root)
    saved_classes = get_key(weights.content, "meta.dataset_meta.classes") or get_key(weights.content, "meta.CLASSES")
    spec = data_spec(root, saved_classes)
    _copy_backbone(weights, settings, _eps(root.section("model.backbone")))
    _copy_head(weights, settings, root.section("model.bbox_head"))

    notes = []
    if len(spec.classes) > 1 and root.get("model.test_cfg.per_class_proposal", bool):
        notes.append("The peer repeats each box once for every class (per_class_proposal). Here it has its best one.")
    if math.hypot(*settings["max_shift"]) >= min(scale["radius"] for scale in settings["candidate_scales"]):
        notes.append("A candidate may shift out of reach of all points. It then gets no features, unlike the peer's.")
    if get_key(weights.content, "meta.config") is not None:
        notes.append(
            "This file is from before mmdetection3d 1.1. If it is also from before the change of box convention in "
            "1.0, which the file does not show, its yaws and sizes are wrong here. The model zoo's is from after it."
        )
    return Converted("mmdetection3d 3DSSD", settings, spec, weights, tuple(notes))


def _carried_config(weights: PeerWeights) -> str | None:
    text = get_key(weights.content, "meta.cfg") or get_key(weights.content, "meta.config")  # since 1.1, and before
    return text if isinstance(text, str) else None


def _copy_backbone(weights: PeerWeights, settings: Config, eps: float) -> None:
    for index, layer in enumerate(settings["layers"]):
        ours = f"backbone.abstractions.{index}"
        _copy_scales(weights, ours, f"backbone.SA_modules.{index}", layer["scales"], eps)
        _copy_mlp(weights, f"{ours}.fuse", [f"backbone.aggregation_mlps.{index}"], extra_eps=0.0)


def _copy_head(weights: PeerWeights, settings: Config, head: Section) -> None:
    vote, eps = "bbox_head.vote_module", _eps(head.section("vote_module_cfg"))
    _copy_mlp(weights, "candidates.shift", [f"{vote}.vote_conv.0"], eps - OUR_EPS, last=f"{vote}.conv_out")
    eps = _eps(head.section("vote_aggregation_cfg"))
    _copy_scales(weights, "candidates.abstraction", "bbox_head.vote_aggregation", settings["candidate_scales"], eps)

    theirs, extra_eps = "bbox_head.conv_pred", _eps(head.section("pred_layer_cfg")) - OUR_EPS
    shared = [f"{theirs}.shared_convs.layer{index}" for index in range(len(settings["head_widths"]))]
    _copy_mlp(weights, "head.shared", shared, extra_eps)
    for ours, kind in (("head.classes", "cls"), ("head.boxes", "reg")):
        _copy_mlp(weights, ours, [f"{theirs}.{kind}_convs.layer0"], extra_eps, last=f"{theirs}.conv_{kind}")


def _copy_scales(weights: PeerWeights, ours: str, theirs: str, scales: list[Config], eps: float) -> None:
    for index, scale in enumerate(scales):
        layers = [f"{theirs}.mlps.{index}.layer{depth}" for depth in range(len(scale["widths"]))]
        _copy_mlp(weights, f"{ours}.scales.{index}.layers", layers, eps - OUR_EPS)


def _copy_mlp(weights: PeerWeights, ours: str, layers: list[str], extra_eps: float, last: str | None = None) -> None:
    """Their `layers`, each a convolution and a norm, and a plain `last` one. Ours has three modules for each."""
    for index, theirs in enumerate(layers):
        _copy_linear(weights, f"{ours}.{3 * index}", f"{theirs}.conv")
        weights.copy_norm(f"{ours}.{3 * index + 1}", f"{theirs}.bn", extra_eps=extra_eps)
    if last:
        _copy_linear(weights, f"{ours}.{3 * len(layers)}", last)


def _copy_linear(weights: PeerWeights, ours: str, theirs: str) -> None:
    weights.copy(f"{ours}.weight", f"{theirs}.weight", lambda kernel: kernel.flatten(1))  # from a 1×1 convolution
    if f"{theirs}.bias" in weights:
        weights.copy(f"{ours}.bias", f"{theirs}.bias")
    else:
        kernel = weights.converted[f"{ours}.weight"]
        weights.converted[f"{ours}.bias"] = kernel.new_zeros(len(kernel))


def _eps(module: Section) -> float:
    return module.get("norm_cfg.eps", float, TORCH_EPS)
