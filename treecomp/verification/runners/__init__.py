"""One module for each language, which runs a generated file with its real toolchain."""
