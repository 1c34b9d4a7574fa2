# @package _global_
report: false
model:
  _target_: pcdet_lite.models.CenterPoint
  voxel_size: auto
  grid_cells: [64]
  point_widths: [8, 8]
  relative_points: true
  bev_stages:
    - {width: 16, stride: 2, convs: 1, neck_width: 4}
    - {width: 16, stride: 2, convs: 0, neck_width: 4}
  bev_stride: 2
  head:
    _target_: pcdet_lite.nn.CenterHead
    _partial_: true
    groups: auto
    velocity: auto
    width: 8
    branch_width: null
    heading: axis
    reach: 1
    suppression: {method: voting, iou: 0.1, max_boxes: 10}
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
