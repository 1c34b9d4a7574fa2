"""From the config of mmdetection3d's 3DSSD to our settings."""

from collections.abc import Iterator
from typing import Any

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from pcdet_lite.checkpoints.importers.section import Section
from pcdet_lite.checkpoints.importers.sensors import usual_of
from pcdet_lite.config.instantiate import validate
from pcdet_lite.config.nested import Config, get_key
from pcdet_lite.data.settings import Range
from pcdet_lite.nn.heads.heading import BinnedHeading
from pcdet_lite.structures import DataSpec, UserError

GROUPING = {"pool_mod": "max", "use_xyz": True, "normalize_xyz": False}  # the peer's defaults, and all that we have
SAMPLERS = ("PointSample", "IndoorPointSample")  # its name since 1.0, and before


def model_settings(root: Section) -> Config:
    """Our keys under `model`. A setting that our 3DSSD lacks is a `UserError`."""
    root.require("model.type", "SSD3DNet")
    head, test = root.section("model.bbox_head"), root.section("model.test_cfg")
    vote, pool, last = (head.section(key) for key in ("vote_module_cfg", "vote_aggregation_cfg", "pred_layer_cfg"))
    layers, head_widths = _layers(root.section("model.backbone")), last.get("shared_conv_channels", list[PositiveInt])
    head.require("type", "SSD3DHead")
    head.require("bbox_coder.num_dir_bins", BinnedHeading.BINS)
    head.require("bbox_coder.with_rot", True, default=True)
    test.require("sample_mod" if test.get("sample_mod", str, None) else "sample_mode", "spec")  # renamed in 1.1
    test.require("nms_cfg.type", "nms", default="nms")
    every_point = layers[-1]["by_distance"]
    vote.require("num_points", layers[-1]["by_features"] or every_point)
    vote.require("with_res_feat", False, default=True)
    for module in (vote, last):
        module.require("act_cfg.type", "ReLU", default="ReLU")
    for key, value in (GROUPING | {"dilated_group": False}).items():
        pool.require(key, value, default=value)
    for key in ("cls_conv_channels", "reg_conv_channels"):
        last.require(key, head_widths[-1:])
    if len(shift_widths := vote.get("conv_channels", list[PositiveInt])) != 1:
        raise vote.unsupported("conv_channels", "one layer")

    widths = [channels[1:] for channels in pool.get("mlp_channels", list[list[PositiveInt]])]  # less the input's
    iou = test.get("nms_cfg.iou_threshold", float, None) or test.get("nms_cfg.iou_thr", float)
    return {
        "_target_": "pcdet_lite.models.SSD3D",
        "num_points": _step(root, SAMPLERS).get("num_points", PositiveInt),
        "layers": layers,
        "shift_width": shift_widths[0],
        "max_shift": vote.get("vote_xyz_range", list[PositiveFloat]),
        "candidate_scales": _scales(pool, pool.get("radii", list[float]), pool.get("sample_nums", list[int]), widths),
        "head_widths": head_widths,
        "suppression": {"method": "hulls", "iou": iou, "max_boxes": test.get("max_output_num", PositiveInt)},
        "score_threshold": test.get("score_thr", NonNegativeFloat),
    }


def data_spec(root: Section, saved_classes: Any) -> DataSpec:
    """The classes, range and features. `saved_classes` are those that the checkpoint lists, if it does."""
    classes = validate(tuple[str, ...], saved_classes or root.get("class_names", Any), f"{root.source}: class_names")
    root.require("model.bbox_head.num_classes", len(classes))
    load, channels = _step(root, ("LoadPointsFromFile",)), root.get("model.backbone.in_channels", PositiveInt)
    load.require("coord_type", "LIDAR", default="LIDAR")
    for key in ("shift_height", "use_color", "norm_intensity"):
        load.require(key, False, default=False)
    if channels not in (3, 4):
        raise root.unsupported("model.backbone.in_channels", "3 (xyz) or 4 (xyz and intensity)")
    if load.get("use_dim", Any, 3) not in (channels, list(range(channels))):
        raise load.unsupported("use_dim", str(channels))
    features = ("intensity",)[: channels - 3]
    return DataSpec(
        classes=classes,
        point_range=_step(root, ("PointsRangeFilter",)).get("point_cloud_range", Range),
        features=features,
        feature_scaling=((0.0, 1.0),) * len(features),
        usual=usual_of(root.get("dataset_type", str, "")),
    )


