# @package _global_
report: false
model:
  _target_: pcdet_lite.models.SSD3D
  num_points: 512
  layers:
    - by_distance: 128
      scales: [{radius: 1.0, neighbors: 4, widths: [8]}, {radius: 2.0, neighbors: 4, widths: [8]}]
      width: 8
    - by_foreground: 8
      by_features: 8
      by_distance: 16
      scales: [{radius: 3.0, neighbors: 4, widths: [8]}]
      width: 8
  shift_width: 8
  max_shift: [3.0, 3.0, 2.0]
  candidate_scales: [{radius: 4.8, neighbors: 4, widths: [8, 8]}]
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
