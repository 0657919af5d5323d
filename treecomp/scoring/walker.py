"""Feeds arrays and columns to the walk of a lone tree."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from treecomp.features import Feature
from treecomp.scoring import kernels
from treecomp.scoring.packing import Array, pack
from treecomp.threads import map_threads
from treecomp.tree import Forest

Cells = Array | dict[int, Array]  # a matrix with a column for each feature, or columns by index
Layout = tuple[int, Array, Array]  # the walk's root, cuts and moves

_STAGED_BYTES = 1 << 20  # columns are copied side by side, a cache's worth at a time
_ROWS_PER_THREAD = 20_000
_MOST_LAYOUTS = 8


class Walker:
    def __init__(self, forest: Forest) -> None:
        self._features, self._used = forest.features, forest.used
        self._packed = pack(forest)
        self._layouts: dict[Any, Layout] = {}
        self._has_ranges = any(self._features[index].missing_range for index in self._used)
        self._fits_float32 = not self._has_ranges and len(self._packed.cuts) < 1 << 24

    def arranged(self, by_node: Array) -> Array:
        """Eight-byte answers for the tree's nodes, as `walk` takes them."""
        return by_node[self._packed.owner]  # type: ignore[no-any-return]

    def walk(self, cells: Cells, n_rows: int, answers: Array, threads: int) -> Array:
        out = np.empty(n_rows, answers.dtype)
        if not self._used:
            out[:] = answers[0]
        elif n_rows:
            if isinstance(cells, np.ndarray) and not self._can_read_in_place(cells):
                cells = {index: cells[:, index] for index in self._used}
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
        row_step, column_step = matrix.strides
        return (
            (matrix.dtype == np.float64 or (matrix.dtype == np.float32 and self._fits_float32))
            and not self._has_ranges
            and matrix.flags.aligned
            and all(step > 0 and not step % matrix.itemsize for step in matrix.strides)
            and kernels.BLOCK * row_step + matrix.shape[1] * column_step < matrix.itemsize << 31
        )

    def _walk_matrix(self, matrix: Any, part: slice, answers: Array, out: Array) -> None:
        row_stride, column_stride = (step // matrix.itemsize for step in matrix.strides)
        matrix = matrix[part]
        if matrix.flags.forc:
            flat = matrix.ravel("K")
        else:
            size = (len(matrix) - 1) * row_stride + (matrix.shape[1] - 1) * column_stride + 1
            flat = as_strided(matrix, (size,), (matrix.itemsize,))
        self._run(flat, row_stride, self._layout(matrix.dtype, column_stride, False), answers, out)

    def _walk_columns(self, columns: Any, part: slice, answers: Array, out: Array) -> None:
        is_narrow = self._fits_float32 and all(
            columns[index].itemsize <= 2 or columns[index].dtype == np.float32
            for index in self._used
        )
        dtype = np.dtype(np.float32 if is_narrow else np.float64)
        height = kernels.BLOCK
        if len(out) > kernels.BLOCK:
            height *= max(_STAGED_BYTES // dtype.itemsize // len(self._used) // kernels.BLOCK, 8)
        # With a power of two between them, the columns would compete for the same cache sets.
        staged = np.empty((len(self._used), height + 16), dtype)
        layout = self._layout(dtype, height + 16, True)
        for first in range(0, len(out), height):
            count = min(height, len(out) - first)
            rows = slice(part.start + first, part.start + first + count)
            for place, index in enumerate(self._used):
                staged[place, :count] = columns[index][rows]
                if self._has_ranges:
                    _apply_range(self._features[index], staged[place, :count])
            self._run(staged.ravel(), 1, layout, answers, out[first : first + count])

    def _layout(self, dtype: np.dtype[Any], column_stride: int, only_used: bool) -> Layout:
        key = dtype, column_stride, only_used
        layout = self._layouts.get(key)
        if layout is None:
            places = np.arange(len(self._features))
            if only_used:
                places = np.searchsorted(self._used, places)
            root, moves = self._packed.moves(places * column_stride)
            layout = root, self._packed.cuts_as(dtype), moves
            # Replaced whole, since other threads may be reading it.
            kept = self._layouts if len(self._layouts) < _MOST_LAYOUTS else {}
            self._layouts = {**kept, key: layout}
        return layout

    def _run(self, flat: Array, stride: int, layout: Layout, answers: Array, out: Array) -> None:
        flat.setflags(write=False)  # numba would compile again for a writable array
        packed = self._packed
        scratch = (
            np.empty(kernels.BLOCK + kernels.GROUP, np.uint64),
            np.empty(kernels.BLOCK, np.uint16),
        )
        rest = packed.lists, packed.first_leaf, packed.first_steps, packed.tree.depth, answers
        # The quicker walk goes as far as the first NaN.
        done = kernels.walk(flat, stride, *layout, None, *rest, out, *scratch)
        if done < len(out):
            kernels.walk(flat[done * stride :], stride, *layout, True, *rest, out[done:], *scratch)


def _apply_range(feature: Feature, cells: Array) -> None:
    if feature.missing_range:
        is_inside = (feature.missing_range[0] <= cells) & (cells <= feature.missing_range[1])
        if feature.fill is not None:
            cells[np.isnan(cells)] = feature.fill
        cells[is_inside] = np.nan
