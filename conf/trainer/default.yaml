# Arguments of Lightning's Trainer. Any other can be set too, such as trainer.val_check_interval=100.
accelerator: auto
devices: 1
num_nodes: 1
strategy: auto
sync_batchnorm: false
precision: 32-true  # or bf16-mixed, or 16-mixed on a GPU
max_epochs: 20
max_steps: -1
max_time: null  # such as 00:00:15:00; the schedule then fits that time
accumulate_grad_batches: 1
gradient_clip_val: 35.0
check_val_every_n_epoch: 1
limit_train_batches: null
limit_val_batches: null
num_sanity_val_steps: 0
log_every_n_steps: 10
enable_progress_bar: true
