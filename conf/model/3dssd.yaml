# @package _global_
# 3DSSD at its published size.
model:
  _target_: pcdet_lite.models.SSD3D
  num_points: auto  # the power of two nearest to a usual frame's count
  layers:  # each scale groups a shell, from the radius before it
    - by_distance: 4096
      scales:
        - {radius: 0.2, neighbors: 32, widths: [16, 16, 32]}
        - {radius: 0.4, neighbors: 32, widths: [16, 16, 32]}
        - {radius: 0.8, neighbors: 64, widths: [32, 32, 64]}
      width: 64
    - by_features: 512
      by_distance: 512
      scales:
        - {radius: 0.4, neighbors: 32, widths: [64, 64, 128]}
        - {radius: 0.8, neighbors: 32, widths: [64, 64, 128]}
        - {radius: 1.6, neighbors: 64, widths: [64, 96, 128]}
      width: 128
    - by_features: 256  # the seeds
      by_distance: 256
      separate: true  # each kind samples its own half of the layer before
      scales:
        - {radius: 1.6, neighbors: 32, widths: [128, 128, 256]}
        - {radius: 3.2, neighbors: 32, widths: [128, 192, 256]}
        - {radius: 4.8, neighbors: 32, widths: [128, 256, 256]}
      width: 256
  shift_width: 128
  max_shift: [3.0, 3.0, 2.0]  # from a seed to its candidate
  candidate_scales:  # full balls
    - {radius: 4.8, neighbors: 16, widths: [256, 256, 512]}
    - {radius: 6.4, neighbors: 32, widths: [256, 512, 1024]}
  candidate_layer: -1  # whose points the candidates group
  head_widths: [512, 128]
  position_features: false  # add each point's height, and its bearing and distance from the sensor
  heading: bins  # or axis
  score_target: centerness  # or iou
  smooth_l1_beta: 1.0
  loss_weights: null  # by name, 1 by default: score, centre, size, direction, angle, corner, shift, foreground
  suppression: {method: hulls, iou: 0.1, max_boxes: 100}
  score_threshold: 0.0

optimizer:
  lr: 0.002
  weight_decay: 0.0
  momentum: 0.9
  beta2: 0.999
  schedule: steps
  milestones: [0.5625, 0.75]

trainer:
  max_epochs: 160
  check_val_every_n_epoch: 10
