"""OpenPCDet's CenterPoints, on voxels, pillars or dynamic pillars, from a checkpoint and its YAML."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from pcdet_lite.checkpoints.importers import openpcdet_config
from pcdet_lite.checkpoints.importers.converted import Converted
from pcdet_lite.checkpoints.importers.section import Section
from pcdet_lite.checkpoints.importers.weights import PeerWeights
from pcdet_lite.config.nested import Config
from pcdet_lite.structures import DataSpec, UserError

OUR_EPS, HEAD_EPS = 1e-3, 1e-5  # of all our norms, and the default of the peer's head
SPARSE_OUT_CHANNELS = 128


def recognises(weights: PeerWeights) -> bool:
    """Whether the file is OpenPCDet's, of any architecture."""
    return "model_state" in weights.content or bool(weights.matching("backbone_[23]d.*"))


def convert(weights: PeerWeights, config: Path | None) -> Converted:
    """Convert a CenterPoint.

    Args:
        weights: The peer's `.pth` file.
        config: The model's YAML. Its `_BASE_CONFIG_` is looked for in and above its folder.
    """
    if config is None:
        raise UserError(f"{weights.path} is OpenPCDet's, and holds no settings. Add config=cfgs/.../MODEL.yaml.")
    root = openpcdet_config.read_config(config)
    openpcdet_config.require_centerpoint(root)
    spec = openpcdet_config.data_spec(root)
    settings = openpcdet_config.model_settings(root, spec)
    _copy_encoder(weights, root.section("MODEL.VFE"), settings["voxel_encoder"].get("widths", ()))
    if settings["backbone_3d"]:
        _copy_sparse(weights, settings["backbone_3d"]["stages"], 3 + len(spec.features))
    _copy_bev(weights, root.section("MODEL.BACKBONE_2D"), settings)
    _copy_head(weights, root.section("MODEL.DENSE_HEAD"), len(settings["head"]["groups"]))
    weights.leave_out("global_step", "the count of training steps")
    weights.leave_out("dense_head.heads_list.*.iou.*", "an IoU branch, which this config does not use to predict")
    return Converted("OpenPCDet CenterPoint", settings, spec, weights, _notes(root, settings), _details(spec, settings))


def _copy_encoder(weights: PeerWeights, vfe: Section, widths: list[int]) -> None:
    for index, _ in enumerate(widths):
        ours, theirs = f"voxel_encoder.layers.{index}", f"vfe.pfn_layers.{index}"
        unseen = 3 * (index == 0 and not vfe.get("USE_ABSLOTE_XYZ", bool, True))  # they get weights of zero
        weights.copy(f"{ours}.0.weight", f"{theirs}.linear.weight")
        weights.converted[f"{ours}.0.weight"] = F.pad(weights.converted[f"{ours}.0.weight"], (unseen, 0))
        if vfe.get("USE_NORM", bool, True):
            weights.copy_norm(f"{ours}.1", f"{theirs}.norm")
        else:  # a norm that only adds the bias
            bias = weights.take(f"{theirs}.linear.bias")
            ones = torch.ones_like(bias)
            norm = {"weight": ones, "bias": bias, "running_mean": 0 * ones, "running_var": ones - OUR_EPS}
            weights.converted |= {f"{ours}.1.{key}": value for key, value in norm.items()}
            weights.converted[f"{ours}.1.num_batches_tracked"] = torch.tensor(0)


def _copy_sparse(weights: PeerWeights, stages: list[Config], in_channels: int) -> None:
    axes = _sparse_axes(weights, in_channels)

    def copy(ours: str, conv: str, norm: str) -> None:
        ours, conv, norm = f"backbone_3d.stages.{ours}", f"backbone_3d.{conv}", f"backbone_3d.{norm}"
        weights.copy(f"{ours}.weight", f"{conv}.weight", lambda kernel: kernel.permute(axes))
        weights.copy_norm(f"{ours}.norm", norm, bias=f"{conv}.bias" if f"{conv}.bias" in weights else None)

    level, place = 1, 0  # the peer's convLEVEL.PLACE
    for index, stage in enumerate(stages):
        if stage.get("stride") == [2, 2, 2]:
            level, place = level + 1, 0
        if 0 < index < len(stages) - 1:
            entry, place = f"conv{level}.{place}", place + 1
        else:
            entry = "conv_out" if index else "conv_input"
        copy(f"{index}.0", f"{entry}.0", f"{entry}.1")
        for block in range(stage.get("blocks", 0)):
            theirs, place = f"conv{level}.{place}", place + 1
            copy(f"{index}.{2 + block}.0", f"{theirs}.conv1", f"{theirs}.bn1")
            copy(f"{index}.{2 + block}.2", f"{theirs}.conv2", f"{theirs}.bn2")


