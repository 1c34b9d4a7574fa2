"""KPConv-PyTorch's segmenters, rigid and deformable, from a checkpoint and its `parameters.txt`."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch
from pydantic import PositiveInt
from torch import Tensor

from pcdet_lite.checkpoints.importers.converted import Converted
from pcdet_lite.checkpoints.importers.kpconv_parameters import Parameters, find_parameters
from pcdet_lite.checkpoints.importers.sensors import usual_of
from pcdet_lite.checkpoints.importers.weights import PeerWeights
from pcdet_lite.config.instantiate import validate
from pcdet_lite.config.nested import Config
from pcdet_lite.data.datasets import s3dis, semantickitti
from pcdet_lite.nn.layers.kpconv.conv import RADIUS
from pcdet_lite.structures import DataSpec, UserError

S3DIS_CLASSES = (
    "ceiling", "floor", "wall", "beam", "column", "window", "door", "chair", "table", "bookcase", "sofa", "board",
    "clutter",
)  # fmt: skip
# The input columns after the constant 1, by `dataset` and `in_features_dim`. Only the peer's code states them.
COLUMNS = {
    ("SemanticKitti", 2): ("z",),
    ("SemanticKitti", 3): ("z", "intensity"),
    ("S3DIS", 4): s3dis.COLOURS,
    ("S3DIS", 5): (*s3dis.COLOURS, "z"),
}
EVERYWHERE = (-1e4,) * 3 + (1e4,) * 3  # a segmenter's range only bounds where it trains
MAX_POINTS = 100_000  # of a training sphere: the peer's cap for SemanticKITTI


def recognises(weights: PeerWeights) -> bool:
    """Whether the tensors have KPConv-PyTorch's names."""
    return "encoder_blocks.0.KPConv.weights" in weights


def convert(
    weights: PeerWeights,
    config: Path | None = None,
    neighbor_limits: Sequence[int] | None = None,
    classes: Sequence[str] | None = None,
) -> Converted:
    """Convert a KP-FCNN, with its kernel points.

    Args:
        weights: `current_chkp.tar` or another checkpoint of the run.
        config: The run's `parameters.txt`. By default it is looked for where the peer keeps it.
        neighbor_limits: The most neighbours at each level, as the peer calibrated them. Neither file holds them.
        classes: The outputs' names in order, for a network that did not learn the 19 of SemanticKITTI or 13 of S3DIS.
    """
    parameters = Parameters.read(config or find_parameters(weights.path))
    neighbor_limits = validate(list[PositiveInt] | None, neighbor_limits, "neighbor_limits")
    classes = validate(list[str] | None, classes, "classes")
    stages, columns, notes = parameters.stages(), _columns(parameters), []
    if neighbor_limits is None:
        # A ball holds about one point for each cell in it, at most.
        neighbor_limits = [math.ceil(4 / 3 * math.pi * stage.get("deform_radius", RADIUS) ** 3) for stage in stages]
        notes.append(
            "Every point in a kernel's reach counts as a neighbour. The peer kept only the nearest, so some labels "
            "will differ from its own. To match it, give the limits that its calibration printed: neighbor_limits=[...]"
        )
    elif len(neighbor_limits) != len(stages):
        raise UserError(f"neighbor_limits has {len(neighbor_limits)} values, but the network has {len(stages)} levels.")

    features = tuple(name for name in columns if name != "z")
    _copy_encoder(weights, stages, columns, features)
    for index in range(len(stages) - 1):
        _copy_unary(weights, f"decoder.{index}", f"decoder_blocks.{2 * index + 1}", "linear", "norm")
    for ours, theirs in (("head.0", "head_mlp"), ("head.2", "head_softmax")):
        weights.copy(f"{ours}.weight", f"{theirs}.mlp.weight")
        weights.copy(f"{ours}.bias", f"{theirs}.batch_norm.bias")  # without a norm, that block is a plain bias
    weights.leave_out("criterion.weight", "the loss's class weights, which suit the old data")

    settings = {
        "_target_": "pcdet_lite.models.KPFCNN",
        "stages": stages,
        "cell_size": parameters.first_subsampling_dl,
        "sphere_radius": parameters.in_radius,
        "max_points": MAX_POINTS,
        "neighbor_limits": list(neighbor_limits),
    }
    spec = _spec(parameters, features, classes, len(weights.converted["head.2.bias"]))
    details = {"cell size": f"{parameters.first_subsampling_dl:g}", "sphere radius": f"{parameters.in_radius:g}"}
    return Converted("KPConv-PyTorch KP-FCNN", settings, spec, weights, tuple(notes), details)


