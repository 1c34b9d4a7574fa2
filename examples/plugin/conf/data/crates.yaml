_target_: crates.Crates
count: 20

augment:
  rotation: 0.0
