"""Scores a forest: ranks the cells once, adds up the trees, and applies the link function."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.errors import TreecompError
from treecomp.scoring.forest_nodes import Nodes
from treecomp.scoring.forest_ranks import make_ranker, rank_cells
from treecomp.scoring.forest_sweep import plan_sweep
from treecomp.scoring.forest_walk import plan_walk
from treecomp.threads import map_threads, thread_count
from treecomp.tree import Floats, Forest

# A 2-D array with a column for each feature, or the used columns by feature index.
Cells = NDArray[Any] | Mapping[int, NDArray[Any]]

_MAX_CHUNK_CELLS = 1 << 21  # bounds each thread's memory when columns or classes are many
_MIN_THREAD_WORK = 300_000  # rows times trees; less does not repay starting a thread


class ForestScorer:
    """Built once for a model, and never changed, so any number of threads may share it.

    Each row's amounts are added in the trees' order, which makes its scores those of the
    reference walk to the last bit.
    """

    def __init__(self, forest: Forest) -> None:
        assert forest.combine
        self._forest, self._combine = forest, forest.combine
        self._base = np.array(forest.combine.base)[:, None]
        self._used = np.array(forest.used, np.int32)
        self._places = np.arange(len(forest.used), dtype=np.int32)
        nodes = Nodes.of(forest)
        self._ranker, cut_rank = make_ranker(nodes, [forest.features[i] for i in forest.used])
        self._plan = plan_sweep(nodes, cut_rank) or plan_walk(nodes, cut_rank, len(self._base))
        affordable = _MAX_CHUNK_CELLS // (len(self._used) + len(self._base))
        self._chunk_rows = min(self._plan.chunk_rows, max(affordable, 128))

    def scores(self, cells: Cells, n_rows: int, threads: int | None = None) -> Floats:
        """Each row's scores before the link function."""
        return self._fill(np.empty((n_rows, len(self._base))), cells, threads, np.transpose)

    def answers(self, cells: Cells, n_rows: int, threads: int | None = None) -> NDArray[Any]:
        """Each row's class index, or its number for regression."""
        if self._forest.classes is None:
            return self._fill(np.empty(n_rows), cells, threads, lambda s: self._link(s)[0])
        return self._fill(np.empty(n_rows, np.int32), cells, threads, self._winners)

    def probabilities(self, cells: Cells, n_rows: int, threads: int | None = None) -> Floats:
        result = np.empty((n_rows, len(self._forest.classes or ())))
        return self._fill(result, cells, threads, self._shares)

    def _fill(
        self,
        result: NDArray[Any],
        cells: Cells,
        threads: int | None,
        finish: Callable[[Floats], NDArray[Any]],
    ) -> NDArray[Any]:
        """`finish` turns a chunk's scores, a row for each output, into its part of the result."""
        n_rows = len(result)
        if isinstance(cells, np.ndarray) and cells.shape != (n_rows, len(self._forest.features)):
            raise TreecompError(f"cells of shape {cells.shape} do not fit the model")
        work = n_rows * len(self._forest.trees)
        threads = min(thread_count(threads), work // _MIN_THREAD_WORK + 1)
        chunk = min(self._chunk_rows, n_rows // threads + 1)

        def score(first: int) -> None:
            rows = slice(first, min(first + chunk, n_rows))
            with np.errstate(over="ignore", invalid="ignore"):
                result[rows] = finish(self._chunk_scores(cells, rows))

        map_threads(score, range(0, n_rows, chunk), threads)
        return result

    def _chunk_scores(self, cells: Cells, rows: slice) -> Floats:
        n_rows, columns = rows.stop - rows.start, self._places
        # A small copy gives the kernel one signature for every type and layout of input.
        if not isinstance(cells, np.ndarray):
            numbers = np.empty((n_rows, len(columns)), order="F")
            for place, index in enumerate(self._forest.used):
                numbers[:, place] = cells[index][rows]
        elif 4 * len(columns) < cells.shape[1]:
            numbers = cells[rows, self._used].astype(np.float64)
        else:
            numbers, columns = cells[rows].astype(np.float64), self._used
        # An odd number of cache lines to a row keeps the rows from evicting each other.
        width = ((n_rows + 15) // 16 | 1) * 16
        ranks = np.empty((len(columns) + 1, width), np.uint32)
        rank_cells(self._ranker, numbers, columns, ranks)
        scores = self._base.repeat(width, axis=1)
        self._plan.add(ranks, n_rows, scores)
        return scores[:, :n_rows] / self._combine.divisor

    def _winners(self, scores: Floats) -> NDArray[Any]:
        if self._combine.link == "sigmoid":
            return np.greater(scores[0], self._combine.threshold)
        return np.asarray(scores.argmax(axis=0))

    def _shares(self, scores: Floats) -> Floats:
        linked = self._link(scores)
        if self._combine.link == "sigmoid":
            linked = np.concatenate((1.0 - linked, linked))
        return linked.T

    def _link(self, scores: Floats) -> Floats:
        link = self._combine.link
        if link == "softmax":
            scores = np.exp(scores - scores.max(axis=0))
            scores /= scores.sum(axis=0)
        elif link == "sigmoid":
            scores = 1.0 / (1.0 + np.exp(-scores))
        return np.exp(scores) if link == "exp" else scores
