# @package _global_
# Deformable KP-FCNN for minutes on a CPU. kpconv_small.yaml has the other keys.
defaults:
  - kpconv_small
  - _self_

model:
  stages:
    - {width: 32, blocks: 1, conv_width: 16}
    - {width: 64, blocks: 1, conv_width: 16}
    - {width: 96, blocks: 1, conv_width: 32}
    - {width: 128, blocks: 1, conv_width: 32, deform_radius: 4.0}
    - {width: 128, blocks: 1, conv_width: 48, deform_radius: 4.0}
  detach_offsets: true  # or the losses on the kernels' shapes would crowd out the classes' in the layers before
