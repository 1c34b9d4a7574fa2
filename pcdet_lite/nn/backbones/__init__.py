"""Backbones: sparse 3D, bird's-eye view, PointNet++ and KPConv."""
