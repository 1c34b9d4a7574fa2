# @package _global_
# 3DSSD on KITTI's cars, as mmdetection3d trains it: 160 passes over the train split, 16 frames a step.
defaults:
  - override /model: 3dssd
  - override /data: kitti

total_batch_size: 16
monitor: kitti/Car/3d/moderate/R40

model:
  num_points: 16384

data:
  classes: [Car]
  ignore: []
  point_range: [0.0, -40.0, -5.0, 70.0, 40.0, 3.0]
  feature_scaling: {intensity: [0.0, 1.0]}
  batch_size: 4
  paste:
    quota: 15
    on_ground: false
  augment:
    object_rotation: 1.047
    object_translation: 1.0
    scale: [0.9, 1.1]
