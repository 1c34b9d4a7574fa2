# @package _global_
# The KPConv encoder at its published size, under 3DSSD's candidate layer and head. No paper has this pairing.
model:
  _target_: pcdet_lite.models.KPConvDetector
  stages:  # one for each level, whose cells are twice as wide as the last's
    - {width: 128, blocks: 1}
    - {width: 256, blocks: 2}
    - {width: 512, blocks: 2}
    - {width: 1024, blocks: 2}
    - {width: 2048, blocks: 1}
  cell_size: 0.06  # of the first level
  max_points: 65536  # cells in a cloud; a fuller one is thinned
  neighbor_limits: auto  # one for each level
  height_scale: auto  # the network sees z over this
  seed_level: 3  # the decoder comes back to this level, counted from 0
  foreground_points: 1024  # of its points, those that look most like parts of objects
  seeds: 256  # spread among them; each is shifted to a candidate, which gives one box
  shift_width: 128
  max_shift: [3.0, 3.0, 2.0]
  candidate_scales:
    - {radius: 4.8, neighbors: 16, widths: [256, 256, 512]}
    - {radius: 6.4, neighbors: 32, widths: [256, 512, 1024]}
  head_widths: [512, 128]
  loss_weights: {score: 6.0, direction: 0.2, corner: 0.05}
  suppression: {method: voting, iou: 0.05, max_boxes: 100}
  score_threshold: 0.05

optimizer:
  lr: 0.003

trainer:
  max_epochs: 80
  check_val_every_n_epoch: 10
  gradient_clip_val: 10.0

data:
  batch_size: 2
