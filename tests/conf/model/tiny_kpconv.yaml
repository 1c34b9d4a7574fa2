# @package _global_
report: false
monitor: val/mIoU

model:
  _target_: pcdet_lite.models.KPFCNN
  stages:
    - {width: 8, blocks: 1, conv_width: 4}
    - {width: 8, blocks: 1, conv_width: 4, deform_radius: 3.0}
  cell_size: 0.8
  cell_factor: 1.0
  sphere_radius: 16.0
  max_points: auto
  neighbor_limits: auto
  height_scale: auto
  class_weights: auto

optimizer:
  lr: 0.01

trainer:
  accelerator: cpu
  max_epochs: 1
  enable_progress_bar: false

data:
  batch_size: 2
  num_workers: 0
  augment:
    noise: 0.01
