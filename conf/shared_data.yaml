# The keys under `data` that every dataset has. `auto` is derived from the training split, and saved with the run.
splits:  # sequences, frame ids, globs or list files; null is the dataset's own
  train: null
  val: null
  test: null

classes: auto  # what to learn; boxes of other classes are dropped
class_map: null  # renames and merges, such as {Van: Car}
ignore: []  # classes that count neither as objects nor as background
features: auto  # input columns beside xyz
feature_scaling: auto  # name: [mean, spread]

point_range: auto  # [x_min, y_min, z_min, x_max, y_max, z_max]
recentre: false  # move each cloud to its own centre, where the origin is no sensor
ground_height: 0.0  # taken from z...
length_scale: 1.0  # ...before lengths are divided by this; both are undone on output

chips: auto  # train a detector on windows around the objects; auto does so for scenes that no model can hold
chip_size: auto
negative_chips: auto  # for each frame and epoch; auto is a quarter of its positive chips, and at least one
mine_every: 2  # epochs between searches for false positives to put them on; 0 is never

paste:
  quota: auto  # objects of each class to fill a frame up to: a number, or one for each class. 0 is off.
  min_points: 5
  on_ground: true  # stand them on the road plane, or on the lowest points around
  turn: 0.0  # move them around the sensor by up to this many radians
  off_for: 0.0  # the share of the run's steps, at its end, without pasting
augment:  # its lengths are multiplied by length_scale
  object_rotation: 0.0  # ± radians
  object_translation: 0.0  # σ in x and y, or [σx, σy, σz]
  object_scale: [1.0, 1.0]  # drawn for each side
  flip_x: 0.0  # probability; auto is 0.5 if the range lies evenly around 0
  flip_y: 0.5
  rotation: 0.785  # ± radians
  scale: [0.95, 1.05]
  translation: 0.0  # σ in x, y and z
  stretch: [1.0, 1.0]  # a further scale, drawn for each axis
  noise: 0.0  # σ for each point
  drop_features: 0.0  # probability of setting all of an example's features to 0
transforms: []  # your own, each with a _target_; they run after `augment`

sampler: uniform  # or balanced
batch_size: 4  # per device
epoch_size: null  # draws over all devices; null is the sampler's own length
num_workers: auto
cache_dir: null  # your user cache folder
benchmark: null  # a public protocol, scored beside val/mAP
