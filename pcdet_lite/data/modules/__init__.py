"""The LightningDataModules, and how they turn a draw into a training example."""
