defaults:
  - command
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

ckpt: ???  # the other toolbox's checkpoint
config: null  # the config that it was trained with, unless the checkpoint holds it
output: ???  # the checkpoint to write, such as pretrained.ckpt
overwrite: false

# For KPConv-PyTorch only.
neighbor_limits: null  # for each level, as its calibration printed them
classes: null  # the outputs' names, if they are not those of SemanticKITTI or S3DIS
