# S3DIS, read in place. Area 5 validates.
_target_: pcdet_lite.data.S3DIS
root: ???  # the folder that holds Area_1 to Area_6

classes: [ceiling, floor, wall, beam, column, window, door, table, chair, sofa, bookcase, board, clutter]
features: [red, green, blue]
benchmark:
  _target_: pcdet_lite.metrics.SegmentationBenchmark
  name: s3dis
