"""What all ops share: argument checks, dispatch by device, and compiling and launching CUDA kernels."""
