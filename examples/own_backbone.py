"""A BEV backbone of your own in CenterPoint. Run this file, or from this folder:

pcdet-lite train model=centerpoint_pillar_small plugins=[own_backbone] \
    'model.backbone_bev={_target_: own_backbone.Dilated, _partial_: true, width: 32}'
"""

from functools import partial

from torch import Tensor, cat, nn

import pcdet_lite
from pcdet_lite.data import Demo, DetectionDataModule


def block(in_channels: int, width: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    conv = nn.Conv2d(in_channels, width, 3, stride, padding=dilation, dilation=dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(width), nn.ReLU())


class Dilated(nn.Module):
    """Halves the map, then looks at it with three dilations."""

    size_multiple = 2  # the input's height and width must be even

    def __init__(self, in_channels: int, width: int = 32) -> None:  # the model gives in_channels
        super().__init__()
        self.stem = block(in_channels, width, stride=2)
        self.branches = nn.ModuleList(block(width, width, dilation=dilation) for dilation in (1, 2, 4))
        self.out_channels = 3 * width  # the head is built for this

    def forward(self, bev: Tensor) -> Tensor:  # [B, C, H, W] -> [B, out_channels, H / 2, W / 2]
        bev = self.stem(bev)
        return cat([branch(bev) for branch in self.branches], dim=1)


if __name__ == "__main__":
    data = DetectionDataModule(Demo(train_frames=4, val_frames=1))
    print(pcdet_lite.build_model("centerpoint_pillar_small", data, backbone_bev=partial(Dilated, width=16)))
