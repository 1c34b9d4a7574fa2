# The KITTI 3D object benchmark, read in place.
_target_: pcdet_lite.data.Kitti
root: ???  # the folder that holds training/

classes: [Car, Pedestrian, Cyclist]
ignore: [Van, Person_sitting]  # as the benchmark does
features: [intensity]
point_range: [0.0, -39.68, -3.0, 69.12, 39.68, 1.0]
benchmark:
  _target_: pcdet_lite.metrics.KittiBenchmark
