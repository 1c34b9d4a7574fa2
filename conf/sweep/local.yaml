# @package _global_
# submitit without a cluster: all the jobs at once, on this machine. Needs the `submitit` extra.
defaults:
  - override /hydra/launcher: submitit_local

hydra:
  mode: MULTIRUN
  launcher:
    gpus_per_node: 0  # the jobs see only the first so many, and share them
    timeout_min: 10080
