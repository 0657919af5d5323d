"""The numba kernels of training. `records` describes the arrays that they share."""
