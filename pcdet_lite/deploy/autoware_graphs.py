"""The two graphs of Autoware's `lidar_centerpoint`. The node makes and scatters the pillars, and decodes boxes."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pcdet_lite.models import Detector, VoxelDetector
from pcdet_lite.nn import CenterHead, VoxelEncoder
from pcdet_lite.nn.heads.heading import VectorHeading
from pcdet_lite.processing.features import SWEEP_AGE, neutral_values
from pcdet_lite.structures import UserError

PILLAR_POINTS = CHANNELS = 32  # constants of the node's code
HEAD_OUTPUTS = ("heatmap", "reg", "height", "dim", "rot", "vel")


@dataclass(frozen=True)
class Pillars:
    """A pillar CenterPoint, and how the node's points relate to those that it was trained on."""

    model: VoxelDetector
    encoder: VoxelEncoder
    head: CenterHead
    z_offset: float
    max_intensity: float

    @classmethod
    def of(cls, model: Detector, z_offset: float, max_intensity: float) -> "Pillars":
        """Raises a UserError that lists all in which the model differs from what the node loads."""
        if differences := _differences(model):
            raise UserError(
                "Autoware's lidar_centerpoint cannot load this model:\n"
                + "".join(f"  {difference}\n" for difference in differences)
                + "Train one with experiment=centerpoint_autoware, or export this one without format=autoware."
            )
        return cls(model, model.voxel_encoder, model.head, z_offset, max_intensity)  # type: ignore[arg-type]

    @property
    def columns(self) -> tuple[str, ...]:
        """Of the node's points. Six offsets follow them in the encoder's input."""
        return ("x", "y", "z", *(["intensity"] if "intensity" in self.model.data.features else []), SWEEP_AGE)

    @property
    def ground(self) -> float:
        """The node's z of the model's z = 0."""
        return self.model.data.ground_height + self.z_offset


class PillarEncoder(nn.Module):
    """[V, 32, F] the node's rows, with zeros in the empty slots -> [V, 1, 32]."""

    def __init__(self, pillars: Pillars) -> None:
        super().__init__()
        self.pillars, self.encoder = pillars, pillars.encoder

    def forward(self, slots: Tensor) -> Tensor:
        pillars, data, encoder = self.pillars, self.pillars.model.data, self.encoder
        filled = (slots.abs().amax(dim=2, keepdim=True) > 0).float()
        given = dict(zip(pillars.columns, slots.split(1, dim=2), strict=False))
        if "intensity" in given:
            given["intensity"] = given["intensity"] * (pillars.max_intensity / 255)
        features = [
            (given.get(name, 0 * filled + neutral) - mean) / spread
            for (name, neutral), (mean, spread) in zip(neutral_values(data).items(), data.feature_scaling, strict=True)
        ]
        xyz = (slots[..., :3] - slots.new_tensor([0, 0, pillars.ground])) / data.length_scale
        points = encoder.squashed(torch.cat([xyz, *features], dim=2))
        rows = encoder.rows(points, slots[..., -6:] / data.length_scale) * filled
        for layer in encoder.layers:
            rows = layer(rows.flatten(0, 1)).unflatten(0, (-1, PILLAR_POINTS))
            rows = rows if encoder.zero_padding else rows * filled  # after a ReLU, a zero never raises the maximum
            pooled = rows.amax(dim=1, keepdim=True)
            rows = torch.cat([rows, pooled.expand_as(rows)], dim=2)
        return F.pad(pooled, (0, CHANNELS - encoder.out_channels))


class BackboneNeckHead(nn.Module):
    """[1, 32, Y, X] -> the maps of `HEAD_OUTPUTS`, in the node's frame, unit and conventions."""

    def __init__(self, pillars: Pillars) -> None:
        super().__init__()
        self.pillars, self.backbone, self.head = pillars, pillars.model.backbone_bev, pillars.head

    def forward(self, bev: Tensor) -> tuple[Tensor, ...]:
        assert self.backbone is not None
        head, scale = self.head, self.pillars.model.data.length_scale
        maps = head(self.backbone(bev[:, : self.pillars.encoder.out_channels]))
        # The rest is the velocity, then the IoU's logit, each only if the head has it.
        offset, z, size, heading, *rest = maps.codes[..., 0, :].split(list(filter(None, head.code_sizes)), dim=3)
        heat = maps.heat.index_select(3, head.label_channel)
        if head.iou_power is not None:  # the node takes a sigmoid of the heatmap as the score
            scores = head.rescored(heat.sigmoid(), rest.pop()).clamp(1e-7, 1 - 1e-7)
            heat = (scores / (1 - scores)).log()
        if not isinstance(head.heading, VectorHeading):
            yaw = head.heading.decode(heading.flatten(0, 2)).view_as(z)
            heading = torch.cat([yaw.cos(), yaw.sin()], dim=3)
        length, width, height = (size + size.new_tensor(scale).log()).split(1, dim=3)
        outputs = (
            heat,
            offset,
            z * scale + self.pillars.ground,
            torch.cat([width, length, height], dim=3),
            -heading,  # the node's yaw is −atan2(rot[0], rot[1]) − π/2
            rest[0] * scale if rest else 0 * offset,
        )
        return tuple(output.permute(0, 3, 1, 2) for output in outputs)


def _differences(model: Detector) -> list[str]:
    if not isinstance(model, VoxelDetector):
        return [f"it is a {type(model).__name__}, and the node takes a CenterPoint on pillars"]
    encoder, head = model.voxel_encoder, model.head
    if type(encoder) is not VoxelEncoder or type(head) is not CenterHead:
        return ["its voxel encoder or its head is a plugin's, and the node does a part of what ours do"]
    channels = encoder.out_channels
    checks = {
        "it has voxels or a sparse backbone, and the node only pillars": model.grid.depth > 1 or model.backbone_3d,
        f"its encoder gives {channels} channels, and the node takes {CHANNELS}": channels > CHANNELS,
        "its encoder has no layers": not encoder.layers,
        f"its pillars are padded to {encoder.max_points} points, and the node's to {PILLAR_POINTS}": (
            encoder.zero_padding and encoder.max_points != PILLAR_POINTS
        ),
        f"its head has {head.groups} groups of classes, and the node decodes one": head.groups > 1,
        "it moves each cloud to its own centre (data.recentre), and the node does not": model.data.recentre,
    }
    return [difference for difference, applies in checks.items() if applies]
