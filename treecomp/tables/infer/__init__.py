"""Decides at training what each column holds."""
