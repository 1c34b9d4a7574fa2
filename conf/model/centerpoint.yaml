# @package _global_
# CenterPoint on voxels, at its published size. centerpoint_pillar.yaml has the other keys.
defaults:
  - centerpoint_pillar
  - _self_

model:
  grid_cells: [1024, 40]
  point_widths: []
  sparse_stages:  # a convolution, then residual blocks; triples are x, y, z
    - {width: 16, blocks: 2}
    - {width: 32, blocks: 2, stride: [2, 2, 2]}
    - {width: 64, blocks: 2, stride: [2, 2, 2]}
    - {width: 128, blocks: 2, stride: [2, 2, 2], pad_z: false}
    - {width: 128, kernel: [1, 1, 3], stride: [1, 1, 2], pad_z: false}
  bev_stages:
    - {width: 128, stride: 1, convs: 5, neck_width: 256}
    - {width: 256, stride: 2, convs: 5, neck_width: 256}
  bev_stride: 1
