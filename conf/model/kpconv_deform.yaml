# @package _global_
# KP-FCNN with deformable kernels in its last two levels, at its published size. kpconv.yaml explains the keys.
monitor: val/mIoU

model:
  _target_: pcdet_lite.models.KPFCNN
  stages:
    - {width: 128, blocks: 1}
    - {width: 256, blocks: 2}
    - {width: 512, blocks: 2}
    - {width: 1024, blocks: 2, deform_radius: 5.0}  # how far it looks, in cells
    - {width: 2048, blocks: 2, deform_radius: 5.0}
  cell_size: auto
  cell_factor: 1.0
  sphere_radius: auto
  max_points: auto
  neighbor_limits: auto
  height_scale: auto
  class_weights: null

optimizer:
  name: sgd
  lr: 0.01
  momentum: 0.98
  weight_decay: 0.001
  schedule: exponential
  final_factor: 4.64e-4  # a tenth every 150 epochs

trainer:
  max_epochs: 500
  check_val_every_n_epoch: 50
  gradient_clip_val: 100.0
  gradient_clip_algorithm: value

data:
  batch_size: 6
  epoch_size: 3000
  augment:
    flip_x: 0.5
    flip_y: 0.0
    rotation: 3.142
    scale: [1.0, 1.0]
    stretch: [0.9, 1.1]
    noise: 0.001
