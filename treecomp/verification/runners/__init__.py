"""One module for each language, under its name, which runs a file with its real toolchain."""

import importlib
from typing import Protocol, cast

from treecomp.tree import Floats
from treecomp.verification.job import Job


class Runner(Protocol):
    TOOLS: tuple[str, ...]  # the commands to try when no toolchain is named, best first

    def run(self, job: Job) -> Floats:
        """The file's row of answers for each record. `expected.py` says what a row holds."""


def runner_for(language: str) -> Runner:
    return cast(Runner, importlib.import_module(f"{__name__}.{language}"))
