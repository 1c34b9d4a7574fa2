"""KPConv: KP-FCNN, which gives each point a class, and its encoder under a detection head."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from pcdet_lite.models.base import Length
from pcdet_lite.models.calibration import calibrate
from pcdet_lite.models.detector import Detector
from pcdet_lite.models.segmenter import Segmenter
from pcdet_lite.models.stages import build_stage, check_head_input
from pcdet_lite.nn import NMS, Candidates, HeadStage, SAScale, VoteHead
from pcdet_lite.nn.backbones.kpconv import Encoded, KPDecoder, KPEncoder, KPStages, parameter_groups
from pcdet_lite.nn.backbones.seeds import SeedSampler
from pcdet_lite.nn.heads.point_loss import PointLoss, choose_weights
from pcdet_lite.nn.heads.vote.candidates import CandidateLayer
from pcdet_lite.nn.heads.vote.loss import Term
from pcdet_lite.nn.layers.kpconv.blocks import activation
from pcdet_lite.nn.layers.mlp import copy_outputs
from pcdet_lite.structures import Batch, Choice, DataSpec, DataStats, Decoded, InputSpec, UserError

SMOOTH_L1_BETA = 0.1


class KPFCNN(Segmenter):
    """KP-FCNN (Thomas et al., 2019): a U-Net of kernel point convolutions that gives each point a class.

    Its stages are an encoder, a decoder with skip connections, and a head of two linear layers. It learns on spheres
    cut from the scenes. Lengths are in data units divided by `data.length_scale`.

    Args:
        data: Classes and point features, from `SegmentationDataModule.spec`.
        stages: One for each level of the encoder. Each level's cells are twice as wide as those of the one before.
        cell_size: The first level's cell. A cloud is thinned to one point in each.
        sphere_radius: Of the spheres that the network sees at once.
        max_points: The most cells in a training sphere. A fuller one is thinned at random.
        neighbor_limits: The most neighbours of a point, for each level.
        height_scale: The network sees each point's z divided by this.
        cell_factor: For `cell_size: auto` in a config: coarsens the cell, and the sphere with it.
        class_weights: The loss's weight for each class by name, 1 by default.
        detach_offsets: The layers that deform a kernel pass no gradient back to the features that they read.
    """

    def __init__(
        self,
        data: DataSpec,
        stages: KPStages,
        cell_size: Length,
        sphere_radius: Length,
        max_points: PositiveInt,
        neighbor_limits: tuple[PositiveInt, ...],
        height_scale: Length = 1.0,
        cell_factor: Length = 1.0,
        class_weights: dict[str, NonNegativeFloat] | None = None,
        detach_offsets: bool | None = None,
    ) -> None:
        super().__init__(data)
        self._input_spec = InputSpec(cell_size=cell_size, sphere_radius=sphere_radius, max_points=max_points)
        width = stages[0].width
        self.encoder = KPEncoder(len(data.features), stages, cell_size, neighbor_limits, height_scale)
        if detach_offsets:
            self.encoder.detach_offsets()
        self.decoder = KPDecoder(stages)
        self.head = nn.Sequential(nn.Linear(width, width), activation(), nn.Linear(width, len(data.classes)))
        self.loss = PointLoss(data.classes, class_weights or {})

    @classmethod
    def choose(cls, data: DataSpec, stats: DataStats, settings: Mapping[str, Any]) -> dict[str, Choice]:
        return calibrate(data, stats, settings) | {"class_weights": choose_weights(stats.class_counts)}

    @property
    def input_spec(self) -> InputSpec:
        return self._input_spec

    def forward(self, batch: Batch) -> tuple[Tensor, Encoded]:
        """Return the logits `[N, classes]`, and the encoder's output, which the deformable kernels' loss needs."""
        encoded = self.encoder(batch)
        return self.head(self.decoder(encoded)), encoded

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        logits, encoded = self(batch)
        return {"class": self.loss(logits, batch.point_labels)} | encoded.regulariser()

    def segment(self, batch: Batch) -> Tensor:
        return self(batch)[0]

    def inherit_classes(self, source: Any, labels: Mapping[int, int]) -> list[int]:
        return copy_outputs(self.head[-1], source.head[-1], labels)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return parameter_groups(self)


class KPConvDetector(Detector):
    """A detector with KPConv (Thomas et al., 2019) under the head of 3DSSD (Yang et al., 2020).

    Its stages are KP-FCNN's encoder, its decoder as far as `seed_level`, a sampler of seeds, the candidate layer, and
    `VoteHead`. No paper has this pairing. Lengths are in data units divided by `data.length_scale`.

    Args:
        data: Classes, range and point features, from `DetectionDataModule.spec`.
        stages: One for each level of the encoder. Each level's cells are twice as wide as those of the one before.
        cell_size: The first level's cell. A cloud is thinned to one point in each.
        max_points: The most cells in a cloud. A fuller one is thinned at random.
        neighbor_limits: The most neighbours of a point, for each level.
        seed_level: The level that the decoder returns to, counted from 0.
        foreground_points: How many of that level's points to keep: those that look most like parts of objects.
        seeds: How many seeds to spread among them. Each gives one box.
        shift_width: Of the hidden layer that predicts a seed's shift.
        max_shift: The longest shift along x, y and z.
        candidate_scales: The balls that a candidate pools its features from.
        head_widths: Of the head's shared layers.
        suppression: How the boxes of one class suppress each other.
        height_scale: The network sees each point's z divided by this.
        loss_weights: As in `VoteHead`.
        score_threshold: The lowest score that `predict` keeps by default, from 0 to 1.
        head: Another `HeadStage`, as a class or a partial, which takes `Candidates`. `head_widths`, `suppression` and
            `loss_weights` go unused.
        iou_loss: As in `VoteHead`.
        refiner_width: Of a second stage, which corrects each box from the points around it. None is no such stage.
    """

    def __init__(
        self,
        data: DataSpec,
        stages: KPStages,
        cell_size: Length,
        max_points: PositiveInt,
        neighbor_limits: tuple[PositiveInt, ...],
        seed_level: NonNegativeInt,
        foreground_points: PositiveInt,
        seeds: PositiveInt,
        shift_width: PositiveInt,
        max_shift: tuple[PositiveFloat, PositiveFloat, PositiveFloat],
        candidate_scales: Sequence[SAScale],
        head_widths: Sequence[PositiveInt],
        suppression: NMS,
        height_scale: Length = 1.0,
        loss_weights: dict[Term, NonNegativeFloat] | None = None,
        score_threshold: NonNegativeFloat = 0.05,
        head: Callable[[int, DataSpec], HeadStage] | None = None,
        iou_loss: PositiveFloat | None = None,
        refiner_width: PositiveInt | None = None,
    ) -> None:
        super().__init__(data)
        if seed_level >= len(stages):
            raise UserError(f"model.seed_level is {seed_level}, but model.stages has levels 0 to {len(stages) - 1}.")
        self._input_spec = InputSpec(cell_size=cell_size, max_points=max_points)
        self.seed_level, self.score_threshold, width = seed_level, score_threshold, stages[seed_level].width
        self.encoder = KPEncoder(len(data.features), stages, cell_size, neighbor_limits, height_scale)
        self.decoder = KPDecoder(stages, seed_level)
        self.sampler = SeedSampler(width, foreground_points, seeds)
        self.candidates = CandidateLayer(width, width, shift_width, max_shift, candidate_scales)
        head = head or partial(
            VoteHead,
            widths=head_widths,
            suppression=suppression,
            heading="axis",
            score_target="iou",
            smooth_l1_beta=SMOOTH_L1_BETA,
            loss_weights=loss_weights,
            iou_loss=iou_loss,
        )
        self.head = build_stage(self, "head", HeadStage, head, self.candidates.out_channels, data)
        check_head_input(self.head, Candidates)
        self.add_refiner(refiner_width)

    @classmethod
    def choose(cls, data: DataSpec, stats: DataStats, settings: Mapping[str, Any]) -> dict[str, Choice]:
        return super().choose(data, stats, settings) | calibrate(data, stats, settings)

    @property
    def input_spec(self) -> InputSpec:
        return self._input_spec

    def forward(self, batch: Batch) -> tuple[Any, Encoded]:
        """Return the head's raw output, and the encoder's, which the deformable kernels' loss needs."""
        encoded = self.encoder(batch)
        seeds = self.sampler(encoded.levels[self.seed_level], self.decoder(encoded), batch.extent)
        return self.head(self.candidates(seeds)), encoded

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        output, encoded = self(batch)
        return self.head_losses(self.head, output, batch) | encoded.regulariser()

    def detect(self, batch: Batch, score_threshold: float) -> list[Decoded]:
        return self.head_boxes(self.head, self(batch)[0], batch, score_threshold)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return parameter_groups(self)
