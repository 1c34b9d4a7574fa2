# @package _global_
# CenterPoint on pillars, at its published size. centerpoint.yaml explains the keys.
model:
  _target_: pcdet_lite.models.CenterPoint
  voxel_size: auto
  grid_cells: [512]
  point_widths: [64]
  relative_points: false
  bev_stages:
    - {width: 64, stride: 2, convs: 3, neck_width: 128}
    - {width: 128, stride: 2, convs: 5, neck_width: 128}
    - {width: 256, stride: 2, convs: 5, neck_width: 128}
  bev_stride: 4
  head:
    _target_: pcdet_lite.nn.CenterHead
    _partial_: true
    groups: auto
    velocity: auto
    width: 64
    branch_width: 64
    heading: vector
    reach: 0
    box_weight: 0.25
    loss_weights: {velocity: 0.2}
    suppression: {method: rotated, iou: 0.2, radii: null, max_boxes: auto}
  score_threshold: 0.1

optimizer:
  lr: 0.001

trainer:
  max_epochs: 20
  check_val_every_n_epoch: 5
