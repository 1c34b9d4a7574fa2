"""What a detector asks of each of its stages. Any `torch.nn.Module` with these members will do: none is a base class.

A model takes a stage as a class, or as a `functools.partial` of one, and builds it with the input width. A stage may
also have a static `choose(data, stats)`, which returns a `Choice` by name for each of its settings that may be `auto`.
"""

from typing import Any, Protocol

from torch import Tensor

from pcdet_lite.nn.heads.vote.candidates import Seeds
from pcdet_lite.nn.layers.set_abstraction import PointSet
from pcdet_lite.nn.layers.sparse.tensor import VoxelFeatures
from pcdet_lite.structures import Batch, Decoded


class VoxelEncoderStage(Protocol):
    """Turns points into one feature vector for each occupied voxel or pillar.

    It is built as `stage(in_channels, grid)`, with the columns of `batch.points`, 3 + F, and a `VoxelGrid`.

    Attributes:
        out_channels: The width of a voxel's features.
        any_height: Optional. If true, clouds are cut to the range in x and y only.
    """

    out_channels: int

    def __call__(self, batch: Batch, /) -> VoxelFeatures: ...


class Backbone3dStage(Protocol):
    """Turns voxels into other voxels, usually on a coarser grid. It is built as `stage(in_channels, grid)`.

    Attributes:
        out_channels: The width of an output voxel's features.
        out_depth: The output grid's cells along z.
        stride: An output voxel's sides along x and y, in input voxels.
    """

    out_channels: int
    out_depth: int
    stride: tuple[int, int]

    def __call__(self, voxels: VoxelFeatures, /) -> VoxelFeatures: ...


class BackboneBevStage(Protocol):
    """Turns a bird's-eye-view map `[B, C, H, W]` into one `[B, C', H', W']` of the same area.

    It is built as `stage(in_channels)`. H runs along y, and W along x.

    Attributes:
        out_channels: C'.
        size_multiple: What H and W must be multiples of. The detector widens its range to suit.
    """

    out_channels: int
    size_multiple: int

    def __call__(self, bev: Tensor, /) -> Tensor: ...


class PointBackboneStage(Protocol):
    """Turns clouds of `num_points` points into seeds. It is built as `stage(in_channels, num_points)`.

    Attributes:
        seed_channels: The width of the seeds' features.
        point_channels: The width of the features of the points that the candidates group.
    """

    seed_channels: int
    point_channels: int

    def __call__(self, points: PointSet, /) -> Seeds: ...


class HeadStage(Protocol):
    """Predicts boxes, and has its own targets, losses and decoding. It is built as `stage(in_channels, data)`.

    In a voxel detector it takes the map `[B, C, H, W]`, which covers `batch.extent`, or with no `backbone_bev` the
    `VoxelFeatures`. In a point detector it takes the `Candidates`. It returns whatever its other two methods take.
    """

    def __call__(self, features: Any, /) -> Any: ...

    def losses(self, output: Any, batch: Batch, /) -> dict[str, Tensor]:
        """Return the weighted float32 loss terms by name. Every weight must reach one, even with no box in `batch`."""
        ...

    def decode(self, output: Any, batch: Batch, score_threshold: float, /) -> list[Decoded]:
        """Return each cloud's boxes after suppression, in the model's frame."""
        ...
