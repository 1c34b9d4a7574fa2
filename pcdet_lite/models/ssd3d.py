"""3DSSD: fusion sampling, candidates shifted towards objects' centres, and one box for each candidate."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from pcdet_lite import nn
from pcdet_lite.models.detector import Detector
from pcdet_lite.models.stages import build_stage, check_head_input
from pcdet_lite.nn.heads.vote.candidates import CandidateLayer
from pcdet_lite.nn.heads.vote.loss import Term
from pcdet_lite.structures import Batch, Choice, DataSpec, DataStats, Decoded, InputSpec

POSITION_FEATURES = 4
USUAL_REACH = 3.0  # the logarithm of 20 m, which stands in for an unknown distance
LARGEST_SAMPLE = 65_536  # what the paper takes of ten nuScenes sweeps


class SSD3D(Detector):
    """3DSSD (Yang et al., 2020): a single-stage detector on points, with no voxels and no anchors.

    Its stages are `PointNet2Backbone`, which samples seeds; the candidate layer, which shifts each towards its object's
    centre; and `VoteHead`, whose losses are in nn/heads/vote/loss.py. Lengths are in data units divided by
    `data.length_scale`.

    Args:
        data: Classes, range and point features, from `DetectionDataModule.spec`.
        num_points: Each cloud is sampled, or repeated, to this many points.
        layers: The backbone's set abstraction layers.
        shift_width: Of the hidden layer that predicts a seed's shift.
        max_shift: The longest shift along x, y and z.
        candidate_scales: The balls that a candidate pools its features from.
        head_widths: Of the head's shared layers.
        suppression: How the boxes of one class suppress each other.
        candidate_layer: The index of the layer whose points the candidates group.
        position_features: Add each point's height, and its bearing and distance from the sensor, to its features.
        heading: As in `VoteHead`.
        score_target: As in `VoteHead`.
        smooth_l1_beta: As in `VoteHead`.
        loss_weights: As in `VoteHead`.
        score_threshold: The lowest score that `predict` keeps by default, from 0 to 1.
        backbone: Another `PointBackboneStage`, as a class or a partial. `layers` and `candidate_layer` go unused.
        head: Another `HeadStage`, which takes `Candidates`. The settings of `VoteHead` above go unused.
        iou_loss: As in `VoteHead`.
        sensor_dropout: The share of training clouds that get no bearing and distance among their `position_features`.
            Tiles, which have no sensor at their origin, then get none either.
        refiner_width: Of a second stage, which corrects each box from the points around it. None is no such stage.
    """

    def __init__(
        self,
        data: DataSpec,
        num_points: PositiveInt,
        layers: Sequence[nn.SALayer],
        shift_width: PositiveInt,
        max_shift: tuple[PositiveFloat, PositiveFloat, PositiveFloat],
        candidate_scales: Sequence[nn.SAScale],
        head_widths: Sequence[PositiveInt],
        suppression: nn.NMS,
        candidate_layer: int = -1,
        position_features: bool = False,
        heading: Literal["bins", "axis"] = "bins",
        score_target: Literal["centerness", "iou"] = "centerness",
        smooth_l1_beta: PositiveFloat = 1.0,
        loss_weights: dict[Term, NonNegativeFloat] | None = None,
        score_threshold: NonNegativeFloat = 0.0,
        backbone: Callable[[int, int], nn.PointBackboneStage] | None = None,
        head: Callable[[int, DataSpec], nn.HeadStage] | None = None,
        iou_loss: PositiveFloat | None = None,
        sensor_dropout: Annotated[float, Field(gt=0, le=1)] | None = None,
        refiner_width: PositiveInt | None = None,
    ) -> None:
        super().__init__(data)
        self.num_points, self.position_features, self.score_threshold = num_points, position_features, score_threshold
        self.sensor_dropout = sensor_dropout
        backbone = backbone or partial(nn.PointNet2Backbone, layers=layers, candidate_layer=candidate_layer)
        head = head or partial(
            nn.VoteHead,
            widths=head_widths,
            suppression=suppression,
            heading=heading,
            score_target=score_target,
            smooth_l1_beta=smooth_l1_beta,
            loss_weights=loss_weights,
            iou_loss=iou_loss,
        )
        channels = len(data.features) + POSITION_FEATURES * position_features
        self.backbone = build_stage(self, "backbone", nn.PointBackboneStage, backbone, channels, num_points)
        self.candidates = CandidateLayer(
            self.backbone.seed_channels, self.backbone.point_channels, shift_width, max_shift, candidate_scales
        )
        self.head = build_stage(self, "head", nn.HeadStage, head, self.candidates.out_channels, data)
        check_head_input(self.head, nn.Candidates)
        self.add_refiner(refiner_width)

    @classmethod
    def choose(cls, data: DataSpec, stats: DataStats, settings: Mapping[str, Any]) -> dict[str, Choice]:
        first = settings["layers"][0]
        centres = max(first.get(kind, 0) for kind in ("by_foreground", "by_features", "by_distance"))
        count = max(min(2 ** round(math.log2(stats.points_per_frame)), LARGEST_SAMPLE), centres)
        reason = f"a usual frame has {stats.points_per_frame:,.0f} in range; from {centres:,} to {LARGEST_SAMPLE:,}"
        return super().choose(data, stats, settings) | {"num_points": Choice(count, reason)}

    @property
    def input_spec(self) -> InputSpec:
        return InputSpec(num_points=self.num_points)

    def forward(self, batch: Batch) -> Any:
        """Run the three stages, and return the head's raw output."""
        seeds = self.backbone(self._points(batch))
        return self.head(self.candidates(seeds))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return self.head_losses(self.head, self(batch), batch)

    def detect(self, batch: Batch, score_threshold: float) -> list[Decoded]:
        return self.head_boxes(self.head, self(batch), batch, score_threshold)

    def _points(self, batch: Batch) -> nn.PointSet:
        xyz, features = batch.points.unflatten(0, (len(batch), self.num_points)).tensor_split([3], dim=-1)
        if self.position_features:
            # An object's hidden side lies away from the sensor, and its points thin out with distance.
            distance = xyz[..., :2].norm(dim=-1, keepdim=True).clamp(min=1.0)
            bearing, reach = xyz[..., :2] / distance, distance.log()
            if self.sensor_dropout:
                known = torch.rand_like(xyz[:, :1, :1]) >= self.sensor_dropout if self.training else not self.in_tiles
                bearing, reach = bearing * known, reach * known + USUAL_REACH * (1 - 1.0 * known)
            features = torch.cat([features, bearing, xyz[..., 2:], reach], dim=-1)
        return nn.PointSet(xyz.contiguous(), features)
