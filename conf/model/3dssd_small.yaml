# @package _global_
# 3DSSD for minutes on a CPU. 3dssd.yaml explains the keys.
model:
  _target_: pcdet_lite.models.SSD3D
  num_points: 16384
  layers:
    - by_distance: 3072
      scales:
        - {radius: 0.7, neighbors: 12, widths: [16, 32]}
      width: 32
    - by_foreground: 512
      by_distance: 256
      scales:
        - {radius: 1.6, neighbors: 16, widths: [48, 64]}
      width: 64
    - by_features: 128
      by_distance: 192
      separate: true
      scales:
        - {radius: 3.0, neighbors: 16, widths: [64, 96]}
      width: 96
  shift_width: 64
  max_shift: [3.0, 3.0, 2.0]
  candidate_scales:
    - {radius: 3.0, neighbors: 16, widths: [96, 128]}
  head_widths: [128]
  height_feature: true
  heading: axis
  score_target: iou
  smooth_l1_beta: 0.1
  loss_weights: {score: 6.0, direction: 0.2, corner: 0.05}
  suppression: {method: voting, iou: 0.05, max_boxes: 100}
  score_threshold: 0.05

optimizer:
  lr: 0.01
  weight_decay: 0.05
  warmup: 0.15

trainer:
  max_epochs: 20
  check_val_every_n_epoch: 5
  gradient_clip_val: 10.0

data:
  epoch_size: 800  # whatever the dataset's size, a run takes the same minutes
  paste:
    turn: 0.4
  augment:
    object_rotation: 0.2
    object_scale: [0.92, 1.08]
