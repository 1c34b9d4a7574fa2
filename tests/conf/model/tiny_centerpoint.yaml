# @package _global_
report: false
model:
  _target_: pcdet_lite.models.CenterPoint
  voxel_size: auto
  grid_cells: [64, 7]
  sparse_stages:
    - {width: 8, blocks: 1}
    - {width: 8, stride: [2, 2, 2], pad_z: false}
  bev_stages:
    - {width: 8, stride: 1, convs: 0, neck_width: 4}
    - {width: 8, stride: 2, convs: 0, neck_width: 4}
  bev_stride: 1
  head:
    _target_: pcdet_lite.nn.CenterHead
    _partial_: true
    groups: auto
    velocity: auto
    width: 8
    branch_width: 4
    suppression: {method: rotated, iou: 0.1, max_boxes: 10}
  score_threshold: 0.0

optimizer:
  lr: 0.01

trainer:
  accelerator: cpu
  max_epochs: 1
  enable_progress_bar: false

data:
  batch_size: 2
  num_workers: 0
