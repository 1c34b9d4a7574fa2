# What all the commands share. The run folder is ours to make, so Hydra writes nothing.
plugins: []  # modules of your own, whose classes a checkpoint may name

hydra:
  run:
    dir: .
  output_subdir: null
  job:
    chdir: false
  help:
    header: "pcdet-lite ${hydra.job.config_name} [key=value ...]"
    footer: ""
