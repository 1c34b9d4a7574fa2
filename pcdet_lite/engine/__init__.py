"""What surrounds Lightning's Trainer in a run: devices, ranks, the run folder and resuming."""
