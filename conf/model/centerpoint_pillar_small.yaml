# @package _global_
# CenterPoint on pillars, for minutes on a CPU. centerpoint_pillar.yaml explains the keys.
defaults:
  - /head: center_pillar_small
  - _self_

model:
  _target_: pcdet_lite.models.CenterPoint
  voxel_size: auto
  grid_cells: [256]
  point_widths: [32]
  relative_points: true
  bev_stages:
    - {width: 32, stride: 2, convs: 0, neck_width: 16}
    - {width: 48, stride: 2, convs: 2, neck_width: 16}
  bev_stride: 2
  refiner_width: 64  # a second stage, which corrects each box from the points around it; null is none
  score_threshold: 0.05

optimizer:
  name: muon
  lr: 0.01
  weight_decay: 0.05
  warmup: 0.15
  freeze_norms: 0.5

monitor_frames: 40  # whatever the dataset's size, the validations on the way take the same time

trainer:
  max_epochs: 15
  check_val_every_n_epoch: 1
  gradient_clip_val: 10.0

data:
  chips: true  # better boxes than whole frames give, and sooner
  batch_size: 2
  epoch_size: 400  # whatever the dataset's size, a run takes the same minutes
  paste:
    turn: 0.3
  augment:
    rotation: 0.3
    object_rotation: 0.15
    object_scale: [0.92, 1.08]
