# Later entries win, and the command line wins over all.
defaults:
  - command
  - _self_
  - shared_data@data
  - trainer: default
  - logger: wandb
  - model: 3dssd_small
  - data: demo
  - experiment: null
  - sweep: null
  - debug: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
run_dir: runs/${now:%Y-%m-%d_%H-%M-%S}
resume: null  # a checkpoint to continue, or `auto` for the one in run_dir
init_from: null  # a checkpoint whose weights start a new run; with no model=, its network comes along
checkpoint_every: null  # steps; last.ckpt is also saved after every epoch
monitor: val/mAP  # picks best.ckpt, and ranks a sweep
monitor_frames: null  # validate on only this many frames while training; the final scores cover all
patience: null  # stop after this many validations in which `monitor` has not improved
overfit_frames: null  # train on this many frames, and validate on the same
tf32: true  # on a GPU, multiply in TensorFloat-32 while training, but for raw coordinates
compile: false  # run the dense stages through torch.compile
report: true  # write report.html into the run folder
total_batch_size: null  # over all devices, reached by accumulating gradients

hydra:
  callbacks:
    sweeping:
      _target_: pcdet_lite.cli.main.Sweeping
  sweep:
    dir: ${run_dir}
    subdir: ${hydra.job.num}
