# @package _global_
# CenterPoint on nuScenes with 0.075 m voxels, its best recipe: 20 class-balanced epochs, 16 frames a step.
defaults:
  - override /model: centerpoint
  - override /data: nuscenes

total_batch_size: 16
monitor: nuscenes/NDS

model:
  voxel_size: [0.075, 0.075, 0.2]

trainer:
  sync_batchnorm: true  # over the devices only: accumulated batches do not share their statistics

data:
  point_range: [-54.0, -54.0, -5.0, 54.0, 54.0, 3.0]
  feature_scaling: {intensity: [0.0, 1.0], time_lag: [0.0, 1.0]}
  batch_size: 4
  augment:
    rotation: 0.785
    scale: [0.9, 1.1]
    translation: 0.5
