"""From the YAML of one of OpenPCDet's CenterPoints to our settings."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from pcdet_lite.checkpoints.importers.section import Section
from pcdet_lite.checkpoints.importers.sensors import usual_of
from pcdet_lite.config.nested import Config
from pcdet_lite.data.settings import Range
from pcdet_lite.io.files.text import read_text
from pcdet_lite.io.points.cloud import canonical_names
from pcdet_lite.processing.features import SWEEP_AGE
from pcdet_lite.structures import DataSpec, UserError
from pcdet_lite.structures.mappings import merged

BASE = "_BASE_CONFIG_"
BRANCHES = {"center": "offset", "center_z": "height", "dim": "size", "rot": "angle", "vel": "velocity"}  # our terms
BRANCH_SIZES = {"center": 2, "center_z": 1, "dim": 3, "rot": 2, "vel": 2}
SPARSE_WIDTHS = {"VoxelResBackBone8x": (16, 32, 64, 128), "VoxelBackBone8x": (16, 32, 64, 64)}
USUAL_LAYERS = 40  # of voxels along z, at which our sparse grids are the peer's


def read_config(path: Path) -> Section:
    """The file, with each `_BASE_CONFIG_` merged in."""
    return Section(_read(path, ()), str(path))


def data_spec(root: Section) -> DataSpec:
    """The range ends with the peer's last whole voxel."""
    data, size = root.section("DATA_CONFIG"), np.array(voxel_size(root))
    low, high = np.reshape(data.get("POINT_CLOUD_RANGE", Range), (2, 3))
    columns = data.get("POINT_FEATURE_ENCODING.used_feature_list", list[str])
    if columns[:3] != ["x", "y", "z"]:
        raise data.unsupported("POINT_FEATURE_ENCODING.used_feature_list", "a list that starts with x, y and z")
    named = [SWEEP_AGE if name == "timestamp" else name for name in columns]
    features = tuple(canonical_names(Path(root.source), named)[3:])
    return DataSpec(
        classes=root.get("CLASS_NAMES", tuple[str, ...]),
        point_range=(*low.tolist(), *(low + ((high - low) / size).round().clip(min=1) * size).round(6).tolist()),
        features=features,
        feature_scaling=((0.0, 1.0),) * len(features),
        velocity="vel" in root.get("MODEL.DENSE_HEAD.SEPARATE_HEAD_CFG.HEAD_ORDER", list[str]),
        usual=usual_of(data.get("DATASET", str, "")),
    )


def voxel_size(root: Section) -> list[float]:
    return list(_voxel_step(root).get("VOXEL_SIZE", tuple[PositiveFloat, PositiveFloat, PositiveFloat]))


def require_centerpoint(root: Section) -> None:
    root.require("MODEL.DENSE_HEAD.NAME", "CenterHead")
    if any(root.get(f"MODEL.{part}", Any, None) for part in ("ROI_HEAD", "PFE", "POINT_HEAD", "FUSER")):
        raise root.unsupported("MODEL.NAME", "a one-stage CenterPoint")
    root.require("MODEL.BACKBONE_2D.NAME", "BaseBEVBackbone")


def model_settings(root: Section, spec: DataSpec) -> Config:
    """Our keys under `model`. A setting that our stages lack is a `UserError`."""
    size, head = voxel_size(root), root.section("MODEL.DENSE_HEAD")
    layers = round((spec.point_range[5] - spec.point_range[2]) / size[2])
    backbone = (
        _sparse_backbone(root.section("MODEL.BACKBONE_3D"), layers) if "BACKBONE_3D" in root.values["MODEL"] else None
    )
    if backbone is None and layers != 1:
        raise _voxel_step(root).unsupported("VOXEL_SIZE", "a pillar as high as the range, with no BACKBONE_3D,")
    stages, stride = _bev_stages(root.section("MODEL.BACKBONE_2D"))
    head.require("TARGET_ASSIGNER_CONFIG.FEATURE_MAP_STRIDE", stride * (8 if backbone else 1))
    return {
        "_target_": "pcdet_lite.models.CenterPoint",
        "voxel_size": size if backbone else size[:2],
        "voxel_encoder": _stage("VoxelEncoder", **_encoder(root)),
        "backbone_3d": backbone,
        "bev_stages": stages,
        "bev_stride": stride,
        "head": _stage("CenterHead", **_head(head, spec)),
        "score_threshold": head.get("POST_PROCESSING.SCORE_THRESH", NonNegativeFloat, 0.0),
    }


