"""3DSSD: fusion sampling, candidates shifted towards objects' centres, and one box for each candidate."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from pcdet_lite.models.detector import Decoded, Detector
from pcdet_lite.nn.backbones.pointnet2 import PointNet2Backbone, SALayer
from pcdet_lite.nn.heads.heading import AxisHeading, BinnedHeading
from pcdet_lite.nn.heads.vote.decode import decode
from pcdet_lite.nn.heads.vote.head import CandidateLayer, VoteHead, VoteOutput
from pcdet_lite.nn.heads.vote.loss import Term, VoteLoss
from pcdet_lite.nn.layers.set_abstraction import PointSet, SAScale
from pcdet_lite.nn.nms import NMS
from pcdet_lite.structures import Batch, Choice, DataSpec, DataStats, InputSpec

POSITION_FEATURES = 4
LARGEST_SAMPLE = 65_536  # what the paper takes of ten nuScenes sweeps


class SSD3D(Detector):
    """`conf/model/3dssd.yaml` explains each setting."""

    def __init__(
        self,
        data: DataSpec,
        num_points: PositiveInt,
        layers: Sequence[SALayer],
        shift_width: PositiveInt,
        max_shift: tuple[PositiveFloat, PositiveFloat, PositiveFloat],
        candidate_scales: Sequence[SAScale],
        head_widths: Sequence[PositiveInt],
        suppression: NMS,
        candidate_layer: int = -1,
        position_features: bool = False,
        heading: Literal["bins", "axis"] = "bins",
        score_target: Literal["centerness", "iou"] = "centerness",
        smooth_l1_beta: PositiveFloat = 1.0,
        loss_weights: dict[Term, NonNegativeFloat] | None = None,
        score_threshold: NonNegativeFloat = 0.0,
    ) -> None:
        super().__init__(data)
        self.num_points, self.candidate_layer, self.position_features = num_points, candidate_layer, position_features
        self.suppression, self.score_threshold = suppression, score_threshold
        self.heading = BinnedHeading() if heading == "bins" else AxisHeading()
        self.backbone = PointNet2Backbone(
            len(data.features) + POSITION_FEATURES * position_features, num_points, layers
        )
        self.candidates = CandidateLayer(
            layers[-1].width, layers[candidate_layer].width, shift_width, max_shift, candidate_scales
        )
        self.head = VoteHead(self.candidates.out_channels, head_widths, len(data.classes), self.heading.channels)
        self.loss = VoteLoss(self.heading, score_target, smooth_l1_beta, loss_weights or {})

    @classmethod
    def choose(cls, data: DataSpec, stats: DataStats, settings: Mapping[str, Any]) -> dict[str, Choice]:
        first = settings["layers"][0]
        centres = max(first.get(kind, 0) for kind in ("by_foreground", "by_features", "by_distance"))
        count = max(min(2 ** round(math.log2(stats.points_per_frame)), LARGEST_SAMPLE), centres)
        reason = f"a usual frame has {stats.points_per_frame:,.0f} in range; from {centres:,} to {LARGEST_SAMPLE:,}"
        return {"num_points": Choice(count, reason)}

    @property
    def input_spec(self) -> InputSpec:
        return InputSpec(num_points=self.num_points)

    def forward(self, batch: Batch) -> VoteOutput:
        levels, foreground = self.backbone(self._points(batch))
        seeds = levels[-1][: self.backbone.seed_count]
        candidates, shifts = self.candidates(seeds, levels[self.candidate_layer])
        class_logits, box_codes = self.head(candidates.features)
        return VoteOutput(foreground, seeds.xyz, shifts, candidates.xyz, class_logits, box_codes)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return self.loss(self(batch), batch)

    def detect(self, batch: Batch, score_threshold: float) -> list[Decoded]:
        return decode(self(batch), self.heading, self.suppression, score_threshold)

    def _points(self, batch: Batch) -> PointSet:
        xyz, features = batch.points.unflatten(0, (len(batch), self.num_points)).tensor_split([3], dim=-1)
        if self.position_features:
            # An object's hidden side lies away from the sensor, and its points thin out with distance.
            distance = xyz[..., :2].norm(dim=-1, keepdim=True).clamp(min=1.0)
            features = torch.cat([features, xyz[..., :2] / distance, xyz[..., 2:], distance.log()], dim=-1)
        return PointSet(xyz.contiguous(), features)
