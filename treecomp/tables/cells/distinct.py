"""Finds a column's distinct values, so that Python reads each of them once and not each cell."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import count, pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.lib.array_utils import byte_bounds

from treecomp.tables.cells import byte_kernels
from treecomp.tables.cells.byte_kernels import FIXED
from treecomp.tables.cells.containers import (
    Array,
    Coded,
    Container,
    Moments,
    Nullable,
    Text,
    as_coded,
    text_array,
    text_of,
)

_FEW_CELLS = 32  # up to here Python is as quick as a kernel
_FEW_OBJECTS = 500  # and up to here, if the cells need not be decoded
_LAYOUTS = {pa.string().id: byte_kernels.OFFSETS_32, pa.large_string().id: byte_kernels.OFFSETS_64}
_NO_END = np.iinfo(np.int64).max


class KernelLoad:
    """Loading the kernels takes as long as Python needs for many cells, and a first run longer."""

    cells_to_spare = 20_000

    @classmethod
    def pays(cls, n_cells: int) -> bool:
        """Whether to read a column with the kernels. Either way gives the same values."""
        if n_cells <= _FEW_CELLS:
            return False
        cls.cells_to_spare -= n_cells
        return cls.cells_to_spare < 0


def distinct(column: Container) -> tuple[list[Any], Array]:
    """Values, and each cell's index among them. A value may be repeated, or in no cell."""
    if isinstance(column, Moments):
        column = as_coded(column.array)
    if isinstance(column, Coded):
        values, indices = distinct(column.dictionary)
        return [*values, None], looked_up(np.append(indices, len(values)), column.indices)
    if isinstance(column, Nullable):
        values, indices = distinct(column.values)
        return [*values, None], np.where(column.is_present, indices, len(values))
    if isinstance(column, Text):
        if not KernelLoad.pays(len(column)):
            return by_dict([cell for chunk in column.chunks for cell in chunk.to_pylist()])
        lexicon, indices = Lexicon.empty().index_text(column)
        return lexicon.words(), indices
    if len(column) <= _FEW_OBJECTS or _are_all_apart(column) or not KernelLoad.pays(len(column)):
        return by_dict(column.tolist())
    lexicon, indices = Lexicon.empty().index([_describe_array(column)])
    if column.dtype != object:
        held = lexicon.pool[: lexicon.starts[lexicon.n_words]]
        return held.view(column.dtype).tolist(), indices
    # These are told apart by their addresses, since equal cells are most often one object.
    examples = np.empty(lexicon.n_words, np.intp)
    examples[indices] = np.arange(len(column))
    values, merged = by_dict(column[examples].tolist())
    return values, indices if len(values) == len(merged) else looked_up(merged, indices)


def _are_all_apart(column: Array) -> bool:
    """Whether a column of objects seems to have one for each cell."""
    return column.dtype == object and len(set(map(id, column[:200].tolist()))) > 150


def by_dict(cells: list[Any]) -> tuple[list[Any], Array]:
    places: dict[Any, int] = defaultdict(count().__next__)
    indices = np.fromiter(map(places.__getitem__, cells), np.int32, len(cells))
    return list(places), indices


def looked_up(entries: Array, indices: Array) -> Array:
    """`entries[indices]`, where -1 is the last entry."""
    return entries.take(indices, mode="wrap")


def describe_text(chunk: pa.Array) -> Array:
    """Where the kernels find the cells of an Arrow array, which must outlive their call."""
    validity, index, *buffers = chunk.buffers()
    layout, first = _LAYOUTS.get(chunk.type.id, byte_kernels.VIEWS), chunk.offset
    cells = index.address + first * (4 << layout) if index else 0
    addresses = [buffer.address if buffer else 0 for buffer in buffers] or [0]
    if layout == byte_kernels.VIEWS:  # short cells lie in their views, which have room after them
        start, end = cells, _NO_END
    else:
        start, end = addresses[0], addresses[0] + (buffers[0].size if buffers[0] else 0)
    nulls = validity.address if chunk.null_count else 0
    return np.array([layout, len(chunk), cells, start, end, nulls, first, 0, 0, *addresses])


def _describe_array(cells: Array) -> Array:
    spacing = 0, 0, *cells.strides, cells.itemsize
    return np.array([FIXED, len(cells), cells.ctypes.data, *byte_bounds(cells), *spacing])


def block_scratch() -> tuple[Array, Array]:
    return np.empty(byte_kernels.BLOCK + 2, np.int64), np.empty(byte_kernels.BLOCK, np.int64)


@dataclass(frozen=True, slots=True)
class Lexicon:
    """Numbers the distinct byte strings that it meets; `index_words` names the arrays."""

    slots: Array
    keys: Array
    starts: Array
    pool: Array
    n_words: int = 0

    @classmethod
    def empty(cls, n_words: int = 128, n_bytes: int = 4096) -> Self:
        # A collision costs a mispredicted branch, so a table that fits the cache is kept sparse.
        n_slots = 1 << max(2 * n_words, min(64 * n_words, 1 << 15), 1).bit_length()
        return cls(
            np.zeros(n_slots, np.uint32),
            np.zeros(4 * (n_words + 1), np.uint64),
            np.zeros(n_words + 1, np.int64),
            np.empty(n_bytes, np.uint8),
        )

    @classmethod
    def of(cls, words: list[str]) -> "Lexicon":
        """Distinct words with no room for more. It never changes, so threads may share it."""
        text = text_array(words)
        return cls.empty(len(words), text.buffers()[2].size).index_text(Text([text]))[0]

    def index_text(self, text: Text) -> tuple["Lexicon", Array]:
        return self.index([describe_text(chunk) for chunk in text.chunks])

    def index(self, parts: list[Array]) -> tuple["Lexicon", Array]:
        """A lexicon that holds the cells' words too, and each cell's index in it."""
        sizes = [int(part[byte_kernels.N_ROWS]) for part in parts]
        indices = np.empty(sum(sizes), np.int32)
        lexicon, scratch, first = self, block_scratch(), 0
        for part, size in zip(parts, sizes, strict=True):
            row = 0
            while row < size:
                shift = 65 - len(lexicon.slots).bit_length()
                arrays = lexicon.slots, shift, lexicon.keys, lexicon.starts, lexicon.pool
                row, n_words = byte_kernels.index_words(
                    part, row, *arrays, lexicon.n_words, indices[first:], *scratch
                )
                if n_words > lexicon.n_words:
                    lexicon = replace(lexicon, n_words=n_words)
                if row < size:
                    lexicon = lexicon._with_room()
            first += size
        return lexicon, indices

    def _with_room(self) -> "Lexicon":
        is_full = self.n_words + 1 == len(self.starts)
        n_words = 4 * self.n_words + 128 if is_full else len(self.starts) - 1
        larger = Lexicon.empty(n_words, 4 * len(self.pool) + 4096)
        return larger.index_text(Text([text_of(self.starts[: self.n_words + 1], self.pool)]))[0]

    def words(self, first: int = 0) -> list[str]:
        starts = self.starts[first : self.n_words + 1]
        pool = self.pool[starts[0] : starts[-1]].tobytes()
        bounds = pairwise((starts - starts[0]).tolist())
        return [pool[start:end].decode() for start, end in bounds]