def _layers(backbone: Section) -> list[Config]:
    backbone.require("type", "PointNet2SAMSG")
    for key, value in GROUPING.items():
        backbone.require(f"sa_cfg.{key}", value, default=value)
    kinds = {
        "num_points": PositiveInt | list[PositiveInt],
        "fps_mods": str | list[str],
        "fps_sample_range_lists": int | list[int],
        "radii": list[PositiveFloat],
        "num_samples": list[PositiveInt],
        "sa_channels": list[list[PositiveInt]],
        "aggregation_channels": PositiveInt,
    }
    columns = [backbone.get(key, list[kind]) for key, kind in kinds.items()]  # type: ignore[valid-type]
    depth = len(columns[0])
    if not depth or any(len(column) != depth for column in columns):
        raise UserError(f"{backbone.source} needs one entry for each layer in {', '.join(kinds)}.")
    if not all(backbone.get("dilated_group", list[bool], [True])):
        raise backbone.unsupported("dilated_group", "True in every layer")
    if max(backbone.get("out_indices", list[int], [2]), default=None) != depth - 1:
        raise backbone.unsupported("out_indices", "the last layer")

    layers: list[Config] = []
    for counts, modes, ranges, radii, neighbors, widths, width in zip(*columns, strict=True):
        seeds = layers[-1]["by_features"] if layers else 0
        modes, counts, ranges = (entry if isinstance(entry, list) else [entry] for entry in (modes, counts, ranges))
        sampling = _sampling(modes, counts, ranges, seeds)
        if sampling is None:
            raise backbone.unsupported("fps_mods", "D-FPS, F-FPS or FS over all points, or F-FPS and D-FPS after FS,")
        layers.append({"scales": _scales(backbone, radii, neighbors, widths), "width": width} | sampling)
    return layers


def _sampling(modes: list[str], counts: list[int], ranges: list[int], seeds: int) -> Config | None:
    """The sampling keys of one of our layers. `seeds` is how many points the layer before took by features."""
    match modes, counts, ranges:
        case ["D-FPS" | "F-FPS" | "FS" as mode], [count], [-1]:
            return {"by_features": count * (mode != "D-FPS"), "by_distance": count * (mode != "F-FPS")}
        case ["F-FPS", "D-FPS"], [by_features, by_distance], [split, -1] if split == seeds:
            return {"by_features": by_features, "by_distance": by_distance, "separate": True}
    return None


def _scales(module: Section, radii: list[float], neighbors: list[int], widths: list[list[int]]) -> list[Config]:
    if not len(radii) == len(neighbors) == len(widths) > 0:
        raise module.unsupported("radii", "one radius for each group size and each list of channels")
    keys = ("radius", "neighbors", "widths")
    return [dict(zip(keys, scale, strict=True)) for scale in zip(radii, neighbors, widths, strict=True)]


def _step(root: Section, types: tuple[str, ...]) -> Section:
    """A step of the pipeline that the peer tests with. The loader's own copy outweighs `test_pipeline`."""
    for key in ("test_dataloader", "data.test", "test_pipeline"):
        for step in _dicts(get_key(root.values, key)):
            if step.get("type") in types:
                return Section(step, root.source, f"{step['type']}.")
    raise UserError(f"{root.source} has no {types[0]} in its test pipeline, which a 3DSSD's config has.")


def _dicts(value: Any) -> Iterator[Config]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _dicts(item)
