# @package _global_
# Searches for the best `monitor`. Needs the `optuna` extra. Type further ranges, such as "data.batch_size=choice(2,4)".
defaults:
  - override /hydra/sweeper: optuna

hydra:
  mode: MULTIRUN
  sweeper:
    direction: maximize  # turned round when `monitor` is an error
    n_trials: 20
    n_jobs: 1  # trials handed to the launcher at a time
    max_failure_rate: 1.0
    sampler:
      seed: 0  # so that a resumed sweep draws the same trials
    params:
      ++optimizer.lr: tag(log, interval(0.0003, 0.03))
