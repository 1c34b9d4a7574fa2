"""The stages that models are made of, the protocols that a stage of your own follows, and what they pass on."""

from pcdet_lite.nn.backbones.bev import BevBackbone, BevStage
from pcdet_lite.nn.backbones.kpconv import KPStage
from pcdet_lite.nn.backbones.pointnet2 import PointNet2Backbone, SALayer
from pcdet_lite.nn.backbones.sparse import SparseBackbone, SparseStage
from pcdet_lite.nn.heads.center.head import CenterHead, CenterMaps
from pcdet_lite.nn.heads.vote.candidates import Candidates, Foreground, Seeds, VoteOutput
from pcdet_lite.nn.heads.vote.head import VoteHead
from pcdet_lite.nn.layers.set_abstraction import PointSet, SAScale
from pcdet_lite.nn.layers.sparse.tensor import VoxelFeatures
from pcdet_lite.nn.nms import NMS
from pcdet_lite.nn.stages import Backbone3dStage, BackboneBevStage, HeadStage, PointBackboneStage, VoxelEncoderStage
from pcdet_lite.nn.voxel_encoder import VoxelEncoder
from pcdet_lite.nn.voxel_grid import VoxelGrid

__all__ = [
    "NMS",
    "Backbone3dStage",
    "BackboneBevStage",
    "BevBackbone",
    "BevStage",
    "Candidates",
    "CenterHead",
    "CenterMaps",
    "Foreground",
    "HeadStage",
    "KPStage",
    "PointBackboneStage",
    "PointNet2Backbone",
    "PointSet",
    "SALayer",
    "SAScale",
    "Seeds",
    "SparseBackbone",
    "SparseStage",
    "VoteHead",
    "VoteOutput",
    "VoxelEncoder",
    "VoxelEncoderStage",
    "VoxelFeatures",
    "VoxelGrid",
]
