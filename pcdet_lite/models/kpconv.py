"""KPConv: KP-FCNN, which gives each point a class, and its encoder under a detection head."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from pcdet_lite.models.base import Length
from pcdet_lite.models.calibration import calibrate
from pcdet_lite.models.detector import Detector
from pcdet_lite.models.segmenter import Segmenter
from pcdet_lite.nn.backbones.kpconv import Encoded, KPDecoder, KPEncoder, KPStages, parameter_groups
from pcdet_lite.nn.backbones.seeds import SeedSampler
from pcdet_lite.nn.heads.heading import AxisHeading
from pcdet_lite.nn.heads.point_loss import PointLoss, choose_weights
from pcdet_lite.nn.heads.vote.decode import decode
from pcdet_lite.nn.heads.vote.head import CandidateLayer, VoteHead, VoteOutput
from pcdet_lite.nn.heads.vote.loss import Term, VoteLoss
from pcdet_lite.nn.layers.kpconv.blocks import activation
from pcdet_lite.nn.layers.set_abstraction import SAScale
from pcdet_lite.nn.nms import NMS
from pcdet_lite.structures import Batch, Choice, DataSpec, DataStats, Decoded, InputSpec, UserError

SMOOTH_L1_BETA = 0.1


class KPFCNN(Segmenter):
    """`conf/model/kpconv.yaml` explains each setting."""

    def __init__(
        self,
        data: DataSpec,
        stages: KPStages,
        cell_size: Length,
        sphere_radius: Length,
        max_points: PositiveInt,
        neighbor_limits: tuple[PositiveInt, ...],
        height_scale: Length = 1.0,
        cell_factor: Length = 1.0,  # only `choose` reads it
        class_weights: dict[str, NonNegativeFloat] | None = None,
    ) -> None:
        super().__init__(data)
        self._input_spec = InputSpec(cell_size=cell_size, sphere_radius=sphere_radius, max_points=max_points)
        width = stages[0].width
        self.encoder = KPEncoder(len(data.features), stages, cell_size, neighbor_limits, height_scale)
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
        encoded = self.encoder(batch)
        return self.head(self.decoder(encoded)), encoded

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        logits, encoded = self(batch)
        return {"class": self.loss(logits, batch.point_labels)} | encoded.regulariser()

    def segment(self, batch: Batch) -> Tensor:
        return self(batch)[0]

    def parameter_groups(self) -> list[dict[str, Any]]:
        return parameter_groups(self)


class KPConvDetector(Detector):
    """`conf/model/kpconv_det.yaml` explains each setting."""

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
    ) -> None:
        super().__init__(data)
        if seed_level >= len(stages):
            raise UserError(f"model.seed_level is {seed_level}, but model.stages has levels 0 to {len(stages) - 1}.")
        self._input_spec = InputSpec(cell_size=cell_size, max_points=max_points)
        self.seed_level, self.suppression, self.score_threshold = seed_level, suppression, score_threshold
        self.heading, width = AxisHeading(), stages[seed_level].width
        self.encoder = KPEncoder(len(data.features), stages, cell_size, neighbor_limits, height_scale)
        self.decoder = KPDecoder(stages, seed_level)
        self.sampler = SeedSampler(width, foreground_points, seeds)
        self.candidates = CandidateLayer(width, width, shift_width, max_shift, candidate_scales)
        self.head = VoteHead(self.candidates.out_channels, head_widths, len(data.classes), self.heading.channels)
        self.loss = VoteLoss(self.heading, "iou", SMOOTH_L1_BETA, loss_weights or {})

    @classmethod
    def choose(cls, data: DataSpec, stats: DataStats, settings: Mapping[str, Any]) -> dict[str, Choice]:
        return calibrate(data, stats, settings)

    @property
    def input_spec(self) -> InputSpec:
        return self._input_spec

    def forward(self, batch: Batch) -> tuple[VoteOutput, Encoded]:
        encoded = self.encoder(batch)
        seeds, points, foreground = self.sampler(encoded.levels[self.seed_level], self.decoder(encoded), batch.extent)
        candidates, shifts = self.candidates(seeds, points)
        class_logits, box_codes = self.head(candidates.features)
        return VoteOutput([foreground], seeds.xyz, shifts, candidates.xyz, class_logits, box_codes), encoded

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        output, encoded = self(batch)
        return self.loss(output, batch) | encoded.regulariser()

    def detect(self, batch: Batch, score_threshold: float) -> list[Decoded]:
        return decode(self(batch)[0], self.heading, self.suppression, score_threshold)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return parameter_groups(self)