def _read(path: Path, children: tuple[Path, ...]) -> Any:
    if path.resolve() in children:
        raise UserError(f"{path} is its own {BASE}.")
    try:
        config = yaml.safe_load(read_text(path))
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} is no YAML config of OpenPCDet: {' '.join(str(error).split())[:200]}") from error

    def with_bases(section: Any, depth: int) -> Any:
        if not isinstance(section, dict) or depth > 2:  # deeper sections name no base, and an alias may loop
            return section
        own = {key: with_bases(value, depth + 1) for key, value in section.items() if key != BASE}
        return (
            merged(_read(_find_base(path, str(section[BASE])), (*children, path.resolve())), own)
            if BASE in section
            else own
        )

    return with_bases(config, 0)


def _find_base(config: Path, name: str) -> Path:
    """The peer reads it from its tools/ folder, which lies somewhere above the config."""
    base, folders = Path(name), dict.fromkeys([*config.absolute().parents, *config.resolve().parents])
    tails = [Path(*base.parts[start:]) for start in range(len(base.parts))]
    for path in (folder / part / tail for folder in folders for tail in tails for part in ("", "tools")):
        if path.is_file() and (path.resolve() != config.resolve() or path.name == name):
            return path
    raise UserError(f"{config} builds on {name}, which is not in or above its folder. Put {base.name} beside it.")


def _stage(name: str, **settings: Any) -> Config:
    return {"_target_": f"pcdet_lite.nn.{name}", "_partial_": True, **settings}


def _voxel_step(root: Section) -> Section:
    for step in root.get("DATA_CONFIG.DATA_PROCESSOR", list[dict]):
        if "VOXEL_SIZE" in step:
            return Section(step, root.source, "DATA_PROCESSOR.")
    raise UserError(f"{root.source} has no VOXEL_SIZE among its DATA_PROCESSOR steps.")


def _encoder(root: Section) -> Config:
    vfe, data = root.section("MODEL.VFE"), root.section("DATA_CONFIG")
    if (name := vfe.get("NAME", str)) not in ("MeanVFE", "DynMeanVFE", "PillarVFE", "DynPillarVFE"):
        raise vfe.unsupported("NAME", "MeanVFE, DynMeanVFE, PillarVFE or DynPillarVFE")
    settings: Config = {}
    if not name.startswith("Dyn"):
        settings["max_points"] = _voxel_step(root).get("MAX_POINTS_PER_VOXEL", PositiveInt)
    if "Pillar" in name:
        settings["widths"] = vfe.get("NUM_FILTERS", list[PositiveInt])
        settings["with_distance"] = vfe.get("WITH_DISTANCE", bool, False)
        settings["any_height" if name.startswith("Dyn") else "zero_padding"] = True
    if data.get("DATASET", str, "") == "WaymoDataset":  # its code does this, and no config shows it
        used, source = (data.get(f"POINT_FEATURE_ENCODING.{key}_feature_list", list[str]) for key in ("used", "src"))
        squashed = [name for index, name in enumerate(source) if index in data.get("POINTS_TANH_DIM", list[int], [3])]
        settings["tanh_features"] = [used.index(name) - 3 for name in squashed if name in used[3:]]
    return settings


def _sparse_backbone(backbone: Section, layers: int) -> Config:
    if (name := backbone.get("NAME", str)) not in SPARSE_WIDTHS:
        raise backbone.unsupported("NAME", " or ".join(SPARSE_WIDTHS))
    backbone.require("last_pad", 0, default=0)
    if layers < 24:
        raise UserError(f"{backbone.source} has {layers} voxels along z, and its sparse backbone needs at least 24.")
    stages: list[Config] = []
    for level, width in enumerate(SPARSE_WIDTHS[name]):
        entry = {"width": width, "stride": [2 if level else 1] * 3, "pad_z": level < 3}
        stages += [entry | {"blocks": 2}] if "Res" in name else [entry, *[{"width": width}] * (2 if level else 1)]
    stages.append({"width": 128, "kernel": [1, 1, 3], "stride": [1, 1, 2], "pad_z": False})
    return _stage("SparseBackbone", stages=stages, spconv_depth=None if layers == USUAL_LAYERS else layers + 1)


