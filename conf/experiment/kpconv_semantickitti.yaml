# @package _global_
# Rigid KP-FCNN on SemanticKITTI, as its authors train it: 800 epochs of 500 steps, 8 spheres a step.
defaults:
  - override /model: kpconv
  - override /data: semantickitti

total_batch_size: 8
monitor: semantickitti/mIoU
monitor_frames: 200  # all 4,071 take as long as the 50 epochs between two validations

model:
  cell_size: 0.06
  sphere_radius: 4.0
  height_scale: 1.0

data:
  features: []
  ground_height: -1.73  # the road, about which scans are stretched
  sampler: balanced
  augment:
    stretch: [0.8, 1.2]
