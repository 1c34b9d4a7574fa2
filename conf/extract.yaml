defaults:
  - command
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

input: ???  # a ROS 1 bag, a ROS 2 folder, an MCAP file, or a folder of them
output: ???  # a folder
topic: null  # needed if there are several cloud topics
every: 1  # take each Nth scan
overwrite: false  # replace the scans of an earlier run
