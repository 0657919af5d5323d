"""Trains one tree on a Spark frame that no machine holds. `rounds` is the way in."""
