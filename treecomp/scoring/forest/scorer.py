"""Scores a forest: ranks the cells once, adds up the trees, and applies the links."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.core.flat_forest import FlatForest
from treecomp.scoring.forest.deep_trees import plan_deep_trees
from treecomp.scoring.forest.links import Links, apply_links, pick_classes
from treecomp.scoring.forest.ranks import make_ranker
from treecomp.scoring.forest.single_rows import row_walk
from treecomp.scoring.forest.sums import plan_sums
from treecomp.scoring.forest.sweep import plan_sweep, tops
from treecomp.support.errors import TreecompError
from treecomp.support.threads import map_threads
from treecomp.tree import Floats, Forest

# A 2-D array with a column for each feature, or the used columns by feature index.
Cells = NDArray[Any] | Mapping[int, NDArray[Any]]

_MAX_CHUNK_ROWS = 8192
_CHUNK_BYTES = 1 << 22  # each thread's working memory, roughly
_FEW_ROWS = 4  # these are walked one by one sooner than their cells are ranked
_MIN_THREAD_WORK = 30_000_000  # in moves of one row; less does not repay starting a thread


class ForestScorer:
    """Built once for a model, and never changed, so any number of threads may share it.

    Each row's amounts are added in the trees' order, which makes its scores those of the
    reference walk to the last bit.
    """

    def __init__(self, forest: Forest) -> None:
        assert forest.combine
        self._forest, self._combine = forest, forest.combine
        self._base = np.array(forest.combine.base)[:, None]
        self._links = Links.of(forest.combine)
        self._used = np.array(forest.used, np.int32)
        self._in_order = np.arange(len(forest.used), dtype=np.int32)
        self._nodes = nodes = FlatForest.of(forest)
        row_bytes = 12 * len(self._used) + 8 * len(self._base) + len(forest.trees)
        self._chunk_rows = min(max(_CHUNK_BYTES // row_bytes // 256, 1) * 256, _MAX_CHUNK_ROWS)
        # An odd number of cache lines to a row keeps the rows from evicting each other.
        self._width = self._chunk_rows + 16

        features, top = [forest.features[index] for index in forest.used], tops(nodes)
        self._top_ranker, cut_rank = make_ranker(top, features)
        self._sweep, exits = plan_sweep(top, cut_rank)
        self._sums = plan_sums(nodes, exits)
        if self._sums is None:
            self._ranker, cut_rank = make_ranker(nodes, features)
            self._deep = plan_deep_trees(nodes, exits, cut_rank, len(self._base), self._width)
        self._few_rows = 0 if any(each.missing_range for each in features) else _FEW_ROWS
        # A row's cost, with a tree's and a column's reckoned in moves.
        self._row_work = len(self._sweep.moves) + 20 * len(forest.trees) + 100 * len(features)

    def scores(self, cells: Cells, n_rows: int, threads: int) -> Floats:
        """Each row's scores before the links."""
        return self._fill(np.empty((n_rows, len(self._base))), cells, threads, _copy)

    def answers(self, cells: Cells, n_rows: int, threads: int) -> NDArray[Any]:
        """Each row's class index, or its number for regression."""
        if self._forest.classes is None:
            return self._fill(np.empty((n_rows, 1)), cells, threads, self._link).ravel()
        return self._fill(np.empty(n_rows, np.intp), cells, threads, self._pick)

    def probabilities(self, cells: Cells, n_rows: int, threads: int) -> Floats:
        result = np.empty((n_rows, len(self._forest.classes or ())))
        return self._fill(result, cells, threads, self._link)

    def _link(self, scores: Floats, result: Floats) -> None:
        apply_links(*self._links, scores, len(result))
        if len(scores) < result.shape[1]:  # one score for two classes
            result[:, 1] = scores[0, : len(result)]
            np.subtract(1.0, result[:, 1], out=result[:, 0])
        else:
            _copy(scores, result)

    def _pick(self, scores: Floats, result: NDArray[np.intp]) -> None:
        if len(scores) < len(self._forest.classes or ()):
            result[:] = scores[0, : len(result)] > self._combine.threshold
            return
        if self._combine.decides_last:
            apply_links(*self._links, scores, len(result))
        pick_classes(scores, result)

    def _fill(
        self, result: NDArray[Any], cells: Cells, threads: int, finish: Callable[..., None]
    ) -> NDArray[Any]:
        """`finish` writes a chunk's part of the result from its scores."""
        n_rows = len(result)
        if isinstance(cells, np.ndarray) and cells.shape != (n_rows, len(self._forest.features)):
            raise TreecompError(f"cells of shape {cells.shape} do not fit the model")
        threads = min(threads, n_rows * self._row_work // _MIN_THREAD_WORK + 1)
        chunk = min(self._chunk_rows, n_rows // threads + 1)

        def score(first: int) -> None:
            rows = slice(first, min(first + chunk, n_rows))
            scores = self._sums_of(cells, rows)
            if self._combine.divisor != 1:
                scores /= self._combine.divisor
            finish(scores, result[rows])

        map_threads(score, range(0, n_rows, chunk), threads)
        return result

    def _sums_of(self, cells: Cells, rows: slice) -> Floats:
        """A row for each output, with a few columns to spare."""
        n_rows, columns = rows.stop - rows.start, self._in_order
        if n_rows <= self._few_rows and isinstance(cells, np.ndarray):
            return self._sums_by_row(cells[rows])
        # A small copy gives the kernel one signature for every type and layout of input.
        if not isinstance(cells, np.ndarray):
            numbers = np.empty((n_rows, len(columns)), order="F")
            for place, index in enumerate(self._forest.used):
                numbers[:, place] = cells[index][rows]
        elif 4 * len(columns) < cells.shape[1]:
            numbers = cells[rows, self._used].astype(np.float64)
        else:
            numbers, columns = cells[rows].astype(np.float64), self._used
        ranks = np.empty((len(columns) + 1, self._width), np.uint32)
        self._top_ranker.rank(numbers, columns, ranks)
        places = self._sweep.places(ranks, n_rows)
        sums = self._base.repeat(n_rows | 8, axis=1)
        if self._sums is None:
            self._ranker.rank(numbers, columns, ranks)
            self._deep.add(ranks, places, n_rows, sums)
        else:
            self._sums.add(places, n_rows, sums)
        return sums

    def _sums_by_row(self, matrix: NDArray[Any]) -> Floats:
        n_rows, n_cells = matrix.shape
        rows = np.empty((n_rows, n_cells + len(self._base)))
        rows[:, :n_cells], rows[:, n_cells:] = matrix, self._base.T
        self._row_walk(rows.ravel())
        return rows[:, n_cells:].T.copy()

    @cached_property
    def _row_walk(self) -> Callable[..., None]:
        return row_walk(self._nodes, len(self._base), self._used, len(self._forest.features))


def _copy(scores: Floats, result: Floats) -> None:
    result[:] = scores[:, : len(result)].T