def _bev_stages(backbone: Section) -> tuple[list[Config], int]:
    kinds = {"NUM_FILTERS": PositiveInt, "LAYER_STRIDES": PositiveInt, "LAYER_NUMS": NonNegativeInt}
    kinds |= {"NUM_UPSAMPLE_FILTERS": PositiveInt}
    columns = [backbone.get(key, list[kind]) for key, kind in kinds.items()]  # type: ignore[valid-type]
    factors = backbone.get("UPSAMPLE_STRIDES", list[PositiveFloat])
    if not factors or any(len(column) != len(factors) for column in columns):
        raise backbone.unsupported("UPSAMPLE_STRIDES", f"one entry for each of those in {', '.join(kinds)}")
    if max(columns[1]) > 2:
        raise backbone.unsupported("LAYER_STRIDES", "1 or 2")
    strides = {round(math.prod(columns[1][: index + 1]) / factor, 3) for index, factor in enumerate(factors)}
    if len(strides) > 1 or not min(strides).is_integer():
        raise backbone.unsupported("UPSAMPLE_STRIDES", "a neck that brings all stages to one whole stride")
    keys = ("width", "stride", "convs", "neck_width")
    return [dict(zip(keys, stage, strict=True)) for stage in zip(*columns, strict=True)], int(strides.pop())


def _head(head: Section, spec: DataSpec) -> Config:
    order = head.get("SEPARATE_HEAD_CFG.HEAD_ORDER", list[str])
    if order not in (list(BRANCHES), list(BRANCHES)[:4]):
        raise head.unsupported("SEPARATE_HEAD_CFG.HEAD_ORDER", f"{list(BRANCHES)}, with or without vel,")
    head.require("NUM_HM_CONV", 2)
    for name in order:
        head.require(f"SEPARATE_HEAD_CFG.HEAD_DICT.{name}.num_conv", 2)
    post = head.section("POST_PROCESSING")
    post.require("NMS_CONFIG.NMS_TYPE", "nms_gpu")
    post.require("USE_IOU_TO_RECTIFY_SCORE", False, default=False)
    before = min(post.get(key, PositiveInt) for key in ("MAX_OBJ_PER_SAMPLE", "NMS_CONFIG.NMS_PRE_MAXSIZE"))
    after, limits = post.get("NMS_CONFIG.NMS_POST_MAXSIZE", PositiveInt), post.get("POST_CENTER_LIMIT_RANGE", Range)
    # The peer passes over the names that CLASS_NAMES lacks.
    groups = [
        [name for name in group if name in spec.classes] for group in head.get("CLASS_NAMES_EACH_HEAD", list[list[str]])
    ]

    weights, width = head.section("LOSS_CONFIG.LOSS_WEIGHTS"), head.get("SHARED_CONV_CHANNEL", PositiveInt)
    codes = iter(weights.get("code_weights", list[NonNegativeFloat]))
    terms = {BRANCHES[name]: float(np.mean([next(codes, 1.0) for _ in range(BRANCH_SIZES[name])])) for name in order}
    return {
        "groups": groups,
        "velocity": spec.velocity,
        "width": width,
        "branch_width": width,
        "box_weight": weights.get("loc_weight", NonNegativeFloat),
        "loss_weights": {"heatmap": weights.get("cls_weight", NonNegativeFloat), **terms},
        "suppression": {
            "method": "rotated",
            "iou": post.get("NMS_CONFIG.NMS_THRESH", NonNegativeFloat),
            "max_boxes": before * len(groups),
        },
        "per_group": [before, after],
        "margins": (np.subtract(limits, spec.point_range) * np.repeat([-1, 1], 3)).round(6).tolist(),
    }
