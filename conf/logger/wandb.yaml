kind: wandb
project: pcdet-lite
entity: null
name: null  # the run folder's
tags: []
mode: auto  # online when logged in, otherwise offline
upload_best: false  # best.ckpt, as an artifact
