# @package _global_
# 3DSSD for minutes on a CPU. 3dssd.yaml explains the keys.
model:
  _target_: pcdet_lite.models.SSD3D
  num_points: auto
  layers:
    - by_distance: 2048
      scales:
        - {radius: 0.8, neighbors: 12, widths: [16, 32]}
      width: 32
    - by_foreground: 768
      scales:
        - {radius: 1.5, neighbors: 10, widths: [32, 48]}
      width: 48
    - by_features: 128
      scales:
        - {radius: 3.0, neighbors: 16, widths: [48, 64]}
      width: 64
  shift_width: 64
  max_shift: [3.0, 3.0, 2.0]
  candidate_scales:
    - {radius: 2.7, neighbors: 20, widths: [64, 64, 96]}
  candidate_layer: 1
  head_widths: [128]
  position_features: true
  sensor_dropout: 0.25
  heading: axis
  score_target: iou
  smooth_l1_beta: 0.1
  loss_weights: {score: 8.0, centre: 1.5, angle: 1.5, direction: 0.2, corner: 0.05}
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
  max_epochs: 8
  check_val_every_n_epoch: 1
  gradient_clip_val: 10.0

data:
  batch_size: 2
  epoch_size: 800  # whatever the dataset's size, a run takes the same minutes
  paste:
    turn: 0.3
  augment:
    rotation: 0.4
    object_rotation: 0.2
    object_scale: [0.92, 1.08]
