# SemanticKITTI's single-scan task, read in place.
_target_: pcdet_lite.data.SemanticKitti
root: ???  # the folder that holds sequences/

classes: [car, bicycle, motorcycle, truck, other-vehicle, person, bicyclist, motorcyclist, road, parking, sidewalk,
          other-ground, building, fence, vegetation, trunk, terrain, pole, traffic-sign]
features: [intensity]
benchmark:
  _target_: pcdet_lite.metrics.SegmentationBenchmark
  name: semantickitti
