kind: wandb
project: pcdet-lite
entity: null
name: null  # the run folder's
tags: []
mode: auto  # online when logged in, otherwise offline
