"""Data augmentation: geometric transforms and ground-truth sampling."""
