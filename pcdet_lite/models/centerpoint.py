"""CenterPoint: voxels or pillars become a bird's-eye map, on which objects are found by their centres."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from pcdet_lite.models.base import Length
from pcdet_lite.models.detector import Detector
from pcdet_lite.nn.backbones.bev import BevBackbone, BevStage
from pcdet_lite.nn.backbones.sparse import SparseBackbone, SparseStage
from pcdet_lite.nn.heads.center.head import CenterHead, HeadFactory
from pcdet_lite.nn.voxel_encoder import VoxelEncoder
from pcdet_lite.nn.voxel_grid import VoxelGrid, choose_voxel_size
from pcdet_lite.structures import Batch, Choice, DataSpec, DataStats, Decoded, InputSpec


class CenterPoint(Detector):
    """`conf/model/centerpoint.yaml` explains each setting."""

    def __init__(
        self,
        data: DataSpec,
        voxel_size: Annotated[tuple[Length, ...], Field(min_length=2, max_length=3)],
        bev_stages: Sequence[BevStage],
        bev_stride: PositiveInt,
        head: HeadFactory,
        grid_cells: Sequence[PositiveInt] = (),  # only `choose` reads it
        point_widths: Sequence[PositiveInt] = (),
        relative_points: bool = False,
        sparse_stages: Sequence[SparseStage] = (),
        score_threshold: NonNegativeFloat = 0.1,
    ) -> None:
        super().__init__(data)
        self.grid, self.score_threshold = VoxelGrid.over(data, voxel_size), score_threshold
        self.voxel_encoder = VoxelEncoder(len(data.features), self.grid, point_widths, relative_points)
        self.backbone_3d = SparseBackbone(self.voxel_encoder.out_channels, self.grid.depth, sparse_stages)
        self.backbone_bev = BevBackbone(self.backbone_3d.out_channels, bev_stages, bev_stride)
        self.head = head(self.backbone_bev.out_channels, data)

    @classmethod
    def choose(cls, data: DataSpec, stats: DataStats, settings: Mapping[str, Any]) -> dict[str, Choice]:
        choices = CenterHead.choose(data, stats)
        if settings.get("voxel_size") == "auto":
            choices["voxel_size"] = choose_voxel_size(data, stats, settings.get("grid_cells"))
        return choices

    @property
    def input_spec(self) -> InputSpec:
        (x, y, z), (along_x, along_y), cells = self.grid.size, self.backbone_3d.stride, self.backbone_bev.multiple
        return InputSpec(grid_multiple=(x * along_x * cells, y * along_y * cells, z))

    def forward(self, batch: Batch) -> Any:
        self.grid.check_map(batch.extent, self.backbone_3d.stride)
        voxels = self.voxel_encoder(batch)
        bev = self.backbone_3d(voxels)
        return self.head(self.backbone_bev(bev))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return self.head.losses(self(batch), batch)

    def detect(self, batch: Batch, score_threshold: float) -> list[Decoded]:
        return self.head.decode(self(batch), batch, score_threshold)
