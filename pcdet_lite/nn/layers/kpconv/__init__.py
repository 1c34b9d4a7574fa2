"""Kernel point convolution (Thomas et al., 2019), its blocks, and the pyramid that they work on."""
