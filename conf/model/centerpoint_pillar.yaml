# @package _global_
# CenterPoint on pillars, at its published size. Lengths are the data's, divided by data.length_scale.
defaults:
  - /head: center
  - _self_

model:
  _target_: pcdet_lite.models.CenterPoint
  voxel_size: auto  # [x, y] for pillars, or [x, y, z]
  grid_cells: [512]  # for `auto`: the most cells across a square range and, for voxels, up it
  point_widths: [64]  # a network over each voxel's points; with none, a voxel is their mean
  relative_points: false  # give the network offsets within a voxel in place of x and y
  bev_stages:  # a strided convolution, then `convs` more
    - {width: 64, stride: 2, convs: 3, neck_width: 128}
    - {width: 128, stride: 2, convs: 5, neck_width: 128}
    - {width: 256, stride: 2, convs: 5, neck_width: 128}
  bev_stride: 4  # the neck brings every stage to this
  score_threshold: 0.1

optimizer:
  lr: 0.001

trainer:
  max_epochs: 20
  check_val_every_n_epoch: 5
