# @package _global_
# CenterPoint on voxels, at its published size. Lengths are the data's, divided by data.length_scale.
model:
  _target_: pcdet_lite.models.CenterPoint
  voxel_size: auto  # [x, y, z], or [x, y] for pillars
  grid_cells: [1024, 40]  # for `auto`: the most cells across a square range, and up it
  point_widths: []  # a network over each voxel's points; with none, a voxel is their mean
  relative_points: false  # give the network offsets within a voxel in place of x and y
  sparse_stages:  # a convolution, then residual blocks; triples are x, y, z
    - {width: 16, blocks: 2}
    - {width: 32, blocks: 2, stride: [2, 2, 2]}
    - {width: 64, blocks: 2, stride: [2, 2, 2]}
    - {width: 128, blocks: 2, stride: [2, 2, 2], pad_z: false}
    - {width: 128, kernel: [1, 1, 3], stride: [1, 1, 2], pad_z: false}
  bev_stages:  # a strided convolution, then `convs` more
    - {width: 128, stride: 1, convs: 5, neck_width: 256}
    - {width: 256, stride: 2, convs: 5, neck_width: 256}
  bev_stride: 1  # the neck brings every stage to this
  head:
    _target_: pcdet_lite.nn.CenterHead
    _partial_: true
    groups: auto  # lists of classes that share their box outputs and suppress each other
    velocity: auto
    width: 64
    branch_width: 64  # of each output's own two convolutions; null gives all outputs by one 1×1 convolution
    heading: vector  # or axis
    reach: 0  # cells this far from a centre learn its box too
    box_weight: 0.25
    loss_weights: {velocity: 0.2}  # 1 by default: heatmap, offset, height, size, angle, direction, velocity
    suppression:
      method: rotated  # or voting, or circle
      iou: 0.2
      radii: null  # circle: one for each group; null is the better box's shorter side
      max_boxes: auto
  score_threshold: 0.1

optimizer:
  lr: 0.001

trainer:
  max_epochs: 20
  check_val_every_n_epoch: 5
