# @package _global_
# CenterPoint on KITTI with 0.16 m pillars, as Paddle3D trains it: 160 epochs, 32 frames a step.
defaults:
  - override /model: centerpoint_pillar
  - override /data: kitti

total_batch_size: 32
monitor: kitti/Car/3d/moderate/R40

model:
  voxel_size: [0.16, 0.16]
  point_widths: [64, 64]
  bev_stages:
    - {width: 64, stride: 1, convs: 3, neck_width: 128}
    - {width: 128, stride: 2, convs: 5, neck_width: 128}
    - {width: 256, stride: 2, convs: 5, neck_width: 128}
  bev_stride: 2
  head:
    box_weight: 2.5
    suppression:
      iou: 0.1

optimizer:
  lr: 0.01

trainer:
  max_epochs: 160
  check_val_every_n_epoch: 10

data:
  ignore: []
  feature_scaling: {intensity: [0.0, 1.0]}
  batch_size: 4
  paste:
    quota: {Car: 15, Cyclist: 10}
    on_ground: false
  augment:
    object_rotation: 0.157
    object_translation: [0.25, 0.25, 0.25]
    translation: 0.2
