defaults:
  - command
  - _self_
  - shared_data@data
  - trainer: default
  - data: null  # the checkpoint's
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

ckpt: null  # a checkpoint to run over the split
results: null  # or a folder of KITTI result files to score
split: val
tile: null  # cover all of a scene, not only the range; null does so after training on chips
tta: false  # merge mirrored views, for two to four times the time
track: false  # also track the detections, and score the tracks against the labels' ids
score_threshold: null  # that confirms a track; null is each class's best from validation
rate: null  # scans a second, where their names give no times
report: true  # write report.html into the run folder
run_dir: runs/${now:%Y-%m-%d_%H-%M-%S}
