"""The jobs: train, evaluate, predict and check."""
