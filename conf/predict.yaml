defaults:
  - command
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

ckpt: ???
input: ???  # a point file, a recording, or a folder of either
output: ???  # a folder
format: null  # boxes: txt, mcap or a labelling program's (docs/formats.md). Point labels: label, las or mcap
score_threshold: null  # the model's own, which evaluate uses too; best is each class's own, from validation
tile: null  # cover all of a scene, not only the range; null does so after training on chips
tta: false  # merge mirrored views, for two to four times the time
track: false  # give each object an id, through a recording or a folder of scans
rate: null  # scans a second, where their stamps or names give no times
topic: null  # needed if a recording has several cloud topics
every: 1  # take each Nth scan
save_scans: false  # write the scans too, where the format's program looks for them
report: false  # also write report.html, which shows the first scans and their results
overwrite: false  # replace earlier results; labels and scans are never replaced
device: auto
data:
  columns: null  # all the columns of files that name none, such as [x, y, z, intensity, ring]