def _columns(parameters: Parameters) -> tuple[str, ...]:
    key = (parameters.dataset, parameters.in_features_dim)
    if parameters.in_features_dim > 1 and key not in COLUMNS:
        known = ", ".join(f"{dataset} with {count}" for dataset, count in COLUMNS)
        raise UserError(
            f"{parameters.path} has dataset = {key[0]} and in_features_dim = {key[1]}, and does not say what those "
            f"inputs are. They are known for {known}, and any dataset with 1."
        )
    return COLUMNS.get(key, ())


def _spec(parameters: Parameters, features: tuple[str, ...], classes: Sequence[str] | None, outputs: int) -> DataSpec:
    """Predictions are written with the ids of our reader for that dataset. Classes of the user's count from 0."""
    ids, unlabelled_id = {name: index for index, name in enumerate(classes or ())}, s3dis.S3DIS.unlabelled_id
    if classes is None and parameters.dataset == "S3DIS":
        ids = {name: s3dis.LABEL_OF[name] for name in S3DIS_CLASSES}
    elif classes is None and parameters.dataset == "SemanticKitti":
        ids = {name: merged[0] for name, merged in semantickitti.CLASS_IDS.items()}
        unlabelled_id = semantickitti.SemanticKitti.unlabelled_id
    if len(ids) != outputs:
        raise UserError(
            f"The network has {outputs} classes, and {len(ids)} names are known for it. "
            "Name each once, in the order of its outputs and without the ignored ones: classes=[...]."
        )
    return DataSpec(
        classes=tuple(ids),
        point_range=EVERYWHERE,
        features=features,
        feature_scaling=tuple((0.0, 255.0 if name in s3dis.COLOURS else 1.0) for name in features),
        class_ids=tuple(ids.values()),
        unlabelled_id=unlabelled_id,
        usual=usual_of(parameters.dataset),
    )


def _copy_encoder(weights: PeerWeights, stages: list[Config], columns: Sequence[str], features: Sequence[str]) -> None:
    def our_columns(kernel: Tensor) -> Tensor:
        """Our input is 1, z and the features. A z that they lack gets zero weights."""
        if kernel.shape[2] != 1 + len(columns):
            raise weights.mismatch(f"the first layer takes {kernel.shape[2]} inputs, not {1 + len(columns)}")
        by_name = dict(zip(("1", *columns), kernel.unbind(2), strict=True))
        return torch.stack([by_name.get(name, torch.zeros_like(by_name["1"])) for name in ("1", "z", *features)], 2)

    _copy_kpconv(weights, "encoder.stem.conv", "encoder_blocks.0.KPConv")
    weights.converted["encoder.stem.conv.weight"] = our_columns(weights.converted["encoder.stem.conv.weight"])
    weights.copy_norm("encoder.stem.norm", "encoder_blocks.0.batch_norm.batch_norm")

    blocks = []
    for level, stage in enumerate(stages):
        names = [f"stages.{level}.{index}" for index in range(stage["blocks"])] + [f"strided.{level}"]
        blocks += [(f"encoder.{name}", "deform_radius" in stage) for name in names]
    for number, (ours, deformable) in enumerate(blocks[:-1], start=1):  # the last level has no strided block
        theirs = f"encoder_blocks.{number}"
        _copy_kpconv(weights, f"{ours}.conv.conv", f"{theirs}.KPConv", deformable)
        weights.copy_norm(f"{ours}.conv.norm", f"{theirs}.batch_norm_conv.batch_norm")
        for our_part, their_part in (("reduce", "unary1"), ("expand", "unary2"), ("shortcut", "unary_shortcut")):
            if f"{theirs}.{their_part}.mlp.weight" in weights:  # a layer that would keep the width is skipped
                _copy_unary(weights, f"{ours}.{our_part}", f"{theirs}.{their_part}", "0", "1")


def _copy_kpconv(weights: PeerWeights, ours: str, theirs: str, deformable: bool = False) -> None:
    weights.copy(f"{ours}.weight", f"{theirs}.weights", lambda kernel: kernel.permute(2, 0, 1))  # from [K, in, out]
    weights.copy(f"{ours}.kernel_points", f"{theirs}.kernel_points")
    if deformable:
        _copy_kpconv(weights, f"{ours}.offsets.conv", f"{theirs}.offset_conv")
        weights.copy(f"{ours}.offsets.bias", f"{theirs}.offset_bias")


def _copy_unary(weights: PeerWeights, ours: str, theirs: str, linear: str, norm: str) -> None:
    weights.copy(f"{ours}.{linear}.weight", f"{theirs}.mlp.weight")
    weights.copy_norm(f"{ours}.{norm}", f"{theirs}.batch_norm.batch_norm")
