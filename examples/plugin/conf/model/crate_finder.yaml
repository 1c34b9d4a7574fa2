# @package _global_
model:
  _target_: pcdet_lite.models.CenterPoint
  voxel_size: [0.5, 0.5]
  point_widths: [16]
  relative_points: true
  bev_stages:
    - {width: 16, stride: 1, convs: 1, neck_width: 16}
  bev_stride: 1
  head:
    _target_: crates.FixedSizeHead
    _partial_: true  # the model adds the map's channels and the data
    side: 2.0

optimizer:
  lr: 0.02

trainer:
  max_epochs: 10
  check_val_every_n_epoch: 10