def _sparse_axes(weights: PeerWeights, in_channels: int) -> tuple[int, ...]:
    """The order that gives `[out, z, y, x, in]`. Square layers cannot show it, so the first layer decides."""
    first = weights.take("backbone_3d.conv_input.0.weight")
    for axes in ((0, 1, 2, 3, 4), (4, 0, 1, 2, 3), (3, 0, 1, 2, 4)):  # spconv 2, spconv 1, some builds of spconv 2
        if first.ndim == 5 and first.permute(axes).shape == (16, 3, 3, 3, in_channels):
            return axes
    raise weights.mismatch(
        f"the first sparse layer has shape {list(first.shape)}, and points have {in_channels} columns"
    )


def _copy_bev(weights: PeerWeights, backbone: Section, settings: Config) -> None:
    factors, plain = backbone.get("UPSAMPLE_STRIDES", list[float]), backbone.get("USE_CONV_FOR_NO_STRIDE", bool, False)
    for index, (stage, factor) in enumerate(zip(settings["bev_stages"], factors, strict=True)):
        for depth in range(1 + stage["convs"]):
            ours, theirs = f"backbone_bev.stages.{index}.{depth}", f"backbone_2d.blocks.{index}"
            is_first = bool(settings["backbone_3d"]) and index == depth == 0
            weights.copy(f"{ours}.0.weight", f"{theirs}.{1 + 3 * depth}.weight", _by_layer if is_first else None)
            weights.copy_norm(f"{ours}.1", f"{theirs}.{2 + 3 * depth}")
        ours, theirs = f"backbone_bev.neck.{index}", f"backbone_2d.deblocks.{index}"
        weights.copy(f"{ours}.0.weight", f"{theirs}.0.weight", _untransposed if factor == 1 and not plain else None)
        weights.copy_norm(f"{ours}.1", f"{theirs}.1")


def _by_layer(kernel: Tensor) -> Tensor:
    """The peer folds height into channel c·D + z, and we into z·C + c."""
    return kernel.unflatten(1, (SPARSE_OUT_CHANNELS, -1)).transpose(1, 2).flatten(1, 2)


def _untransposed(kernel: Tensor) -> Tensor:
    return kernel.transpose(0, 1)


def _copy_head(weights: PeerWeights, head: Section, groups: int) -> None:
    extra_eps = head.get("BN_EPS", float, HEAD_EPS) - OUR_EPS
    has_bias, order = head.get("USE_BIAS_BEFORE_NORM", bool, False), head.get("SEPARATE_HEAD_CFG.HEAD_ORDER", list[str])

    def copy_block(ours: str, theirs: str) -> None:
        weights.copy(f"{ours}.0.weight", f"{theirs}.0.weight")
        weights.copy_norm(
            f"{ours}.1", f"{theirs}.1", bias=f"{theirs}.0.bias" if has_bias else None, extra_eps=extra_eps
        )

    copy_block("head.shared", "dense_head.shared_conv")
    for group in range(groups):
        branches = {f"head.codes.{group * len(order) + index}": name for index, name in enumerate(order)}
        for ours, name in (branches | {f"head.heat.{group}": "hm"}).items():
            theirs = f"dense_head.heads_list.{group}.{name}"
            copy_block(f"{ours}.0", f"{theirs}.0")
            weights.copy(f"{ours}.1.weight", f"{theirs}.1.weight")
            weights.copy(f"{ours}.1.bias", f"{theirs}.1.bias")


def _details(spec: DataSpec, settings: Config) -> dict[str, str]:
    head, encoder = settings["head"], settings["voxel_encoder"]
    details = {
        "voxel size": str(settings["voxel_size"])
        + (f", with at most {encoder['max_points']} points" if "max_points" in encoder else ""),
        "heads": "; ".join(", ".join(group) for group in head["groups"]) + " (with velocity)" * spec.velocity,
        "suppression": f"scores from {settings['score_threshold']:g}, BEV IoU {head['suppression']['iou']:g}, "
        f"at most {head['per_group'][1]} boxes a head",
    }
    if "intensity" in spec.features:
        level = spec.usual.get("feature intensity")
        scale = "as in the peer's training data" if level is None else f"0 to {255 if level[1] > 1 else 1}"
        details["intensity"] = "Waymo's raw values, which pass through tanh" if encoder.get("tanh_features") else scale
    return details


def _notes(root: Section, settings: Config) -> tuple[str, ...]:
    targets = root.section("MODEL.DENSE_HEAD.TARGET_ASSIGNER_CONFIG")
    notes = []
    if "max_points" in settings["voxel_encoder"]:
        notes.append("MAX_NUMBER_OF_VOXELS does not apply: every voxel is kept, where the peer drops those past it.")
    if (targets.get("GAUSSIAN_OVERLAP", float, 0.1), targets.get("MIN_RADIUS", int, 2)) != (0.1, 2):
        notes.append("Fine-tuning draws its heatmaps with GAUSSIAN_OVERLAP 0.1 and MIN_RADIUS 2.")
    return tuple(notes)
