# @package _global_
# Learn four frames by heart. A score that stays low points to the labels or the settings, not to a lack of data.
overfit_frames: 4
total_batch_size: null

trainer:
  max_epochs: 4
  check_val_every_n_epoch: 1

data:
  batch_size: 2
  epoch_size: 200
  chips: auto  # a new cover each epoch is an augmentation too
  paste:
    quota: 0
  augment:
    object_rotation: 0.0
    object_translation: 0.0
    object_scale: [1.0, 1.0]
    flip_x: 0.0
    flip_y: 0.0
    rotation: 0.0
    scale: [1.0, 1.0]
    translation: 0.0
    stretch: [1.0, 1.0]
    noise: 0.0
    drop_features: 0.0
