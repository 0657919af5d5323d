"""The numba kernels of training. `layout` describes the arrays that they share."""
