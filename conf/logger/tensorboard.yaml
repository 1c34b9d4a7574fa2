# Needs the `tensorboard` extra.
kind: tensorboard
