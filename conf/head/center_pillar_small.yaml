# @package model.head
# The head of centerpoint_pillar_small.
defaults:
  - center_small@_here_
  - _self_

loss_weights: {height: 4.0}  # or boxes would drift to the mean height
