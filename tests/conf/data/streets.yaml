_target_: tests.hazards.Streets
point_range: [-20.0, -20.0, -3.0, 20.0, 20.0, 3.0]
epoch_size: 8
