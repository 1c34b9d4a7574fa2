# @package _global_
# Deformable KP-FCNN on S3DIS, as its authors train it: 500 epochs of 500 steps, 6 spheres a step.
# Unlike theirs, a sphere is cut from one room: the rooms of an area are not joined.
defaults:
  - override /model: kpconv_deform
  - override /data: s3dis

total_batch_size: 6
monitor: s3dis/mIoU

model:
  cell_size: 0.03
  sphere_radius: 1.2
  height_scale: 1.0

data:
  feature_scaling: {red: [0.0, 255.0], green: [0.0, 255.0], blue: [0.0, 255.0]}
  augment:
    drop_features: 0.2
