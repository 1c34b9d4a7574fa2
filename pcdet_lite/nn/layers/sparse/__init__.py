"""Sparse convolution as layers, on our kernels or on spconv's."""
