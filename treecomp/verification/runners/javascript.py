"""Runs generated JavaScript in Node.js."""

import shutil

from treecomp.tree import Floats
from treecomp.verification.job import Job

TOOLS = ("node", "nodejs")


def run(job: Job) -> Floats:
    command = job.command(*TOOLS)
    shutil.copyfile(job.path, job.folder / "model.mjs")  # Node.js tells a module by its suffix
    job.write_driver("driver.mjs")
    return job.drive([*command, "driver.mjs"])
