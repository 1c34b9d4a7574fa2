"""The detector of four stages: voxel encoder, 3D backbone, BEV backbone and head."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from pcdet_lite.models.base import Length
from pcdet_lite.models.detector import Detector
from pcdet_lite.models.stages import build_stage, check_head_input
from pcdet_lite.nn import Backbone3dStage, BackboneBevStage, HeadStage, VoxelEncoderStage, VoxelFeatures
from pcdet_lite.nn.voxel_grid import MAX_MAP_CELLS, VoxelGrid, choose_voxel_size
from pcdet_lite.structures import Batch, Choice, DataSpec, DataStats, Decoded, InputSpec

VoxelSize = Annotated[tuple[Length, ...], Field(min_length=2, max_length=3)]


class VoxelDetector(Detector):
    """A detector on voxels or pillars, in four stages: voxel encoder, 3D backbone, BEV backbone and head.

    Give each stage as a class or a `functools.partial` of one. The model builds it with its input width, and a
    checkpoint records it. The protocols in `pcdet_lite.nn` say what each stage needs.

    Args:
        data: Classes, range and point features, from `DetectionDataModule.spec`.
        voxel_size: (x, y, z) for voxels or (x, y) for pillars, in data units divided by `data.length_scale`.
        voxel_encoder: A `VoxelEncoderStage`, built as `voxel_encoder(in_channels, grid)`.
        backbone_3d: A `Backbone3dStage`, built as `backbone_3d(in_channels, grid)`, or None.
        backbone_bev: A `BackboneBevStage`, built as `backbone_bev(in_channels)`. It gets the voxels as a dense map,
            with z folded into the channels. With None, there is no map and the head gets the voxels.
        head: A `HeadStage`, built as `head(in_channels, data)`.
        grid_cells: For `voxel_size: auto` in a config: the most cells across a square range and, for voxels, up it.
        score_threshold: The lowest score that `predict` keeps by default, from 0 to 1.
        refiner_width: Of a second stage, which corrects each box from the points around it. None is no such stage.
    """

    def __init__(
        self,
        data: DataSpec,
        voxel_size: VoxelSize,
        voxel_encoder: Callable[[int, VoxelGrid], VoxelEncoderStage],
        backbone_3d: Callable[[int, VoxelGrid], Backbone3dStage] | None,
        backbone_bev: Callable[[int], BackboneBevStage] | None,
        head: Callable[[int, DataSpec], HeadStage],
        grid_cells: Sequence[PositiveInt] = (),
        score_threshold: NonNegativeFloat = 0.1,
        refiner_width: PositiveInt | None = None,
    ) -> None:
        super().__init__(data)
        grid = self.grid = VoxelGrid.over(data, voxel_size)
        self.score_threshold = score_threshold
        self.backbone_3d: Backbone3dStage | None = None
        self.backbone_bev: BackboneBevStage | None = None

        channels = 3 + len(data.features)
        self.voxel_encoder = build_stage(self, "voxel_encoder", VoxelEncoderStage, voxel_encoder, channels, grid)
        channels, depth = self.voxel_encoder.out_channels, grid.depth
        if backbone_3d is not None:
            self.backbone_3d = build_stage(self, "backbone_3d", Backbone3dStage, backbone_3d, channels, grid)
            channels, depth = self.backbone_3d.out_channels, self.backbone_3d.out_depth
        if backbone_bev is not None:
            self.backbone_bev = build_stage(self, "backbone_bev", BackboneBevStage, backbone_bev, channels * depth)
            channels = self.backbone_bev.out_channels
        self.head = build_stage(self, "head", HeadStage, head, channels, data)
        check_head_input(self.head, VoxelFeatures if backbone_bev is None else Tensor)
        self.add_refiner(refiner_width)

    @classmethod
    def choose(cls, data: DataSpec, stats: DataStats, settings: Mapping[str, Any]) -> dict[str, Choice]:
        choices = super().choose(data, stats, settings)
        if settings.get("voxel_size") == "auto":
            choices["voxel_size"] = choose_voxel_size(data, stats, settings.get("grid_cells"))
        return choices

    @property
    def map_stride(self) -> tuple[int, int]:
        """The sides along x and y, in voxels, of a cell that leaves the 3D backbone."""
        return (1, 1) if self.backbone_3d is None else self.backbone_3d.stride

    @property
    def input_spec(self) -> InputSpec:
        (x, y, z), (stride_x, stride_y) = self.grid.size, self.map_stride
        cells = 1 if self.backbone_bev is None else self.backbone_bev.size_multiple
        any_height = getattr(self.voxel_encoder, "any_height", False)
        return InputSpec(grid_multiple=(x * stride_x * cells, y * stride_y * cells, z), any_height=any_height)

    @property
    def untiled(self) -> DataSpec:
        """A network that never sees x and y treats all places alike, so it can go from chips to the whole range."""
        data = self.data
        if data.chip_range is None or not getattr(self.voxel_encoder, "relative", False):
            return data
        (*low, _), (*high, _) = data.point_range[:3], data.point_range[3:]
        whole = replace(data, point_range=(*low, data.chip_range[2], *high, data.chip_range[5]), chip_range=None)
        return whole if math.prod(self.grid.map_size(whole.extent, self.map_stride)) <= MAX_MAP_CELLS / 2 else data

    def forward(self, batch: Batch) -> Any:
        """Run the four stages, and return the head's raw output."""
        if self.backbone_bev is not None:
            self.grid.check_map(batch.extent, self.map_stride)
        voxels = self.voxel_encoder(batch)
        if self.backbone_3d is not None:
            voxels = self.backbone_3d(voxels)
        return self.head(voxels if self.backbone_bev is None else self.backbone_bev(voxels.to_map()))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return self.head_losses(self.head, self(batch), batch)

    def detect(self, batch: Batch, score_threshold: float) -> list[Decoded]:
        return self.head_boxes(self.head, self(batch), batch, score_threshold)
