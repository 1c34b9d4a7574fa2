# @package _global_
# CenterPoint on nuScenes with 0.2 m pillars: 20 class-balanced epochs, 16 frames a step.
# It has mmdetection3d's one point layer (49.1 mAP). The authors' two (50.3 mAP) are model.point_widths=[64,64].
defaults:
  - override /model: centerpoint_pillar
  - override /data: nuscenes

total_batch_size: 16
monitor: nuscenes/NDS

model:
  voxel_size: [0.2, 0.2]

data:
  feature_scaling: {intensity: [0.0, 1.0], time_lag: [0.0, 1.0]}
  batch_size: 4
