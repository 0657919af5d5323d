"""Batch scoring: trees as packed arrays, and the numba kernels that walk them."""
