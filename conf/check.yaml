# With no data, the installation is checked.
defaults:
  - command
  - _self_
  - shared_data@data
  - model: null  # also shows what this model would choose
  - data: null
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

report: true  # write report.html into the run folder
run_dir: runs/${now:%Y-%m-%d_%H-%M-%S}  # for the report and the pictures
