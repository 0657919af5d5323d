"""Finds each row's nearest training rows, and takes their vote or their mean."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.support.errors import TreecompError
from treecomp.support.jit import inlined, kernel
from treecomp.support.threads import map_threads
from treecomp.tables.dataset import Dataset
from treecomp.tree import Floats

_BLOCK = 128  # training rows measured at a time, column by column, so that the loop is vectorised
_PASS = 4  # columns added in one pass over a block, which spares loads and stores of the sums
_TILE = 16  # queries that take each block in turn, while it is in the fastest cache
_WORK_PER_JOB = 20_000_000  # cells to compare: worth a thread, and short enough for Ctrl-C


class Nearest:
    """Euclidean distance. Unlike categories are 1 apart, and a missing number is the mean."""

    def __init__(self, dataset: Dataset, k: int, scale: bool) -> None:
        if k > dataset.n_rows:
            raise TreecompError(f"k is {k}, but there are only {dataset.n_rows} rows")
        if not dataset.columns:
            raise TreecompError("there is no column to measure distances by")
        self.k, self.votes = k, dataset.classes is not None
        self.indices = list(dataset.columns)
        is_category = np.array([dataset.features[index].is_categorical for index in self.indices])
        cells = np.array(list(dataset.columns.values()), np.float64)
        is_finite = np.isfinite(cells)
        where = True if is_finite.all() else is_finite  # a mask slows each of the three
        self.mean = cells.sum(1, where=where) / np.maximum(np.count_nonzero(is_finite, 1), 1)
        self.low = np.minimum(cells.min(1, where=where, initial=np.inf), self.mean)
        self.high = np.maximum(cells.max(1, where=where, initial=-np.inf), self.mean)
        span = self.high - self.low
        self.unit = np.where(scale & ~is_category & (span > 0), span, 1.0)
        # The widest columns go first: they rule out the most points.
        points, caps = self._scaled(cells), np.where(is_category, 1.0, np.inf)
        self.columns = np.argsort(-np.minimum(points.var(1), caps / 4), kind="stable")
        self.caps = np.concatenate((caps[self.columns], np.zeros(-len(caps) % _PASS)))
        self.columns = np.resize(self.columns, len(self.caps))  # a cap of 0 voids the repeats

        self.labels, self.rows = dataset.labels, np.argsort(points[self.columns[0]])
        padded = np.concatenate((self.rows, np.repeat(self.rows[-1], -len(self.rows) % _BLOCK)))
        blocks = points.take(padded, axis=1).reshape(len(points), -1, _BLOCK)
        self.blocks = blocks.transpose(1, 0, 2).take(self.columns, axis=1)

    def predict(self, columns: Mapping[int, NDArray[Any]], threads: int) -> NDArray[Any]:
        """Class indices or numbers. A tied vote goes to the class with the nearest row."""
        cells = np.array([columns[index] for index in self.indices], np.float64)
        points = self._scaled(cells)[self.columns]
        order = np.argsort(points[0])
        queries = np.ascontiguousarray(points.T[order])
        homes = np.searchsorted(self.blocks[:-1, 0, -1], queries[:, 0])
        found = np.zeros((len(queries), self.k), np.intp)
        best = np.full(found.shape, np.inf)
        step = _TILE * max(_WORK_PER_JOB // (_TILE * self.blocks.size), 1)

        def search(first: int) -> None:
            rows = slice(first, first + step)
            _search(
                self.blocks, self.rows, self.caps, queries[rows], homes[rows],
                found[rows], best[rows], np.empty(_BLOCK),
            )  # fmt: skip

        map_threads(search, range(0, len(queries), step), threads)
        found[order] = found.copy()
        near = self.labels[found]
        if not self.votes:
            return np.asarray(near.mean(1))
        votes = [np.count_nonzero(near == near[:, [place]], axis=1) for place in range(self.k)]
        return np.asarray(near[np.arange(len(near)), np.argmax(votes, axis=0)])

    def _scaled(self, cells: Floats) -> Floats:
        """In place, on a row for each column. An infinity stands at the end of the range."""
        if not np.isfinite(cells).all():
            for row, mean, low, high in zip(cells, self.mean, self.low, self.high, strict=True):
                np.nan_to_num(row, copy=False, nan=mean, neginf=low, posinf=high)
        cells /= self.unit[:, None]
        return cells


@kernel
def _search(
    blocks: Floats, rows: NDArray[np.intp], caps: Floats, queries: Floats, homes: NDArray[np.intp],
    found: NDArray[np.intp], best: Floats, squares: Floats,
) -> None:  # fmt: skip
    """Fills `found` with each query's nearest rows, nearest first, and `best` with their squares.

    Points and queries are sorted by the first column. A tile of queries goes outwards from its own
    blocks, left and right in turn, until that column alone rules out the next block on each side.
    """
    last = best.shape[1] - 1
    for first in range(0, len(queries), _TILE):
        stop = min(first + _TILE, len(queries))
        home = homes[(first + stop) // 2]
        step, idle = 0, 0
        while idle < 2:
            block = home + (step + 1) // 2 if step % 2 else home - step // 2
            step += 1
            idle = 0 if homes[first] <= block <= homes[stop - 1] else idle + 1
            for query in range(first, stop if 0 <= block < len(blocks) else first):
                here, worst = queries[query, 0], best[query, last]
                gap = max(blocks[block, 0, 0] - here, here - blocks[block, 0, _BLOCK - 1], 0.0)
                if min(gap * gap, caps[0]) > worst:
                    continue
                idle = 0
                if not _measure(blocks[block], caps, queries[query], worst, squares):
                    continue
                for point in range(min(_BLOCK, len(rows) - block * _BLOCK)):
                    if squares[point] <= best[query, last]:
                        row = rows[block * _BLOCK + point]
                        _insert(found[query], best[query], row, squares[point])


@inlined
def _measure(block: Floats, caps: Floats, query: Floats, worst: float, squares: Floats) -> bool:
    """Fills `squares`, unless it finds first that no point of the block is within `worst`."""
    for point in range(_BLOCK):
        squares[point] = 0.0
    for at in range(0, len(caps), _PASS):
        if min(caps[at], caps[at + 1], caps[at + 2], caps[at + 3]) == np.inf:
            n_within = _add_pass(block, caps, query, worst, squares, np.uintp(at), False)
        else:
            n_within = _add_pass(block, caps, query, worst, squares, np.uintp(at), True)
        if not n_within:
            return False
    return True


@inlined
def _add_pass(
    block: Floats, caps: Floats, query: Floats, worst: float, squares: Floats, at: Any, capped: bool
) -> int:
    """Inlined twice, so that plain numbers do not pay for the caps."""
    n_within = 0
    for point in range(_BLOCK):
        total = squares[point]
        for offset in range(_PASS):
            column = at + np.uintp(offset)
            square = (block[column, point] - query[column]) ** 2
            total += caps[column] if capped and caps[column] < square else square
        squares[point] = total
        n_within += int(total <= worst)
    return n_within


@inlined
def _insert(found: NDArray[np.intp], best: Floats, row: int, square: float) -> None:
    """Of rows equally near the first wins, so that no answer depends on the order of the search."""
    place = len(best)
    while place and (square, row) < (best[place - 1], found[place - 1]):
        place -= 1
        if place + 1 < len(best):
            best[place + 1], found[place + 1] = best[place], found[place]
    if place < len(best):
        best[place], found[place] = square, row
