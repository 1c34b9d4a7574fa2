"""3DSSD's backbone: set abstraction layers whose centres come from fusion sampling."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pcdet_lite import ops
from pcdet_lite.nn.heads.vote.candidates import Foreground, Seeds
from pcdet_lite.nn.layers.mlp import mlp
from pcdet_lite.nn.layers.set_abstraction import PointSet, SAScale, SetAbstraction, even_offsets
from pcdet_lite.structures import UserError


@dataclass(frozen=True)
class SALayer:
    """One set abstraction layer. Its centres come in the order of the three counts, and the first two are its seeds.

    Args:
        scales: The shells around each centre. Each starts at the radius of the one before.
        width: Of the layer's output, which fuses the scales.
        by_foreground: How many centres a small classifier picks as parts of objects (IA-SSD).
        by_features: How many come from farthest point sampling on xyz and features (F-FPS).
        by_distance: How many come from farthest point sampling on xyz (D-FPS).
        separate: D-FPS picks among the previous layer's D-FPS points only, and the other two among its seeds.
    """

    scales: tuple[SAScale, ...]
    width: int
    by_foreground: int = 0
    by_features: int = 0
    by_distance: int = 0
    separate: bool = False

    @property
    def seeds(self) -> int:
        return self.by_foreground + self.by_features


class FusionSampler(nn.Module):
    """Picks a layer's centres: by distance to cover the scene, and by features or foreground score for the objects."""

    def __init__(self, layer: SALayer, in_channels: int, earlier_seeds: int) -> None:
        super().__init__()
        self.layer = layer
        self.for_seeds = slice(earlier_seeds) if layer.separate else slice(None)
        self.for_distance = slice(earlier_seeds, None) if layer.separate else slice(None)
        self.classifier = (
            nn.Sequential(*mlp([in_channels, in_channels]), nn.Linear(in_channels, 1)) if layer.by_foreground else None
        )

    def forward(self, points: PointSet) -> tuple[Tensor, Foreground | None]:
        """Return the centres `[B, M, 3]`, and the foreground scores if any were used."""
        pool, centres, foreground = points[self.for_seeds], [], None
        if self.classifier is not None:
            foreground = Foreground(
                pool.xyz, self.classifier(pool.features.flatten(0, 1)).float().view(pool.xyz.shape[:2])
            )
            best = foreground.logits.topk(self.layer.by_foreground).indices
            centres.append(pool.xyz.take_along_dim(best[..., None], dim=1))
        if self.layer.by_features:
            centres.append(_farthest(pool.xyz, self.layer.by_features, pool.features.flatten(0, 1).float()))
        if self.layer.by_distance:
            centres.append(_farthest(points[self.for_distance].xyz, self.layer.by_distance))
        return torch.cat(centres, dim=1), foreground


class PointNet2Backbone(nn.Module):
    """3DSSD's backbone: PointNet++ set abstraction (Qi et al., 2017) with fusion sampling.

    Args:
        in_channels: The width of the points' features, without xyz.
        num_points: In each cloud.
        layers: Each samples centres from the layer before. The last one's seeds are the backbone's.
        candidate_layer: The index of the layer whose points the candidates group.
    """

    def __init__(self, in_channels: int, num_points: int, layers: Sequence[SALayer], candidate_layer: int = -1) -> None:
        super().__init__()
        self.candidate_layer = candidate_layer
        self.seed_channels, self.point_channels = layers[-1].width, layers[candidate_layer].width
        self.samplers, self.abstractions = nn.ModuleList(), nn.ModuleList()
        seeds = 0
        for index, layer in enumerate(layers):
            _check_counts(index, layer, num_points, seeds)
            self.samplers.append(FusionSampler(layer, in_channels, seeds))
            self.abstractions.append(SetAbstraction(in_channels, layer.scales, shells=True, fused_width=layer.width))
            in_channels, seeds, num_points = layer.width, layer.seeds, layer.seeds + layer.by_distance
        self.seed_count = seeds or num_points

    def forward(self, points: PointSet) -> Seeds:
        """Return the last layer's seeds, and the points of `candidate_layer`."""
        levels, scored = [], []
        for sample, abstract in zip(self.samplers, self.abstractions, strict=True):
            centres, foreground = sample(points)
            points = abstract(points, centres)
            levels.append(points)
            if foreground is not None:
                scored.append(foreground)
        return Seeds(points[: self.seed_count], levels[self.candidate_layer], scored)


def _farthest(xyz: Tensor, count: int, features: Tensor | None = None) -> Tensor:
    packed = xyz.flatten(0, 1)
    if features is not None:
        features = features.nan_to_num()  # a diverged run must reach the loss, which names it
    return packed[ops.farthest_point_sample(packed, count, offsets=even_offsets(xyz), features=features)]


def _check_counts(index: int, layer: SALayer, points: int, seeds: int) -> None:
    for_seeds, for_distance = (seeds, points - seeds) if layer.separate else (points, points)
    for count, available in (
        (max(layer.by_foreground, layer.by_features), for_seeds),
        (layer.by_distance, for_distance),
    ):
        if count > available:
            raise UserError(
                f"model.layers.{index} samples {count} centres from {available} points.\n"
                f"Lower its count, or raise {f'that of model.layers.{index - 1}' if index else 'model.num_points'}."
            )
