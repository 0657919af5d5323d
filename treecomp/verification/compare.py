"""Reads a file's header, runs the file on records, and finds the smallest on which it is wrong."""

import math
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from treecomp.codegen.header import read_stamp
from treecomp.codegen.languages import language_of, suffixes
from treecomp.codegen.program import Program
from treecomp.codegen.rendering import program_for
from treecomp.support.errors import TreecompError
from treecomp.support.files import read_text
from treecomp.tree import Floats, Forest
from treecomp.verification.expected import STRANGE_LABEL, Expectations
from treecomp.verification.job import BrokenFileError, Job, raw_values
from treecomp.verification.probes import derive
from treecomp.verification.runners import runner_for

if TYPE_CHECKING:
    from treecomp.verification.engines import Engines


@dataclass(frozen=True)
class Mismatch:
    record: dict[str, Any]  # None where a cell is missing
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
        if self.ok:
            dead = self.n_leaves - self.n_reachable
            return (
                f"{self.path} agrees with the model on {self.n_records:,} records, which cover "
                + "at least " * (self.n_covered < self.n_reachable)
                + f"{self.n_covered:,} of {self.n_reachable:,} leaves"
                + (f"; no record can reach {dead:,} more." if dead else ".")
            )
        lines = [f"{self.path} {self.fault}"] if self.fault else []
        if self.mismatch:
            counts = f"{self.n_differing:,} of {self.n_records:,} records"
            lines += [f"{self.path} differs from the model on {counts}.", str(self.mismatch)]
        return "\n".join(lines)


def check(
    forest: Forest,
    path: Path,
    rows: Mapping[int, NDArray[Any]] | None = None,
    *,
    toolchain: str | None = None,
    sample: int | None = None,
    engines: "Engines | None" = None,
) -> Verification:
    """`rows` are more records, as columns by feature index. `engines` may serve many checks."""
    if not (language := language_of(path)):
        raise TreecompError(f"cannot tell how to run {path}; verify takes {', '.join(suffixes())}")
    text = read_text(path)
    stamp = read_stamp(text)
    if not stamp:
        raise TreecompError(f"{path} has no treecomp header, so there is no telling how to call it")
    program = program_for(forest, language.name, stamp.options)
    derived = derive(program, sample)
    cells = np.concatenate([derived.cells, *([_as_cells(program, rows)] if rows else [])])
    n_leaves = sum(tree.n_leaves for tree in forest.trees)
    result = Verification(path, len(cells), n_leaves, derived.n_reachable, derived.n_covered)
    if stamp.fingerprint != program.fingerprint:
        fault = f"was generated from model {stamp.fingerprint}, and this is {program.fingerprint}."
        result = replace(result, fault=fault)
    expectations, given = Expectations(program), _for_file(program, cells)
    try:
        with tempfile.TemporaryDirectory(prefix="treecomp-") as folder:
            job = Job(program, path.absolute(), text, given, toolchain, Path(folder), engines)
            found = runner_for(language.name).run(job)
    except BrokenFileError as error:
        return replace(result, fault=result.fault or f"does not build or run:\n{error}")
    differing = expectations.differences(expectations.rows(cells), found).any(axis=1)
    mismatch = _smallest(program, expectations, cells[differing], found[differing])
    return replace(result, n_differing=int(differing.sum()), mismatch=mismatch)


def _as_cells(program: Program, rows: Mapping[int, NDArray[Any]]) -> Floats:
    """A file of float32 inputs is judged on the numbers that it would be given."""
    with np.errstate(over="ignore"):
        columns = [rows[index].astype(program.number_type) for index in program.forest.used]
    return np.column_stack(columns).astype(np.float64)


def _for_file(program: Program, cells: Floats) -> Floats:
    """The columns that the file reads, with every other missing category in its second form."""
    places = [program.forest.used.index(index) for index in program.used]
    given = np.ascontiguousarray(cells[:, places])
    for column in program.categorical:
        odd = given[1::2, column.place]
        odd[odd == column.feature.missing_code] = column.feature.unseen_code + 1
    return given


def _smallest(
    program: Program, expectations: Expectations, cells: Floats, found: Floats
) -> Mismatch | None:
    """The record with the fewest cells on which the reference walk bears out a difference."""
    features = [program.forest.features[index] for index in program.forest.used]
    missing = [each.missing_code if each.is_categorical else math.nan for each in features]
    n_given = np.count_nonzero(~np.isnan(cells) & (cells != missing), axis=1)
    for row in np.argsort(n_given, kind="stable"):
        expected = np.array(expectations.reference(cells[row]))
        differs = expectations.differences(expected[None], found[row, None])
        for place in np.flatnonzero(differs).tolist():
            record = {
                each.name: raw_values(each)[int(cell)]
                if each.is_categorical
                else (None if math.isnan(cell) else cell)
                for each, cell in zip(features, cells[row].tolist(), strict=True)
            }
            shown = (expectations.shown(place, values[place]) for values in (expected, found[row]))
            return Mismatch(record, expectations.names[place], *shown)
    return None
