defaults:
  - command
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

ckpt: ???
input: ???  # a point file, or a folder of them
output: ???  # a folder
format: null  # boxes: txt, or a labelling program's (docs/formats.md). Point labels: label or las; null is both
score_threshold: null  # the model's own, which evaluate uses too; best is each class's own, from validation
tile: null  # cover all of a scene, not only the range; null does so after training on chips
overwrite: false  # replace earlier results; labels and scans are never replaced
device: auto
data:
  columns: null  # all the columns of files that name none, such as [x, y, z, intensity, ring]
