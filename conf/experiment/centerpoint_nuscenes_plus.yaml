# @package _global_
# centerpoint_nuscenes_fine with what later work added: a predicted IoU and a loss on it, the last quarter of the run
# without pasting, and an average of the weights. Evaluate it with tta=true.
defaults:
  - centerpoint_nuscenes_fine
  - _self_

model:
  head:
    iou_loss: 2.0
    iou_power: 1.0

optimizer:
  average: 0.999

data:
  paste:
    off_for: 0.25
