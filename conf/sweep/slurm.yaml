# @package _global_
# Each job in a Slurm allocation of its own. Needs the `submitit` extra.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  mode: MULTIRUN
  launcher:
    name: pcdet-lite
    nodes: ${trainer.num_nodes}
    tasks_per_node: ${trainer.devices}
    gpus_per_node: ${trainer.devices}
    cpus_per_task: 8
    timeout_min: 720
    signal_delay_s: 120  # this long before its time is up, a job saves and is requeued...
    max_num_timeout: 20  # ...at most this often
