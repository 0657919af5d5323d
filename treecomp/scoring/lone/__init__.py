"""Scores a lone tree."""
