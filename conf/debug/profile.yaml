# @package _global_
# A few steps under torch's profiler: a table of the costliest ops, and a trace, in the run's profile/ folder.
trainer:
  profiler: pytorch  # or simple, for the time in each of Lightning's hooks
  max_steps: 10
  limit_val_batches: 0  # or the table would be that of the validation
