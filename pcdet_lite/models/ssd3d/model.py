"""3DSSD: fusion sampling, candidates shifted towards objects' centres, and one box for each candidate."""

from collections.abc import Sequence
from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from pcdet_lite.models.detector import Decoded, Detector
from pcdet_lite.models.ssd3d.backbone import Backbone, Layer
from pcdet_lite.models.ssd3d.decode import decode
from pcdet_lite.models.ssd3d.head import CandidateLayer, Head, Output
from pcdet_lite.models.ssd3d.loss import Loss, Term
from pcdet_lite.nn.heading import AxisHeading, BinnedHeading
from pcdet_lite.nn.set_abstraction import PointSet, Scale
from pcdet_lite.nn.suppression import Suppression
from pcdet_lite.structures import Batch, DataSpec, InputSpec


class SSD3D(Detector):
    """`conf/model/3dssd.yaml` explains each setting."""

    def __init__(
        self,
        data: DataSpec,
        num_points: PositiveInt,
        layers: Sequence[Layer],
        shift_width: PositiveInt,
        max_shift: tuple[PositiveFloat, PositiveFloat, PositiveFloat],
        candidate_scales: Sequence[Scale],
        head_widths: Sequence[PositiveInt],
        suppression: Suppression,
        height_feature: bool = False,
        heading: Literal["bins", "axis"] = "bins",
        score_target: Literal["centerness", "iou"] = "centerness",
        smooth_l1_beta: PositiveFloat = 1.0,
        loss_weights: dict[Term, NonNegativeFloat] | None = None,
        score_threshold: NonNegativeFloat = 0.0,
    ) -> None:
        super().__init__(data)
        self.num_points, self.height_feature = num_points, height_feature
        self.suppression, self.score_threshold = suppression, score_threshold
        self.heading = BinnedHeading() if heading == "bins" else AxisHeading()
        self.backbone = Backbone(len(data.features) + height_feature, num_points, layers)
        self.candidates = CandidateLayer(self.backbone.out_channels, shift_width, max_shift, candidate_scales)
        self.head = Head(self.candidates.out_channels, head_widths, len(data.classes), self.heading.channels)
        self.loss = Loss(self.heading, score_target, smooth_l1_beta, loss_weights or {})

    @property
    def input_spec(self) -> InputSpec:
        return InputSpec(num_points=self.num_points)

    def forward(self, batch: Batch) -> Output:
        clouds = batch.points.unflatten(0, (len(batch), self.num_points))
        # Height is the column just before the features.
        points = PointSet(clouds[..., :3], clouds[..., 3 - self.height_feature :])
        points, foreground = self.backbone(points)
        seeds = points[: self.backbone.seed_count]
        candidates, shifts = self.candidates(seeds, points)
        class_logits, box_codes = self.head(candidates.features)
        return Output(foreground, seeds.xyz, shifts, candidates.xyz, class_logits, box_codes)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return self.loss(self(batch), batch)

    def detect(self, batch: Batch, score_threshold: float) -> list[Decoded]:
        return decode(self(batch), self.heading, self.suppression, score_threshold)
