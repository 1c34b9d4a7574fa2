"""The calls into the CUDA driver."""
