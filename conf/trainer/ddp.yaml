# One process for each GPU. To try it without GPUs, add trainer.devices=2.
defaults:
  - default

devices: auto
strategy: ddp
