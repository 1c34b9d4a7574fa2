# @package _global_
# Rigid KP-FCNN on SemanticKITTI, as its authors train it: 800 epochs of 500 steps, 8 spheres a step.
defaults:
  - override /model: kpconv
  - override /data: semantickitti

total_batch_size: 8
monitor: semantickitti/mIoU

model:
  cell_size: 0.06
  sphere_radius: 4.0
  height_scale: 1.0

data:
  features: []
  sampler: balanced
  augment:
    stretch: [0.8, 1.2]
