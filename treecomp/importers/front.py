"""The way from the raw columns to the trees: the fitted steps, and the estimator's own encoders.

None of their arithmetic is copied. They are asked what the trees are given for chosen raw values.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from treecomp.importers.pipeline_steps import Column, column_names, encoded, traced
from treecomp.importers.raw_columns import FLOAT32, Cells, Inputs, RawColumn, Readout, is_sparse
from treecomp.importers.source import Encoding, Source, reading, unsupported
from treecomp.importers.user_rows import UserRows
from treecomp.tree import Floats

_CELLS_AT_ONCE = 1 << 22
Answers = Callable[[int], Floats]  # from the index of one of the trees' columns to its values


@dataclass(frozen=True, eq=False)
class Front:
    """All that stands in front of a source's trees."""

    source: Source
    inputs: Inputs
    steps: Sequence[Any]  # the copies that `traced` makes
    columns: Sequence[Column]  # the trees'
    encodings: Mapping[int, Encoding]
    own_readers: frozenset[int]  # the trees' columns that reach the estimator at most imputed
    sample: UserRows | None  # with just the source's columns
    reaching: UserRows | None  # some of those rows, as they reach the estimator

    @classmethod
    def of(cls, source: Source, transformers: list[Any], data: Any) -> Self:
        first = next((each for each in transformers if hasattr(each, "n_features_in_")), None)
        names = source.names if first is None else column_names(first)
        has_names = source.has_names if first is None else hasattr(first, "feature_names_in_")
        sample = None if data is None else UserRows.of(data).for_columns(names, has_names)
        raws = [RawColumn(name) for name in (sample and sample.names) or names]
        steps, columns = [], [Column(index) for index in range(len(raws))]
        for transformer in transformers:
            step, columns = traced(transformer, columns, raws)
            steps.append(step)
        if len(columns) != len(source.names):
            raise unsupported("a model that is not fitted on the columns that its pipeline makes")

        reaching = sample.after(transformers) if sample else None
        own_readers = frozenset(index for index, each in enumerate(columns) if not each.reads)
        with reading("the model"):
            encodings = source.encodings(reaching)
            for index, encoding in encodings.items():
                if index in own_readers:
                    raws[columns[index].raw].category_type = encoding.category_type
                columns[index] = encoded(columns[index], raws, encoding.categories)
        inputs = Inputs(raws, has_names, bool(sample and sample.leaves_zeros_out))
        return cls(source, inputs, steps, columns, encodings, own_readers, sample, reaching)

    @property
    def raws(self) -> list[RawColumn]:
        return self.inputs.columns

    @property
    def max_rows(self) -> int:
        return max(_CELLS_AT_ONCE // max(len(self.columns), len(self.raws)), 64)

    def with_types(self, types: Mapping[int, np.dtype[Any]]) -> Self:
        raws = [
            replace(raw, dtype=types[index], either_width=False) if index in types else raw
            for index, raw in enumerate(self.raws)
        ]
        return replace(self, inputs=replace(self.inputs, columns=raws))

    def narrowed(self) -> Self | None:
        """In 32 bits, for the columns whose cuts must suit training values of both widths."""
        either = [i for i, raw in enumerate(self.raws) if raw.either_width]
        return self.with_types(dict.fromkeys(either, FLOAT32)) if either else None

    def ask(self, cells: Cells) -> Answers:
        """The gauges of the columns can be read until the next question."""
        narrow = other.ask(cells) if (other := self.narrowed()) else None
        if self.steps:
            table = self.inputs.table(cells, max(map(len, cells.values())))
            readout = Readout(self._transformed(table))

        def answers(index: int) -> Floats:
            raw, absent = self.columns[index].raw, self.source.absent
            given = readout.column(index, absent)[: len(cells[raw])] if self.steps else cells[raw]
            if self.inputs.is_sparse and not self.steps:
                given = np.where(given == 0, absent, given)
            encoding = self.encodings.get(index)
            values = encoding(given) if encoding else given.astype(np.float64)
            if narrow and self.raws[raw].either_width:
                # XGBoost sends right the value that it cuts at, as it then does the greater one.
                return np.where(narrow(index) > values, narrow(index), values)
            return values

        return answers

    def in_turns(self, cells: Cells) -> Iterator[Cells]:
        """The cells, in parts that make no table too large."""
        longest = max(map(len, cells.values()), default=0)
        size = self.max_rows if self.steps else max(longest, 1)
        for start in range(0, longest, size):
            yield {i: each[start : start + size] for i, each in cells.items() if len(each) > start}

    def gives_sparse(self, is_given_sparse: bool) -> bool:
        table = replace(self.inputs, is_sparse=is_given_sparse).table
        return is_sparse(self._transformed(table({}, 1))) if self.steps else is_given_sparse

    def find_usual_numbers(self) -> None:
        """Gives each column of numbers a usual value that all its logarithms have an answer for."""
        gauges = {(c.raw, g) for c in self.columns for g in c.gauges if g.read is np.isnan}
        gauges = {(raw, gauge) for raw, gauge in gauges if self.raws[raw].categories is None}
        if not gauges:
            return
        tries = np.array([2, 0.5, 50, 1e3, 1e6, 1e10, -0.5, -2, -50, -1e3, -1e6, math.inf])
        failures = {raw: np.zeros(len(tries), np.int64) for raw, _ in gauges}
        self.ask(dict.fromkeys(failures, tries))
        for raw, gauge in gauges:
            failures[raw] += gauge()
        for raw, counts in failures.items():
            self.raws[raw].usual = float(tries[counts.argmin()])

    def _transformed(self, table: Any) -> Any:
        from sklearn import config_context

        try:
            with config_context(assume_finite=True):  # a search runs to both ends of the floats
                for step in self.steps:
                    table = step.transform(table)
        except Exception as error:  # each library has its own, and so may a user's function
            raise unsupported(
                f"a pipeline whose steps fail on a table like their own ({error})",
                "data=, with some rows as the pipeline takes them, shows treecomp their types",
            ) from error
        return table
