"""Builds generated Java with javac, and runs it on the virtual machine that lies beside that."""

import shutil
from pathlib import Path

from treecomp.codegen.languages.java import JavaProgram
from treecomp.tree import Floats
from treecomp.verification.job import Job, call

TOOLS = ("javac",)
_QUICK_START = ("-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")


def run(job: Job) -> Floats:
    program = job.program
    assert isinstance(program, JavaProgram)
    javac, *flags = job.command(*TOOLS)
    source = f"{program.options.class_name}.java"
    shutil.copyfile(job.path, job.folder / source)
    job.write_driver("driver.java")
    (job.folder / "driver.java").rename(job.folder / "TreecompDriver.java")
    names = [column.feature.name for column in program.inputs]
    for file, texts in (("names", names), ("labels", program.forest.classes or ())):
        joined = "\0".join(str(text).replace("\0", "\uffff") for text in texts)
        (job.folder / file).write_bytes(joined.encode())
    build = [javac, *(f"-J{flag}" for flag in _QUICK_START), "-proc:none", *flags, "-d", "."]
    call([*build, "-cp", ".", source, "TreecompDriver.java"], job.folder)
    java = shutil.which("java", path=Path(javac).resolve().parent) or "java"
    return job.drive([java, *_QUICK_START, "-cp", ".", "TreecompDriver"])
