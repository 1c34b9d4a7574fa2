# @package model.head
# CenterPoint's published head.
_target_: pcdet_lite.nn.CenterHead
_partial_: true  # the model adds the map's channels and the data
groups: auto  # lists of classes that share their box outputs and suppress each other; null is one group
velocity: auto
width: 64
branch_width: 64  # of each output's own two convolutions; null gives all outputs by one 1×1 convolution
heading: vector  # or axis
reach: 0  # cells this far from a centre learn its box too
box_weight: 0.25
loss_weights: {velocity: 0.2}  # 1 by default: heatmap, offset, height, size, angle, direction, velocity, quality
iou_loss: null  # the weight of a loss on the box's IoU
iou_power: null  # predict each box's IoU, and multiply its score by this power of it
suppression:
  method: rotated  # or voting, or circle
  iou: 0.2
  radii: null  # circle: one for each group; null is the better box's shorter side
  max_boxes: auto
