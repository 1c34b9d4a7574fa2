# @package _global_
# KP-FCNN with deformable kernels in its last two levels, at its published size. kpconv.yaml has the other keys.
defaults:
  - kpconv
  - _self_

model:
  stages:
    - {width: 128, blocks: 1}
    - {width: 256, blocks: 2}
    - {width: 512, blocks: 2}
    - {width: 1024, blocks: 2, deform_radius: 5.0}  # how far it looks, in cells
    - {width: 2048, blocks: 2, deform_radius: 5.0}

optimizer:
  final_factor: 4.64e-4  # a tenth every 150 epochs

trainer:
  max_epochs: 500

data:
  batch_size: 6
  epoch_size: 3000
