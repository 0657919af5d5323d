"""Checks a generated file by running it, with its real toolchain, against the reference walk."""
