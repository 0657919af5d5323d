"""Turns a column of raw cells into numbers or category codes."""
