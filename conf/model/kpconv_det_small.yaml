# @package _global_
# KPConv under 3DSSD's head, for minutes on a CPU. kpconv_det.yaml explains the keys.
model:
  _target_: pcdet_lite.models.KPConvDetector
  stages:
    - {width: 24, blocks: 1, conv_width: 8}
    - {width: 64, blocks: 1, conv_width: 16}
    - {width: 96, blocks: 1, conv_width: 32}
  cell_size: 0.3
  max_points: 8192
  neighbor_limits: auto
  height_scale: auto
  seed_level: 1
  foreground_points: 512
  seeds: 128
  shift_width: 64
  max_shift: [3.0, 3.0, 2.0]
  candidate_scales:
    - {radius: 3.0, neighbors: 16, widths: [64, 96]}
  head_widths: [128]
  loss_weights: {score: 6.0, direction: 0.2, corner: 0.05}
  iou_loss: 2.0
  suppression: {method: voting, iou: 0.05, max_boxes: 100}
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
  max_epochs: 11
  check_val_every_n_epoch: 1
  gradient_clip_val: 10.0

data:
  batch_size: 2
  epoch_size: 400  # whatever the dataset's size, a run takes the same minutes
  paste:
    turn: 0.3
  augment:
    rotation: 0.4
    object_rotation: 0.2
    object_scale: [0.92, 1.08]
