"""Turn the checkpoints of other toolboxes into ours."""
