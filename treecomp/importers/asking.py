"""Asks a source's own steps what its trees are given for chosen raw values."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treecomp.importers.pipelines import Column
from treecomp.importers.raw_columns import FLOAT32, Cells, Inputs, Readout
from treecomp.importers.source import Encoding, unsupported
from treecomp.tree import Floats

_CELLS_AT_ONCE = 1 << 22
Answers = Callable[[int], Floats]  # from the index of one of the trees' columns to its values


@dataclass(frozen=True, eq=False)
class Front:
    """All that stands between the raw columns and the trees."""

    inputs: Inputs
    steps: Sequence[Any]  # the copies that `pipelines.traced` makes
    columns: Sequence[Column]  # the trees'
    encodings: Mapping[int, Encoding]
    own_readers: frozenset[int]  # the trees' columns that reach the estimator at most imputed
    absent: float = 0.0  # what the trees take an entry for that a sparse matrix leaves out
    narrows: bool = False  # whether the estimator casts what it is given to 32 bits
    # Raw columns that may come in either width. Of their two values, the trees get the greater.
    either_width: frozenset[int] = frozenset()

    @property
    def changes_numbers(self) -> bool:
        return bool(self.steps) or self.narrows or (self.inputs.is_sparse and self.absent != 0)

    @property
    def max_rows(self) -> int:
        return max(_CELLS_AT_ONCE // max(len(self.columns), len(self.inputs.columns)), 64)

    def in_width(self, raws: frozenset[int], dtype: np.dtype[Any]) -> Self:
        columns = [
            replace(column, dtype=dtype) if index in raws else column
            for index, column in enumerate(self.inputs.columns)
        ]
        return replace(self, inputs=replace(self.inputs, columns=columns), either_width=frozenset())

    def transformed(self, table: Any) -> Any:
        with _unchecked():
            for step in self.steps:
                table = step.transform(table)
        return table

    def ask(self, cells: Cells) -> Answers:
        """The gauges of the columns can be read until the next question."""
        narrow = self.in_width(self.either_width, FLOAT32).ask(cells) if self.either_width else None
        if self.steps:
            table = self.inputs.table(cells, max(map(len, cells.values())))
            readout = Readout(self.transformed(table))

        def answers(index: int) -> Floats:
            raw = self.columns[index].raw
            given: NDArray[Any] = readout.column(index, self.absent) if self.steps else cells[raw]
            given = given[: len(cells[raw])]
            if self.inputs.is_sparse and not self.steps:
                given = np.where(given == 0, self.absent, given)
            encoding = self.encodings.get(index)
            values = encoding(given) if encoding else given.astype(np.float64)
            if narrow and raw in self.either_width:
                values = np.where(narrow(index) > values, narrow(index), values)
            return values.astype(np.float32).astype(np.float64) if self.narrows else values

        return answers

    def in_turns(self, cells: Cells) -> Iterator[Cells]:
        """The cells, in parts that make no table too large."""
        longest = max(map(len, cells.values()), default=0)
        size = self.max_rows if self.steps else max(longest, 1)
        for start in range(0, longest, size):
            yield {i: each[start : start + size] for i, each in cells.items() if len(each) > start}

    def find_usual_numbers(self) -> None:
        """Gives each column of numbers a usual value that all its logarithms have an answer for."""
        raws = self.inputs.columns
        gauges = {(c.raw, g) for c in self.columns for g in c.gauges if g.read is np.isnan}
        gauges = {(raw, gauge) for raw, gauge in gauges if raws[raw].categories is None}
        if not gauges:
            return
        tries = np.array([2, 0.5, 50, 1e3, 1e6, 1e10, -0.5, -2, -50, -1e3, -1e6, math.inf])
        failures = {raw: np.zeros(len(tries), np.int64) for raw, _ in gauges}
        self.ask(dict.fromkeys(failures, tries))
        for raw, gauge in gauges:
            failures[raw] += gauge()
        for raw, counts in failures.items():
            raws[raw].usual = float(tries[counts.argmin()])


@contextmanager
def _unchecked() -> Iterator[None]:
    """Lets infinities through, since a search runs to both ends of the floats."""
    from sklearn import config_context

    try:
        with config_context(assume_finite=True):
            yield
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise unsupported(
            f"a pipeline whose steps fail on a table like their own ({error})",
            "data=, with some rows as the pipeline takes them, shows treecomp their types",
        ) from error
