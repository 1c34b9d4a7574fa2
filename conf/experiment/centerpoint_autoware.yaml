# @package _global_
# CenterPoint in the shape that Autoware's lidar_centerpoint loads, for any dataset: add data=folder data.root=DIR.
# Export it with format=autoware.
defaults:
  - override /model: centerpoint_pillar

model:
  voxel_encoder:  # the node has 32 points and 32 channels a pillar
    _target_: pcdet_lite.nn.VoxelEncoder
    _partial_: true
    widths: [32, 32]
    max_points: 32
  bev_stride: 2
  head:
    groups: null  # the node decodes one box a cell
    box_weight: 1.0
    suppression:
      iou: 0.1  # the node's

data:
  recentre: false  # the node takes each cloud as it comes
  chips: false
