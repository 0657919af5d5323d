"""Feeds arrays and columns to the walk of a lone tree."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from treecomp.scoring import kernels
from treecomp.scoring.packing import Array, node_links, node_tests, pack
from treecomp.threads import map_threads
from treecomp.tree import Forest

Cells = Array | dict[int, Array]  # a matrix with a column for each feature, or columns by index

_STAGED_BYTES = 1 << 19  # columns are copied side by side, a cache's worth at a time
_ROWS_PER_THREAD = 20_000
_MOST_LAYOUTS = 8


class Walker:
    def __init__(self, forest: Forest) -> None:
        self._forest = forest
        self._packed = pack(forest)
        self._depth = forest.tree.depth
        self._records: dict[Any, Array] = {}
        self._gaps = {
            index: gap for index in forest.used if (gap := forest.features[index].missing_range)
        }
        self._fits_float32 = all(each.unseen_code < 1 << 23 for each in forest.features)

    def arranged(self, per_node: Array) -> Array:
        """Eight-byte answers for the tree's nodes, as `walk` takes them."""
        return per_node[self._packed.node]  # type: ignore[no-any-return]

    def walk(self, cells: Cells, n_rows: int, answers: Array, threads: int) -> Array:
        out = np.empty(n_rows, answers.dtype)
        if not self._depth:
            out[:] = answers[0]
        elif n_rows:
            if isinstance(cells, np.ndarray) and not self._can_read_in_place(cells):
                cells = {index: cells[:, index] for index in self._forest.used}
            walk = self._walk_matrix if isinstance(cells, np.ndarray) else self._walk_columns
            words, out_words = answers.view(np.int64), out.view(np.int64)
            n_parts = min(threads, n_rows // _ROWS_PER_THREAD + 1)
            parts = [
                slice(n_rows * part // n_parts, n_rows * (part + 1) // n_parts)
                for part in range(n_parts)
            ]
            map_threads(lambda part: walk(cells, part, words, out_words[part]), parts, threads)
        return out

    def _can_read_in_place(self, matrix: Array) -> bool:
        return (
            (matrix.dtype == np.float64 or (matrix.dtype == np.float32 and self._fits_float32))
            and not self._gaps
            and matrix.flags.aligned
            and all(stride >= 0 and not stride % matrix.itemsize for stride in matrix.strides)
            and matrix.shape[1] * matrix.strides[1] < matrix.itemsize << 32
        )

    def _walk_matrix(self, matrix: Any, part: slice, answers: Array, out: Array) -> None:
        matrix = matrix[part]
        row_stride, column_stride = (stride // matrix.itemsize for stride in matrix.strides)
        if matrix.flags.forc:
            flat = matrix.ravel("K")
        else:
            size = (len(matrix) - 1) * row_stride + (matrix.shape[1] - 1) * column_stride + 1
            flat = as_strided(matrix, (size,), (matrix.itemsize,))
        self._run(flat, row_stride, self._nodes(matrix.dtype, column_stride, False), answers, out)

    def _walk_columns(self, columns: Any, part: slice, answers: Array, out: Array) -> None:
        used = self._forest.used
        is_narrow = (
            self._fits_float32
            and not self._gaps
            and all(
                columns[index].dtype == np.float32 or columns[index].itemsize <= 2 for index in used
            )
        )
        dtype = np.dtype(np.float32 if is_narrow else np.float64)
        # An odd number of cache lines, so that the columns do not compete for the same sets.
        height = max(_STAGED_BYTES // dtype.itemsize // len(used), 2048) // 32 * 32 + 16
        height = height if len(out) > kernels.BLOCK else kernels.BLOCK + 16
        staged = np.empty((len(used), height), dtype)
        nodes = self._nodes(dtype, height, True)
        for first in range(0, len(out), height):
            count = min(height, len(out) - first)
            rows = slice(part.start + first, part.start + first + count)
            for place, index in enumerate(used):
                staged[place, :count] = columns[index][rows]
                if index in self._gaps:
                    (low, high), cells = self._gaps[index], staged[place, :count]
                    is_gap, fill = (
                        (low <= cells) & (cells <= high),
                        self._forest.features[index].fill,
                    )
                    if fill is not None:
                        cells[np.isnan(cells)] = fill
                    cells[is_gap] = np.nan
            self._run(staged.ravel(), 1, nodes, answers, out[first : first + count])

    def _nodes(self, dtype: np.dtype[Any], column_stride: int, only_used: bool) -> Array:
        key = dtype, column_stride, only_used
        records = self._records.get(key)
        if records is None:
            places = np.arange(len(self._forest.features))
            if only_used:
                places = np.searchsorted(self._forest.used, places)
            records = (
                node_links(self._packed, places * column_stride),
                node_tests(self._packed, dtype),
            )
            kept = self._records if len(self._records) < _MOST_LAYOUTS else {}
            self._records = {**kept, key: records}
        return records

    def _run(self, flat: Array, row_stride: int, nodes: Array, answers: Array, out: Array) -> None:
        flat.setflags(write=False)  # numba would compile again for a writable array
        packed = self._packed
        at, rows = np.empty(kernels.BLOCK, np.uint64), np.empty(kernels.BLOCK, np.uint64)
        kernels.walk(
            flat, row_stride, *nodes, packed.routes, packed.first_steps, self._depth, answers, out,
            at, rows,
        )  # fmt: skip
