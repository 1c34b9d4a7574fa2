# @package _global_
# KP-FCNN with rigid kernels, at its published size.
monitor: val/mIoU

model:
  _target_: pcdet_lite.models.KPFCNN
  stages:  # one for each level, whose cells are twice as wide as the last's
    - {width: 128, blocks: 1}
    - {width: 256, blocks: 2}
    - {width: 512, blocks: 2}
    - {width: 1024, blocks: 2}
    - {width: 2048, blocks: 1}
  cell_size: auto  # of the first level
  cell_factor: 1.0  # coarsens an `auto` cell, and the sphere with it
  sphere_radius: auto
  max_points: auto  # of a training sphere; a fuller one is thinned
  neighbor_limits: auto  # one for each level
  height_scale: auto  # the network sees z over this
  class_weights: null  # by name, 1 by default; or auto, which favours rare classes

optimizer:
  name: sgd
  lr: 0.01
  momentum: 0.98
  weight_decay: 0.001
  schedule: exponential
  final_factor: 4.64e-6  # a tenth every 150 epochs

trainer:
  max_epochs: 800
  check_val_every_n_epoch: 50
  gradient_clip_val: 100.0
  gradient_clip_algorithm: value

data:
  batch_size: 8
  epoch_size: 4000
  augment:
    flip_x: 0.5
    flip_y: 0.0
    rotation: 3.142
    scale: [1.0, 1.0]
    stretch: [0.9, 1.1]
    noise: 0.001
