"""3DSSD's anchor-free head. Its targets and losses are in loss.py."""

from collections.abc import Mapping, Sequence
from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from pcdet_lite.nn.heads.heading import AxisHeading, BinnedHeading
from pcdet_lite.nn.heads.vote.candidates import Candidates, VoteOutput
from pcdet_lite.nn.heads.vote.loss import Term, VoteLoss, decode_boxes
from pcdet_lite.nn.layers.mlp import copy_outputs, mlp
from pcdet_lite.nn.nms import NMS
from pcdet_lite.structures import Batch, DataSpec, Decoded


class VoteHead(nn.Module):
    """3DSSD's head (Yang et al., 2020): predicts class scores and one box for each candidate.

    Args:
        in_channels: The width of the candidates' features.
        data: The classes.
        widths: Of the shared layers. The class branch and the box branch each add one layer of the last width.
        suppression: How the boxes of one class suppress each other.
        heading: `bins` is the paper's 12 bins with a residual. `axis` predicts the long axis, and front or back apart.
        score_target: What a candidate inside a box should score: its `centerness`, or its own box's BEV `iou`.
        smooth_l1_beta: The error at which the regression losses turn from quadratic to linear, in metres.
        loss_weights: By term, 1 by default: score, centre, size, direction, angle, corner, shift, foreground.
        iou_loss: The weight of a loss on the box's 3D IoU, which `score_target: iou` then takes too, or None.
    """

    def __init__(
        self,
        in_channels: int,
        data: DataSpec,
        widths: Sequence[PositiveInt],
        suppression: NMS,
        heading: Literal["bins", "axis"] = "bins",
        score_target: Literal["centerness", "iou"] = "centerness",
        smooth_l1_beta: PositiveFloat = 1.0,
        loss_weights: dict[Term, NonNegativeFloat] | None = None,
        iou_loss: PositiveFloat | None = None,
    ) -> None:
        super().__init__()
        self.suppression, width = suppression, widths[-1]
        self.heading = BinnedHeading() if heading == "bins" else AxisHeading()
        self.loss = VoteLoss(self.heading, score_target, smooth_l1_beta, loss_weights or {}, iou_loss)
        self.shared = mlp([in_channels, *widths], eps=1e-3)
        self.classes = nn.Sequential(*mlp([width, width], eps=1e-3), nn.Linear(width, len(data.classes)))
        self.boxes = nn.Sequential(*mlp([width, width], eps=1e-3), nn.Linear(width, 6 + self.heading.channels))

    def forward(self, candidates: Candidates) -> VoteOutput:
        """Return the class logits and the box codes of each candidate."""
        shared, shape = self.shared(candidates.features.flatten(0, 1)), candidates.features.shape[:2]
        logits, codes = (branch(shared).float().unflatten(0, shape) for branch in (self.classes, self.boxes))
        return VoteOutput(candidates, logits, codes)

    def losses(self, output: VoteOutput, batch: Batch) -> dict[str, Tensor]:
        """Return the weighted loss terms by name."""
        return self.loss(output, batch)

    def decode(self, output: VoteOutput, batch: Batch, score_threshold: float) -> list[Decoded]:
        """Return each cloud's boxes after suppression. A candidate gives one box, of its best class."""
        boxes = decode_boxes(output.candidates.xyz.flatten(0, 1), output.box_codes.flatten(0, 1), self.heading)
        scores, labels = output.class_logits.sigmoid().max(dim=-1)
        clouds = map(Decoded, boxes.unflatten(0, scores.shape), scores, labels)
        return [self.suppression(detections, detections.labels, score_threshold) for detections in clouds]

    def inherit(self, source: "VoteHead", labels: Mapping[int, int]) -> list[int]:
        """Take another head's outputs for the classes that it knows, given as its label for each of ours."""
        return copy_outputs(self.classes[-1], source.classes[-1], labels)
