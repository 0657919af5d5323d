"""What the runners share: the job, the files that a driver reads, and calling a tool."""

import json
import math
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from treecomp.codegen.program import Program
from treecomp.codegen.rendering import render
from treecomp.features import EXACT_WHOLE
from treecomp.support.errors import TreecompError
from treecomp.tree import Floats
from treecomp.verification.expected import NO_SUCH_CLASS, Expectations
from treecomp.verification.raw_records import AS_READ, Raw, Records

if TYPE_CHECKING:
    from treecomp.verification.engines import Engines


class BrokenFileError(Exception):
    """The file does not build or run. That is a finding, where an absent tool is a refusal."""


@dataclass(frozen=True)
class Job:
    program: Program
    path: Path  # absolute
    text: str
    records: Records  # with a column for each of the file's inputs
    toolchain: str | None
    folder: Path  # for scratch files
    engines: "Engines | None"  # any that the caller keeps running between checks

    @property
    def width(self) -> int:
        return len(Expectations(self.program).names)

    def command(self, *defaults: str) -> list[str]:
        """The toolchain that was asked for, or else the first of the defaults that is installed."""
        commands = [_words(self.toolchain)] if self.toolchain else [[each] for each in defaults]
        for name, *flags in filter(None, commands):
            if found := shutil.which(name):
                return [str(Path(found).absolute()), *flags]
        raise TreecompError(
            f"verifying {self.path.name} needs {self.toolchain or defaults[0]}, which was not "
            "found; install it, or name another with --toolchain"
        )

    def write_driver(self, name: str, **more: Any) -> None:
        more = {"job": self, "n_records": len(self.records), "no_such_class": NO_SUCH_CLASS} | more
        text = render(f"verification/{name}.j2", self.program, **more)
        (self.folder / name).write_text(text, encoding="utf-8")

    def drive(self, command: Sequence[str], **options: Any) -> Floats:
        """Runs a driver, which writes its rows of float64 to the file `answers`.

        For each cell, row after row, it finds two float64 in `cells`: the number or code, and a
        pick, which unless it is negative is the place of a raw cell to give instead.
        A typed language has those in `texts`, each ended by a NUL, and any other in `values.json`.
        """
        records, picks = self.records, self.records.picks
        if self.program.language.constants:
            texts = [
                each if type(each) is str and "\0" not in each else None for each in records.values
            ]
            is_text = np.array([*(each is not None for each in texts), False])
            picks = np.where(is_text[picks], picks, AS_READ)
            joined = "".join(f"{each or ''}\0" for each in texts)
            (self.folder / "texts").write_bytes(joined.encode(errors="replace"))
        else:
            (self.folder / "values.json").write_text(json.dumps([*map(_json, records.values)]))
        np.stack((records.read, picks), axis=-1).tofile(self.folder / "cells")
        call(command, self.folder, **options)
        answers = self.folder / "answers"
        return self.shaped(np.fromfile(answers) if answers.exists() else np.empty(0))

    def shaped(self, answers: Floats) -> Floats:
        if answers.size != len(self.records) * self.width:
            raise BrokenFileError("it did not give one answer for each record")
        return answers.reshape(-1, self.width)


def _words(command: str) -> list[str]:
    """Spaces part words unless quoted. A backslash escapes nothing, since paths hold them."""
    if shutil.which(command):
        return [command]
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
    try:
        return list(lexer)
    except ValueError as error:
        raise TreecompError(f"cannot read the toolchain's command: {error}") from None


def _json(value: Raw) -> Any:
    """A number that JSON cannot carry goes as its text, in a list."""
    if isinstance(value, float) and not math.isfinite(value):
        return [json.dumps(value)]
    return [str(value)] if isinstance(value, int) and abs(value) >= EXACT_WHOLE else value


def call(command: Sequence[str], folder: Path, given: bytes = b"", **options: Any) -> str:
    """Gives all that a tool printed. Its failure is taken for the file's."""
    options |= {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(command, cwd=folder, input=given, check=False, **options)
    printed: str = done.stdout.decode(errors="replace")
    if done.returncode:
        status = f"{command[0]} ended with status {done.returncode}"
        raise BrokenFileError(shortened(printed) or status)
    return printed


def shortened(message: str) -> str:
    lines = [line[:200] for line in message.strip().splitlines()]
    return "\n".join(lines if len(lines) <= 12 else [*lines[:6], "…", *lines[-5:]])
