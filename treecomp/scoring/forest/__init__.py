"""Scores a forest."""
