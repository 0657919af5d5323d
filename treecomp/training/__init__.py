"""Datasets in, trees out. `fitting.fit` is the way in, and `settings` declares the options."""
