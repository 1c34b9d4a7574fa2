"""CenterPoint: voxels or pillars become a bird's-eye-view map, on which objects are found by their centres."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from pydantic import NonNegativeFloat, PositiveInt

from pcdet_lite import nn
from pcdet_lite.models.voxel_detector import VoxelDetector, VoxelSize
from pcdet_lite.structures import Choice, DataSpec, DataStats


class CenterPoint(VoxelDetector):
    """CenterPoint (Yin et al., 2021): detects objects as peaks of a bird's-eye-view heatmap.

    Its stages are `VoxelEncoder`, `SparseBackbone` (not for pillars), `BevBackbone` and a head, usually `CenterHead`.

    Args:
        data: Classes, range and point features, from `DetectionDataModule.spec`.
        voxel_size: (x, y, z) for voxels or (x, y) for pillars, in data units divided by `data.length_scale`.
        bev_stages: The stages of the BEV backbone.
        bev_stride: The heatmap's cell, in cells of the BEV backbone's input.
        head: A class or a partial, built as `head(in_channels, data)`.
        grid_cells: For `voxel_size: auto` in a config: the most cells across a square range and, for voxels, up it.
        point_widths: Of the voxel encoder's layers. With none, a voxel is the mean of its points.
        relative_points: Give the voxel encoder each point's offsets within its voxel in place of x and y.
        sparse_stages: The stages of the 3D backbone. With none, there is no 3D backbone.
        score_threshold: The lowest score that `predict` keeps by default, from 0 to 1.
        voxel_encoder: Another voxel encoder, as in `VoxelDetector`. `point_widths` and `relative_points` go unused.
        backbone_3d: Another 3D backbone. `sparse_stages` goes unused.
        backbone_bev: Another BEV backbone. `bev_stages` and `bev_stride` go unused.
        refiner_width: Of a second stage, which corrects each box from the points around it. None is no such stage.

    Example:
        >>> model = pcdet_lite.build_model("centerpoint_pillar", data, backbone_bev=partial(MyBackbone, width=128))
    """

    def __init__(
        self,
        data: DataSpec,
        voxel_size: VoxelSize,
        bev_stages: Sequence[nn.BevStage],
        bev_stride: PositiveInt,
        head: Callable[[int, DataSpec], nn.HeadStage],
        grid_cells: Sequence[PositiveInt] = (),
        point_widths: Sequence[PositiveInt] = (),
        relative_points: bool = False,
        sparse_stages: Sequence[nn.SparseStage] = (),
        score_threshold: NonNegativeFloat = 0.1,
        voxel_encoder: Callable[[int, nn.VoxelGrid], nn.VoxelEncoderStage] | None = None,
        backbone_3d: Callable[[int, nn.VoxelGrid], nn.Backbone3dStage] | None = None,
        backbone_bev: Callable[[int], nn.BackboneBevStage] | None = None,
        refiner_width: PositiveInt | None = None,
    ) -> None:
        super().__init__(
            data,
            voxel_size,
            voxel_encoder or partial(nn.VoxelEncoder, widths=point_widths, relative=relative_points),
            backbone_3d or (partial(nn.SparseBackbone, stages=sparse_stages) if sparse_stages else None),
            backbone_bev or partial(nn.BevBackbone, stages=bev_stages, out_stride=bev_stride),
            head,
            grid_cells,
            score_threshold,
            refiner_width,
        )

    @classmethod
    def choose(cls, data: DataSpec, stats: DataStats, settings: Mapping[str, Any]) -> dict[str, Choice]:
        # A head with no `choose` of its own may leave to `auto` the settings that it shares with CenterHead.
        shared = {key: choice for key, choice in nn.CenterHead.choose(data, stats).items() if _states(settings, key)}
        return shared | super().choose(data, stats, settings)


def _states(settings: Any, key: str) -> bool:
    first, _, rest = key.partition(".")
    return isinstance(settings, Mapping) and first in settings and (not rest or _states(settings[first], rest))
