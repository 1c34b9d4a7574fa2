# @package model.head
# The head of centerpoint_small. center.yaml explains the keys.
_target_: pcdet_lite.nn.CenterHead
_partial_: true
groups: auto
velocity: auto
width: 32
branch_width: null
heading: axis
reach: 1
box_weight: 1.0
loss_weights: {size: 2.0, direction: 0.2, velocity: 0.2}
iou_loss: 2.0
iou_power: 1.0
suppression: {method: voting, iou: 0.1, radii: null, max_boxes: auto}
