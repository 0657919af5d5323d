"""Runs generated Python in an interpreter that can see no packages."""

import sys

from treecomp.tree import Floats
from treecomp.verification.job import Job

TOOLS = (sys.executable,)


def run(job: Job) -> Floats:
    command = job.command(*TOOLS)
    job.write_driver("driver.py")
    return job.drive([*command, "-I", "-S", "driver.py", str(job.path)])
