"""The encoder and the decoder of KP-FCNN."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from pcdet_lite.nn.layers.kpconv.blocks import Bottleneck, Chain, KPConvBlock, Upsample
from pcdet_lite.nn.layers.kpconv.conv import RADIUS, Deformation, Offsets
from pcdet_lite.nn.layers.kpconv.pyramid import Level, build_pyramid
from pcdet_lite.structures import Batch, UserError
from pcdet_lite.structures.integers import ceil_div

FIT_WEIGHT = 2.0
OFFSET_LR_FACTOR = 0.1


@dataclass(frozen=True)
class KPStage:
    """One level of a KPConv encoder: its residual blocks, and the strided block that leads to the next level.

    Args:
        width: The channels of the blocks' output.
        blocks: How many blocks there are before the strided one.
        conv_width: The channels of the convolution inside a block. None is a quarter of `width`.
        deform_radius: Makes the kernels deformable, and sets how far they look, in cells. A rigid one looks 2.5.
        zero_padded_pool: The strided block's shortcut takes its maximum over the neighbours' padding too, as zeros.
    """

    width: Annotated[int, Field(ge=2)]
    blocks: PositiveInt
    conv_width: PositiveInt | None = None
    deform_radius: Annotated[float, Field(ge=RADIUS, allow_inf_nan=False)] | None = None
    zero_padded_pool: bool = False

    @property
    def radius(self) -> float:
        return self.deform_radius or RADIUS

    def block(self, in_channels: int, cell: float, strided: bool = False) -> Bottleneck:
        inner = self.conv_width or ceil_div(self.width, 4)
        return Bottleneck(
            in_channels, inner, self.width, cell, self.deform_radius is not None, strided, self.zero_padded_pool
        )


KPStages = Annotated[Sequence[KPStage], Field(min_length=1)]


@dataclass(frozen=True)
class Encoded:
    """The output of `KPEncoder`."""

    levels: list[Level]
    features: list[Tensor]  # [N, width] at each level
    deformations: list[Deformation]

    def regulariser(self) -> dict[str, Tensor]:
        """Return the loss terms of the deformable kernels, if there are any."""
        if not self.deformations:
            return {}
        return {
            "kernel_fit": FIT_WEIGHT * torch.stack([layer.fit() for layer in self.deformations]).sum(),
            "kernel_repulsion": torch.stack([layer.repulsion() for layer in self.deformations]).sum(),
        }


class KPEncoder(nn.Module):
    """KP-FCNN's encoder. A point enters as a constant 1, its z divided by `height_scale`, and its features."""

    def __init__(
        self, features: int, stages: Sequence[KPStage], cell: float, neighbor_limits: Sequence[int], height_scale: float
    ) -> None:
        super().__init__()
        if len(neighbor_limits) != len(stages):
            raise UserError(
                f"model.neighbor_limits has {len(neighbor_limits)} values for {len(stages)} stages. "
                "Give one for each, or set it to auto."
            )
        self.cell, self.limits, self.height_scale = cell, neighbor_limits, height_scale
        self.radii = [stage.radius for stage in stages]
        width = stages[0].width // 2
        self.stem = KPConvBlock(2 + features, width, cell)
        self.strided, self.stages = nn.ModuleList(), nn.ModuleList()
        for index, stage in enumerate(stages):
            if index:
                self.strided.append(stages[index - 1].block(width, cell, strided=True))
                cell *= 2
            widths = [width] + [stage.width] * (stage.blocks - 1)
            self.stages.append(Chain(stage.block(in_channels, cell) for in_channels in widths))
            width = stage.width

    def detach_offsets(self) -> None:
        """Keep the losses on the kernels' shapes from the features, which then learn for the task alone."""
        for module in self.modules():
            if isinstance(module, Offsets):
                module.detached = True

    def forward(self, batch: Batch) -> Encoded:
        levels = build_pyramid(batch.xyz, batch.offsets, batch.extent, self.cell, self.radii, self.limits)
        height = batch.xyz[:, 2:] / self.height_scale
        features = torch.cat([torch.ones_like(height), height, batch.features], dim=1)
        encoded = Encoded(levels, [], [])
        for index, (level, blocks) in enumerate(zip(levels, self.stages, strict=True)):
            neighbors = level.neighbors_of(level)
            if index == 0:
                features = self.stem(features, neighbors, encoded.deformations)
            else:
                features = self.strided[index - 1](
                    features, levels[index - 1].neighbors_of(level), encoded.deformations
                )
            features = blocks(features, neighbors, encoded.deformations)
            encoded.features.append(features)
        return encoded


class KPDecoder(nn.ModuleList):
    """KP-FCNN's decoder. It upsamples from the coarsest level back to `level`, with skip connections."""

    def __init__(self, stages: Sequence[KPStage], level: int = 0) -> None:
        self.steps = range(len(stages) - 2, level - 1, -1)
        super().__init__(Upsample(stages[index + 1].width, stages[index].width) for index in self.steps)

    def forward(self, encoded: Encoded) -> Tensor:
        features, levels = encoded.features[-1], encoded.levels
        for index, upsample in zip(self.steps, self, strict=True):
            features = upsample(features, encoded.features[index], levels[index + 1].nearest(levels[index]))
        return features


def parameter_groups(model: nn.Module) -> list[dict[str, Any]]:
    """Return the optimizer's groups. The layers that move kernel points get a lower learning rate."""
    slow = [parameter for module in model.modules() if isinstance(module, Offsets) for parameter in module.parameters()]
    rest = [parameter for parameter in model.parameters() if not any(parameter is other for other in slow)]
    return [{"params": rest}] + ([{"params": slow, "lr_factor": OFFSET_LR_FACTOR}] if slow else [])
