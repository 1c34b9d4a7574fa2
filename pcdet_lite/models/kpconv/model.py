"""KP-FCNN: a KPConv encoder, a decoder with skip links, and a class for each point."""

from collections.abc import Mapping
from typing import Any

from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from pcdet_lite.models.base import Length
from pcdet_lite.models.kpconv.calibration import calibrate
from pcdet_lite.models.kpconv.network import Decoder, Encoded, Encoder, Stages, parameter_groups
from pcdet_lite.models.segmenter import Segmenter
from pcdet_lite.nn.kpconv.blocks import activation
from pcdet_lite.nn.point_loss import PointLoss, choose_weights
from pcdet_lite.structures import Batch, Choice, DataSpec, DataStats, InputSpec


class KPFCNN(Segmenter):
    """`conf/model/kpconv.yaml` explains each setting."""

    def __init__(
        self,
        data: DataSpec,
        stages: Stages,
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
        self.encoder = Encoder(len(data.features), stages, cell_size, neighbor_limits, height_scale)
        self.decoder = Decoder(stages)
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
