"""Builds generated Go as a package of a throwaway module, and runs it."""

import os
import re

from treecomp.tree import Floats
from treecomp.verification.job import Job, call

TOOLS = ("go",)
# Nothing is fetched, and no workspace or cross-compiling setting of the caller's applies.
_SETTINGS = {"GO111MODULE": "on", "GOPROXY": "off", "GOWORK": "off", "GOOS": "", "GOARCH": ""}


def run(job: Job) -> Floats:
    go, *flags = job.command(*TOOLS)
    (job.folder / "model").mkdir()
    # A package called main could not be imported.
    text = re.sub(r"(?m)^package \w+", "package model", job.text, count=1)
    (job.folder / "model" / "model.go").write_text(text, encoding="utf-8")
    (job.folder / "go.mod").write_text("module driver\n\ngo 1.18\n")
    job.write_driver("driver.go")
    build = [go, "build", "-buildvcs=false", "-ldflags=-s -w", *flags, "-o", "driver", "."]
    call(build, job.folder, env=os.environ | _SETTINGS)
    return job.drive([str(job.folder / "driver")])
