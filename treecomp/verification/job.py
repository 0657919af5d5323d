"""What the runners share: the job, the raw form of each cell, and calling a tool."""

import math
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from treecomp.codegen.program import Program
from treecomp.codegen.rendering import render
from treecomp.features import Category, Feature
from treecomp.support.errors import TreecompError
from treecomp.tree import Floats
from treecomp.verification.expected import NO_SUCH_CLASS, Expectations

if TYPE_CHECKING:
    from treecomp.verification.engines import Engines


class BrokenFileError(Exception):
    """The file does not build or run. That is a finding, where an absent tool is a refusal."""


@dataclass(frozen=True)
class Job:
    program: Program
    path: Path  # absolute
    text: str
    # A column for each of the file's inputs: numbers, or places among its `raw_values`.
    cells: Floats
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
        raw = [raw_values(column.feature) for column in self.program.inputs]
        more |= {"job": self, "raw": raw, "no_such_class": NO_SUCH_CLASS}
        text = render(f"verification/{name}.j2", self.program, **more)
        (self.folder / name).write_text(text, encoding="utf-8")

    def drive(self, command: Sequence[str]) -> Floats:
        """Runs a driver, which reads the file `cells` and writes the file `answers`."""
        self.cells.tofile(self.folder / "cells")
        call(command, self.folder)
        answers = self.folder / "answers"
        return self.shaped(np.fromfile(answers) if answers.exists() else np.empty(0))

    def shaped(self, answers: Floats) -> Floats:
        if answers.size != len(self.cells) * self.width:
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


def raw_values(feature: Feature) -> list[Category | None]:
    """A categorical input's value for each code, then a second way to write a missing one."""
    if not feature.is_categorical:
        return []
    numbers = count(2)
    strangers = numbers if feature.is_numbered else (f"unseen {number}" for number in numbers)
    unseen = next(each for each in strangers if each not in feature.codes)
    return [*feature.categories, None, unseen, math.nan if feature.is_numbered else ""]


def call(command: Sequence[str], folder: Path, **options: Any) -> str:
    """Gives all that a tool printed. Its failure is taken for the file's."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(command, cwd=folder, check=False, **streams | options)
    printed: str = done.stdout.decode(errors="replace")
    if done.returncode:
        status = f"{command[0]} ended with status {done.returncode}"
        raise BrokenFileError(shortened(printed) or status)
    return printed


def shortened(message: str) -> str:
    lines = [line[:200] for line in message.strip().splitlines()]
    return "\n".join(lines if len(lines) <= 12 else [*lines[:6], "…", *lines[-5:]])
