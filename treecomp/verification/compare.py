"""Reads a file's header, runs the file on records, and finds the smallest on which it is wrong."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from treecomp.codegen.header import read_stamp
from treecomp.codegen.languages import language_of, suffixes
from treecomp.codegen.program import Program
from treecomp.codegen.rendering import program_for
from treecomp.support.errors import TreecompError
from treecomp.support.files import read_text
from treecomp.support.text import counted
from treecomp.tree import Floats, Forest
from treecomp.verification.expected import STRANGE_LABEL, Expectations
from treecomp.verification.job import BrokenFileError, Job
from treecomp.verification.probes import derive
from treecomp.verification.raw_records import Part, RecordColumn, Records, clean_column
from treecomp.verification.runners import runner_for
from treecomp.verification.untidy import respelled

if TYPE_CHECKING:
    from treecomp.verification.engines import Engines


@dataclass(frozen=True)
class Mismatch:
    record: dict[str, Any]  # its raw cells, with None for a missing one
    what: str  # "prediction", "rule", or a probability or score
    expected: Any  # None for a refused record
    found: Any  # None for a refusal or an error

    def __str__(self) -> str:
        given = {name: value for name, value in self.record.items() if value is not None}
        others = ", with every other column missing" if len(given) < len(self.record) else ""
        record = f"{given}{others}" if given else "a record with every column missing"
        words = {None: "no answer", STRANGE_LABEL: STRANGE_LABEL}
        expected, found = (words.get(each, repr(each)) for each in (self.expected, self.found))
        verdict = f"the {self.what} should be {expected}, but the file gives {found}"
        return f"For {record},\n{verdict}."


@dataclass(frozen=True)
class Verification:
    path: Path
    n_records: int
    n_leaves: int
    n_reachable: int
    n_covered: int
    n_differing: int = 0
    mismatch: Mismatch | None = None  # a smallest record that differs
    fault: str | None = None  # why the file fails, apart from any record

    @property
    def ok(self) -> bool:
        return not (self.mismatch or self.fault)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        records, dead = counted(self.n_records, "record"), self.n_leaves - self.n_reachable
        if self.ok:
            return (
                f"{self.path} agrees with the model on {records}, which cover "
                + "at least " * (self.n_covered < self.n_reachable)
                + f"{self.n_covered:,} of {counted(self.n_reachable, 'leaf', 'leaves')}"
                + (f"; no record can reach {dead:,} more." if dead else ".")
            )
        lines = [f"{self.path} {self.fault}"] if self.fault else []
        if self.mismatch:
            counts = f"{self.n_differing:,} of {records}"
            lines += [f"{self.path} differs from the model on {counts}.", str(self.mismatch)]
        return "\n".join(lines)


def check(
    forest: Forest,
    path: Path,
    table: Sequence[RecordColumn] = (),
    *,
    toolchain: str | None = None,
    sample: int | None = None,
    engines: "Engines | None" = None,
) -> Verification:
    """`table` has more records, a column for each of `forest.used`. `engines` serve many checks."""
    program, text, generated_from = opened(forest, path)
    derived = derive(program, sample)
    features = [program.forest.features[index] for index in forest.used]
    parts = [
        (len(derived.cells), list(map(clean_column, features, derived.cells.T))),
        _fitting(respelled(features, derived.cells, derived.deciding, derived.chance), program),
    ]
    records = Records.joined([*parts, (len(table[0].read), table)] if table else parts)
    n_leaves = sum(tree.n_leaves for tree in forest.trees)
    result = Verification(path, len(records), n_leaves, derived.n_reachable, derived.n_covered)
    if generated_from != program.fingerprint:
        fault = f"was generated from model {generated_from}, and this is {program.fingerprint}."
        result = replace(result, fault=fault)
    try:
        found = answers_of(program, path, text, records, toolchain, engines)
    except BrokenFileError as error:
        return replace(result, fault=result.fault or f"does not build or run:\n{error}")
    expectations = Expectations(program)
    with np.errstate(over="ignore"):  # a file of float32 inputs is judged on what it would be given
        given_as = np.float64 if program.fixed else program.number_type
        cells = records.read.astype(given_as).astype(np.float64)
    differing = np.flatnonzero(
        expectations.differences(expectations.rows(cells), found).any(axis=1)
    )
    result = replace(result, n_differing=len(differing))
    # The record with the fewest cells on which the reference walk bears out a difference.
    for row in differing[np.argsort(records.n_given[differing], kind="stable")].tolist():
        expected = np.array(expectations.reference(cells[row]))
        differs = expectations.differences(expected[None], found[row, None])
        for place in np.flatnonzero(differs).tolist():
            record = dict(zip((each.name for each in features), records.raw(row), strict=True))
            shown = (expectations.shown(place, each[place]) for each in (expected, found[row]))
            return replace(result, mismatch=Mismatch(record, expectations.names[place], *shown))
    return result


def _fitting(part: Part, program: Program) -> Part:
    """Without the records that a file of whole-number inputs rightly refuses."""
    if not program.fixed:
        return part
    fits, most = np.ones(part[0], np.bool_), np.iinfo(program.number_type).max
    for index, (read, _, _) in zip(program.forest.used, part[1], strict=True):
        if not program.forest.features[index].is_categorical:
            fits &= np.isnan(read) | ((np.abs(read) <= most) & (np.floor(read) == read))
    return int(fits.sum()), [RecordColumn(a[fits], b[fits], values) for a, b, values in part[1]]


def opened(forest: Forest, path: Path) -> tuple[Program, str, str]:
    """What a file should hold by its header, its text, and its model's fingerprint."""
    if not (language := language_of(path)):
        raise TreecompError(f"cannot tell how to run {path}; verify takes {', '.join(suffixes())}")
    text = read_text(path)
    if not (stamp := read_stamp(text)):
        raise TreecompError(f"{path} has no treecomp header, so there is no telling how to call it")
    return program_for(forest, language.name, stamp.options), text, stamp.fingerprint


def answers_of(
    program: Program,
    path: Path,
    text: str,
    records: Records,
    toolchain: str | None,
    engines: "Engines | None",
) -> Floats:
    place = {index: position for position, index in enumerate(program.forest.used)}
    given = records.columns([place[index] for index in program.used])
    with tempfile.TemporaryDirectory(prefix="treecomp-") as folder:
        job = Job(program, path.absolute(), text, given, toolchain, Path(folder), engines)
        found: Floats = runner_for(program.language.name).run(job)
    return found
