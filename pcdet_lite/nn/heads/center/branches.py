"""The output layers of `CenterHead`."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pcdet_lite.nn.backbones.bev import conv_block
from pcdet_lite.nn.layers.mlp import copy_outputs


class Branches(nn.ModuleList):
    """[B, C, H, W] -> [B, H, W, sum(sizes)], by two 3×3 convolutions for each size.

    With no `width`, one 1×1 convolution gives them all.
    """

    def __init__(self, in_channels: int, width: int | None, sizes: Sequence[int], bias: float) -> None:
        super().__init__()
        for size in sizes if width else [sum(sizes)]:
            last = nn.Conv2d(width, size, 3, padding=1) if width else nn.Conv2d(in_channels, size, 1)
            nn.init.constant_(last.bias, bias)  # type: ignore[arg-type]
            self.append(nn.Sequential(conv_block(in_channels, width), last) if width else last)

    def forward(self, shared: Tensor) -> Tensor:
        return torch.cat([branch(shared).permute(0, 2, 3, 1) for branch in self], dim=-1)

    def inherit(self, source: "Branches", channels: Mapping[int, int]) -> list[int]:
        """Copy the source's weights for these of our output channels, and return those that could be copied."""
        ours, theirs, origins, taken = self._outputs(), source._outputs(), dict[nn.Module, nn.Module](), []
        for channel, source_channel in channels.items():
            (hidden, last, row), (source_hidden, source_last, source_row) = ours[channel], theirs[source_channel]
            if hidden is not None:
                if origins.setdefault(hidden, source_hidden) is not source_hidden:
                    continue
                hidden.load_state_dict(source_hidden.state_dict())
            copy_outputs(last, source_last, {row: source_row})
            taken.append(channel)
        return taken

    def _outputs(self) -> list[tuple[Any, Any, int]]:
        """For each output channel: its hidden block if it has one, its last convolution, and its row in that."""
        branches: list[Any] = [branch if isinstance(branch, nn.Sequential) else (None, branch) for branch in self]
        return [(hidden, last, row) for hidden, last in branches for row in range(last.out_channels)]
