"""KPConv networks: KP-FCNN for segmentation, and its encoder under a detection head."""
