"""A module for each language, under its name, which runs a file with its real toolchain.

Each has `TOOLS`, the commands to try by default, and `run(job)`, which gives the rows of answers.
"""

from importlib import import_module
from types import ModuleType


def runner_for(language: str) -> ModuleType:
    return import_module(f"{__name__}.{language}")
