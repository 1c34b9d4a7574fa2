# Generated street scenes: nothing to download.
_target_: pcdet_lite.data.Demo
train_frames: 200
val_frames: 24

point_range: [-28.8, -28.8, -3.0, 28.8, 28.8, 3.0]
epoch_size: null
augment:
  flip_x: 0.5
  rotation: 3.142
