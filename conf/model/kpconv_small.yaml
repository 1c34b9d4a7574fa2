# @package _global_
# KP-FCNN for minutes on a CPU. kpconv.yaml explains the keys.
monitor: val/mIoU

model:
  _target_: pcdet_lite.models.KPFCNN
  stages:
    - {width: 32, blocks: 1, conv_width: 16}
    - {width: 64, blocks: 1, conv_width: 16}
    - {width: 96, blocks: 1, conv_width: 32}
    - {width: 128, blocks: 1, conv_width: 32}
    - {width: 128, blocks: 1, conv_width: 48}
  cell_size: auto
  cell_factor: 2.5
  sphere_radius: auto
  max_points: 6000  # dense data gets smaller spheres, and not a longer run
  neighbor_limits: auto
  height_scale: auto
  class_weights: auto

optimizer:
  name: muon
  lr: 0.01
  weight_decay: 0.05
  warmup: 0.15

monitor_frames: 10  # whatever the dataset's size, the validations on the way take the same time

trainer:
  max_epochs: 20
  check_val_every_n_epoch: 2
  gradient_clip_val: 10.0

data:
  sampler: balanced
  batch_size: 4
  epoch_size: 400  # whatever the dataset's size, a run takes about the same minutes
  augment:
    flip_x: 0.5
    flip_y: 0.0
    rotation: 3.142
    scale: [0.9, 1.1]
    stretch: [0.85, 1.15]
    translation: 0.15
    noise: 0.01
