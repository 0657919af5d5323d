"""Feeds arrays and columns to the walk of a lone tree."""

from itertools import pairwise, starmap
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from treecomp.core.totals import node_weights
from treecomp.scoring.arrays import apply_missing_range
from treecomp.scoring.lone.descent import BLOCK, GROUP, DescentPlan, walk
from treecomp.scoring.lone.packing import Array, pack
from treecomp.support.threads import map_threads
from treecomp.tree import LEAF, Forest

Cells = Array | dict[int, Array]  # a matrix with a column for each feature, or columns by index

_STAGED_BYTES = 1 << 20  # columns are copied side by side, a cache's worth at a time
_ROWS_PER_THREAD = 20_000
_MOST_PLANS = 8
_LINE_BYTES = 64
_READS_WORTH_FETCHING = 0.15
_LINES_PER_BURST = 16
_LINES_PER_BLOCK = 2048  # two blocks must fit the processor's own cache


class Walker:
    def __init__(self, forest: Forest) -> None:
        self._features, self._used = forest.features, forest.used
        self._packed = pack(forest)
        weights, splits = node_weights(forest.tree), forest.tree.feature != LEAF
        self._visits = np.bincount(forest.tree.feature[splits], weights[splits] / weights[0])
        self._plans: dict[Any, DescentPlan | None] = {}
        self._has_ranges = any(self._features[index].missing_range for index in self._used)

    def arranged(self, by_node: Array) -> Array:
        """Eight-byte answers by node, as `answers` takes them. Small ones become bytes."""
        is_small = by_node.dtype == np.int64 and by_node.min() >= 0 and by_node.max() < 256
        return by_node[self._packed.order].astype(np.uint8 if is_small else by_node.dtype)

    def answers(self, cells: Cells, n_rows: int, answers: Array, threads: int) -> Array:
        """The answer of each row's leaf."""
        if answers.dtype.kind == "f":  # the kernel copies words, whatever they mean
            return self.answers(cells, n_rows, answers.view(np.int64), threads).view(answers.dtype)
        if not (self._used and n_rows):
            return np.full(n_rows, answers[0], np.int64)
        out = np.empty(n_rows, np.int64)
        if threads == 1 or n_rows < _ROWS_PER_THREAD:
            self._fill(out, cells, answers)
            return out

        def fill(part: slice) -> None:
            if isinstance(cells, dict):
                self._fill(out[part], {index: cells[index][part] for index in self._used}, answers)
            else:
                self._fill(out[part], cells[part], answers)

        n_parts = min(threads, n_rows // _ROWS_PER_THREAD + 1)
        bounds = pairwise(n_rows * part // n_parts for part in range(n_parts + 1))
        map_threads(fill, list(starmap(slice, bounds)), threads)
        return out

    def _fill(self, out: Array, cells: Cells, answers: Array) -> None:
        if not isinstance(cells, dict):
            flags = cells.flags
            if flags.aligned and (plan := self._plan(cells.dtype, cells.strides, False)):
                self._run(cells.ravel("K") if flags.forc else _span(cells), plan, answers, out)
                return
            cells = {index: cells[:, index] for index in self._used}
        columns = [cells[index] for index in self._used]
        is_narrow = all(each.itemsize <= 2 or each.dtype == np.float32 for each in columns)
        dtype = np.dtype(np.float32 if is_narrow and not self._has_ranges else np.float64)
        height = BLOCK
        if len(out) > BLOCK:
            height *= max(_STAGED_BYTES // dtype.itemsize // len(columns) // BLOCK, 8)
        # With a power of two between them, the columns would compete for the same cache sets.
        staged = np.empty((len(columns), height + 16), dtype)
        plan = self._plan(dtype, staged.strides[::-1], True)
        assert plan
        for first in range(0, len(out), height):
            count = min(height, len(out) - first)
            for place, column in enumerate(columns):
                staged[place, :count] = column[first : first + count]
                if self._has_ranges:
                    apply_missing_range(self._features[self._used[place]], staged[place, :count])
            self._run(staged.ravel(), plan, answers, out[first : first + count])

    def _plan(self, dtype: np.dtype[Any], strides: Any, is_staged: bool) -> DescentPlan | None:
        key = dtype, strides, is_staged
        plans = self._plans  # replaced whole, since other threads may be reading it
        if key not in plans:
            kept = plans if len(plans) < _MOST_PLANS else {}
            new = self._lay_out(dtype, strides[0], strides[1], is_staged)
            self._plans = plans = {**kept, key: new}
        return plans[key]

    def _lay_out(
        self, dtype: np.dtype[Any], row_bytes: int, column_bytes: int, is_staged: bool
    ) -> DescentPlan | None:
        """None for a matrix that the kernel cannot read where it lies."""
        size, places = dtype.itemsize, np.arange(len(self._features))
        lines, first_steps = np.zeros((BLOCK // GROUP, 0, 0), np.int64), self._packed.first_steps
        if is_staged:
            places = np.searchsorted(self._used, places)
        elif (
            self._has_ranges
            or dtype not in (np.float64, np.float32)
            or min(row_bytes, column_bytes) <= 0
            or (row_bytes | column_bytes) % size
            or BLOCK * row_bytes + len(places) * column_bytes >= size << 32
        ):
            return None
        else:
            lines = _lines_to_fetch(self._visits, row_bytes, column_bytes, first_steps)
        nodes = self._packed.nodes(dtype, places * (column_bytes // size))
        depth = self._packed.depth
        return DescentPlan(
            row_bytes // size, nodes, self._packed.entries, depth, first_steps, lines
        )

    def _run(self, flat: Array, plan: DescentPlan, answers: Array, out: Array) -> None:
        flat.setflags(write=False)  # numba would compile again for a writable array
        states = np.empty((2, BLOCK + GROUP), np.uint64)
        rows = np.empty((2, BLOCK + GROUP), np.uint16)
        for nan_ways in None, self._packed.nan_ways:  # the quicker walk stops at a NaN
            done = walk(plan, nan_ways, self._packed.tables, flat, answers, out, states, rows)
            if done == len(out):
                return
            flat, out = flat[done * plan.row_stride :], out[done:]


def _lines_to_fetch(visits: Array, row_bytes: int, column_bytes: int, steps: int) -> Array:
    """Where the cache lines of a block start, dealt out among its groups and their steps.

    `visits` is how often a row reads each column. Lines that few rows read are left out.
    """
    used = np.flatnonzero(visits)

    def lines_of(n_rows: int) -> Array:
        touched = np.add.outer(used * column_bytes, np.arange(n_rows) * row_bytes)
        lines, line_of = np.unique(touched - touched % _LINE_BYTES, return_inverse=True)
        reads = np.bincount(line_of.ravel(), visits[used].repeat(n_rows))
        return lines[reads >= _READS_WORTH_FETCHING]

    per_group = len(lines_of(4 * GROUP)) // 4 + 1
    if per_group == 1 or per_group > 4 * GROUP * steps:  # none to fetch, or too many to keep up
        return np.zeros((BLOCK // GROUP, 0, 0), np.int64)
    n_groups = min(max(_LINES_PER_BLOCK // per_group, 1), BLOCK // GROUP)
    n_bursts = min(-(-per_group // _LINES_PER_BURST), steps)
    lines = lines_of(n_groups * GROUP)
    return np.resize(lines, (n_groups, n_bursts, -(-len(lines) // (n_groups * n_bursts))))


def _span(matrix: Array) -> Array:
    """All the memory from a matrix's first cell to its last, as one dimension."""
    n_bytes = (len(matrix) - 1) * matrix.strides[0] + (matrix.shape[1] - 1) * matrix.strides[1]
    return as_strided(matrix, (n_bytes // matrix.itemsize + 1,), (matrix.itemsize,))
