defaults:
  - command
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

ckpt: ???
output: ???  # such as model.onnx; for Autoware, a folder
format: onnx  # one graph from points to boxes; or autoware
input: null  # a scan on which to compare the result with the checkpoint; null generates one
score_threshold: null  # the model's own; best is each class's own, from validation
overwrite: false
data:
  point_range: null  # the model's own
  columns: null  # all the columns of an input that names none

# For Autoware only.
z_offset: 0.0  # added to a z of the training data, it gives the z in the node's frame
max_intensity: null  # the training data's value for the node's 255; null takes 1, 255 or 65535 from its statistics
