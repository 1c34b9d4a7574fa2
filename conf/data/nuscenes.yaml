# nuScenes, read in place from its tables. Sampling, pasting and augmentation are CenterPoint's.
_target_: pcdet_lite.data.NuScenes
root: ???  # the folder that holds samples/ and v1.0-trainval/ or v1.0-mini/
version: auto  # the folder of tables
sweeps: 10  # scans in a frame, the key frame included

classes: [car, truck, construction_vehicle, bus, trailer, barrier, motorcycle, bicycle, pedestrian, traffic_cone]
features: [intensity, time_lag]
point_range: [-51.2, -51.2, -5.0, 51.2, 51.2, 3.0]
chips: false  # their index would copy every sweep ten times
sampler: balanced  # CBGS
paste:
  quota:
    car: 2
    truck: 3
    construction_vehicle: 7
    bus: 4
    trailer: 6
    barrier: 2
    motorcycle: 6
    bicycle: 6
    pedestrian: 2
    traffic_cone: 2
  on_ground: false
augment:
  flip_x: 0.5
  rotation: 0.3925
benchmark:
  _target_: pcdet_lite.metrics.NuScenesBenchmark
