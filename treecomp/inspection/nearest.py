"""Finds each row's nearest training rows, and takes their vote or their mean."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.errors import TreecompError
from treecomp.jit import kernel
from treecomp.tables.dataset import Dataset
from treecomp.threads import map_threads
from treecomp.tree import Floats

_BLOCK = 32  # training rows measured at a time, column by column, so that the loop is vectorised
_WORK_PER_JOB = 20_000_000  # cells to compare: worth a thread, and short enough for Ctrl-C


class Nearest:
    """Euclidean distance. Unlike categories are 1 apart, and a missing number is the mean."""

    def __init__(self, dataset: Dataset, k: int, scale: bool) -> None:
        if k > dataset.n_rows:
            raise TreecompError(
                f"k is {k}, but there are only {dataset.n_rows} rows to choose from"
            )
        if not dataset.columns:
            raise TreecompError("there is no column to measure distances by")
        self.k, self.votes = k, dataset.classes is not None
        self.indices = list(dataset.columns)
        is_category = np.array([dataset.features[index].is_categorical for index in self.indices])
        cells = np.array(list(dataset.columns.values()), np.float64)
        is_finite = np.isfinite(cells)
        self.mean = cells.sum(1, where=is_finite) / np.maximum(is_finite.sum(1), 1)
        self.low = np.minimum(cells.min(1, where=is_finite, initial=np.inf), self.mean)
        self.high = np.maximum(cells.max(1, where=is_finite, initial=-np.inf), self.mean)
        span = self.high - self.low
        self.unit = np.where(scale & ~is_category & (span > 0), span, 1.0)
        self.cap = np.where(is_category, 1.0, np.inf)

        points = self._points(cells)
        self.lead = int(np.argmax(np.minimum(points.var(1), self.cap / 4)))
        order = np.argsort(points[self.lead], kind="stable")
        self.labels = dataset.labels[order]
        padded = np.concatenate((order, np.repeat(order[-1], -len(order) % _BLOCK)))
        blocks = points[:, padded].reshape(len(points), -1, _BLOCK)
        self.blocks = np.ascontiguousarray(blocks.transpose(1, 0, 2))

    def predict(self, columns: Mapping[int, NDArray[Any]], threads: int) -> NDArray[Any]:
        """Class indices or numbers. A tied vote goes to the class with the nearest row."""
        points = self._points(np.array([columns[index] for index in self.indices], np.float64))
        block_ends = self.blocks[:-1, self.lead, -1]
        homes = np.searchsorted(block_ends, points[self.lead])
        queries = np.ascontiguousarray(points.T)
        found = np.zeros((len(queries), self.k), np.intp)
        step = max(_WORK_PER_JOB // self.blocks.size, 1)

        def search(first: int) -> None:
            rows = slice(first, first + step)
            _search(
                self.blocks, len(self.labels), self.cap, self.lead, queries[rows], homes[rows],
                found[rows], np.empty(self.k), np.empty(_BLOCK),
            )  # fmt: skip

        map_threads(search, range(0, len(queries), step), threads)
        near = self.labels[found]
        if not self.votes:
            return near.mean(1)  # type: ignore[no-any-return]
        votes = [np.count_nonzero(near == near[:, [place]], axis=1) for place in range(self.k)]
        return near[np.arange(len(near)), np.argmax(votes, axis=0)]  # type: ignore[no-any-return]

    def _points(self, cells: Floats) -> Floats:
        """One row for each column. An infinity stands at the end of the column's range."""
        if not np.isfinite(cells).all():
            for row, mean, low, high in zip(cells, self.mean, self.low, self.high, strict=True):
                np.nan_to_num(row, copy=False, nan=mean, neginf=low, posinf=high)
        return cells / self.unit[:, None]


@kernel
def _search(
    blocks: Floats,
    n_points: int,
    cap: Floats,
    lead: int,
    queries: Floats,
    homes: NDArray[np.intp],
    found: NDArray[np.intp],
    best: Floats,
    squares: Floats,
) -> None:
    """Fills `found` with each query's nearest points, nearest first.

    The points are sorted by the `lead` column. The search goes outwards from the query's own block,
    and ends once that column alone puts the next block further off than the worst neighbour.
    """
    last = len(best) - 1
    for query in range(len(queries)):
        for place in range(len(best)):
            best[place] = np.inf
        here = queries[query, lead]
        block = homes[query]
        below, above = block - 1, block + 1
        while True:
            for point in range(_BLOCK):
                squares[point] = 0.0
            for column in range(len(cap)):
                cell, most = queries[query, column], cap[column]
                for point in range(_BLOCK):
                    square = (blocks[block, column, point] - cell) ** 2
                    squares[point] += square if square < most else most
            for point in range(min(_BLOCK, n_points - block * _BLOCK)):
                square, place = squares[point], last
                if square < best[last]:
                    while place and square < best[place - 1]:
                        best[place], found[query, place] = best[place - 1], found[query, place - 1]
                        place -= 1
                    best[place], found[query, place] = square, block * _BLOCK + point

            if below < 0 and above == len(blocks):
                break
            down = here - blocks[below, lead, _BLOCK - 1] if below >= 0 else np.inf
            up = blocks[above, lead, 0] - here if above < len(blocks) else np.inf
            if not min(min(down, up) ** 2, cap[lead]) < best[last]:
                break
            if down < up:
                block, below = below, below - 1
            else:
                block, above = above, above + 1
