# @package _global_
report: false
model:
  _target_: pcdet_lite.models.KPConvDetector
  stages:
    - {width: 8, blocks: 1, conv_width: 4}
    - {width: 8, blocks: 1, conv_width: 4}
    - {width: 8, blocks: 1, conv_width: 4}
  cell_size: 0.8
  max_points: 1024
  neighbor_limits: auto
  height_scale: auto
  seed_level: 1
  foreground_points: 64
  seeds: 16
  shift_width: 8
  max_shift: [3.0, 3.0, 2.0]
  candidate_scales: [{radius: 4.8, neighbors: 4, widths: [8]}]
  head_widths: [8]
  suppression: {method: voting, iou: 0.1, max_boxes: 10}

optimizer:
  lr: 0.01

trainer:
  accelerator: cpu
  max_epochs: 1
  enable_progress_bar: false

data:
  batch_size: 2
  num_workers: 0
