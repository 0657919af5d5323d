"""Runs generated C on this machine, or on a simulated ATmega328P."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from treecomp.support.errors import TreecompError
from treecomp.support.files import read_text
from treecomp.tree import Floats
from treecomp.verification.job import Job, call

TOOLS = ("cc", "gcc", "clang")
_DEVICE = "atmega328p"
_CELLS_IN_FLASH = 2_000  # of four bytes each, which leaves three quarters of it for the model


def run(job: Job) -> Floats:
    job = replace(job, path=_source_of(job), toolchain=job.toolchain or os.environ.get("CC"))
    compiler, *flags = job.command(*TOOLS)
    if Path(compiler).name.startswith("avr-"):
        return _run_on_device(job, compiler, flags)
    text_bytes = sum(4 * len(str(each)) + 1 for each in job.records.values)
    job.write_driver("driver.c", text_bytes=text_bytes, offers=_offers(job), on_device=False)
    build = [compiler, "-O1", *flags, "-include", str(job.path)]
    call([*build, "driver.c", "-o", "driver"], job.folder)
    return job.drive([str(job.folder / "driver")])


def _source_of(job: Job) -> Path:
    """A header that only declares stands for the source beside it."""
    beside = job.path.with_suffix(".c")
    only_declares = not re.search(r"_predict\(.*\)\n\{", job.text)
    return beside if only_declares and beside.is_file() else job.path


def _offers(job: Job) -> set[str]:
    """The functions that the file has. One from an earlier treecomp lacks some."""
    files = filter(Path.is_file, (job.path, job.path.with_suffix(".h")))
    return {name for path in files for name in re.findall(r"(\w+)\(const ", read_text(path))}


def _run_on_device(job: Job, compiler: str, flags: list[str]) -> Floats:
    """The records go into the simulated flash, a few at a time, and answers out by the UART."""
    simulator = shutil.which("simavr")
    if not simulator:
        raise TreecompError("verifying on a simulated ATmega328P needs simavr, which was not found")
    build = [compiler, f"-mmcu={_DEVICE}", "-std=gnu99", "-Os", *flags, "-include", str(job.path)]
    step = max(1, _CELLS_IN_FLASH // max(1, len(job.program.inputs)))
    words: list[str] = []
    for first in range(0, len(job.records), step):
        cells = job.records.read[first : first + step]
        if job.program.fixed:
            cells = np.nan_to_num(cells, nan=np.iinfo(job.program.number_type).min)
        cells = cells.astype(np.int32 if job.program.fixed else np.float32)
        bits = cells.view(np.uint32).ravel().tolist()
        job.write_driver("driver.c", bits=bits, n_records=len(cells), offers=(), on_device=True)
        call([*build, "driver.c", "-o", "driver.elf"], job.folder)
        printed = call([simulator, "-m", _DEVICE, "-f", "16000000", "driver.elf"], job.folder)
        words += re.findall(r"=([0-9a-f]{8})", printed)
    return job.shaped(np.frombuffer(bytes.fromhex("".join(words)), ">f4").astype(np.float64))
