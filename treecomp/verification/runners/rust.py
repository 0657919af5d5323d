"""Builds generated Rust as a module of a small program, and runs it."""

import shutil

from treecomp.tree import Floats
from treecomp.verification.job import Job, call

TOOLS = ("rustc",)
_WORTH_OPTIMISING = 3_000_000  # steps down the trees, which take as long as optimising does


def run(job: Job) -> Floats:
    rustc, *flags = job.command(*TOOLS)
    shutil.copyfile(job.path, job.folder / "model.rs")
    job.write_driver("driver.rs")
    steps = len(job.records) * sum(tree.depth for tree in job.program.forest.trees)
    level = [] if flags else [f"-Copt-level={int(steps > _WORTH_OPTIMISING)}"]
    edition = ["--edition=2021"] * (not any(flag.startswith("--edition") for flag in flags))
    call([rustc, *edition, *level, *flags, "driver.rs", "-o", "driver"], job.folder)
    return job.drive([str(job.folder / "driver")])
