"""Lays a dataset out for the kernels: sorted once, and shared by every tree grown on it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from treecomp.support.errors import TreecompError
from treecomp.support.threads import map_threads, thread_count
from treecomp.tables.dataset import Dataset
from treecomp.training.kernels import ranking
from treecomp.training.kernels.entropy import tabulate
from treecomp.training.kernels.records import Array, RankedTable, Rows
from treecomp.training.rank import rank_columns

MAX_CATEGORIES_BY_CLASSES = 2**27
_THREADED_CELLS = 200_000
_MOST_BYTES_TO_COPY = 128 << 20


@dataclass(eq=False)
class Prepared:
    dataset: Dataset
    features: Array  # the feature index of each of the table's columns
    table: RankedTable
    target_shift: int  # regression: the power of two that the table's targets are scaled by
    edges: Array | None = None  # where bins hold ranges of values: the cut above each

    @property
    def rows(self) -> Rows:
        return self.table.rows

    @property
    def effective_row(self) -> float:
        """The weight of one of Kish's rows: uneven weights tell less than as many even ones."""
        weight = self.rows.weight
        if not self.rows.is_weighted:
            return 1.0
        return float(np.square(weight, dtype=np.float64).sum() / weight.sum())

    def keeping(self, is_kept: Array) -> Self:
        """Some of the rows, in words of their own: growing reorders them."""
        words = np.empty((len(self.table.words), np.count_nonzero(is_kept)), np.int64)
        ranking.keep_rows(self.table.words, self.rows.mask, is_kept.view(np.uint8), words)
        return replace(self, table=self.table._replace(words=words))

    @contextmanager
    def lending(self, is_kept: Array, threads: int) -> Iterator[Self]:
        """`keeping`, but a large table lends its own words, to one fold at a time.

        Growing only reorders them, so they are sorted again afterwards.
        """
        words, n_kept = self.table.words, int(np.count_nonzero(is_kept))
        if words.nbytes <= _MOST_BYTES_TO_COPY:
            yield self.keeping(is_kept)
            return
        others = self.keeping(~is_kept).table.words
        kept = words.reshape(-1)[: len(words) * n_kept].reshape(len(words), n_kept)
        ranking.keep_rows(words, self.rows.mask, is_kept.view(np.uint8), kept)  # each moves forward
        yield replace(self, table=self.table._replace(words=kept))
        for slot in reversed(range(len(words))):
            words[slot, :n_kept], words[slot, n_kept:] = kept[slot], others[slot]
        words[0, words[0] & self.rows.mask] = words[0].copy()  # the first lists the rows in order
        map_threads(np.ndarray.sort, list(words[1:]), threads)

    def take_table(self) -> RankedTable:
        """Hands the words over for growing. They are the bulk of the memory, and serve once."""
        table, self.table = self.table, self.table._replace(words=np.zeros((0, 0)))
        return table


def threads_for(dataset: Dataset, asked: int | None, n_fits: int = 1) -> int:
    """A small table is done before a thread would start."""
    is_large = dataset.n_rows * len(dataset.columns) * n_fits >= _THREADED_CELLS
    return thread_count(asked) if is_large else 1


def prepare(dataset: Dataset, threads: int, whole_weights_repeat: bool = True) -> Prepared:
    n_rows, n_classes = dataset.n_rows, len(dataset.classes or ())
    features = sorted(dataset.columns)
    row_bits, label_bits = n_rows.bit_length(), max(n_classes - 1, 0).bit_length()
    _check_size(dataset, 2 * row_bits + label_bits)
    unit, weight = _grid_weights(dataset.weights, n_rows, whole_weights_repeat)
    target, amount, target_shift = _grid_targets(dataset, weight)
    rows = Rows(
        bits=row_bits,
        mask=(1 << row_bits) - 1,
        label_mask=(1 << label_bits) - 1,
        rank_shift=row_bits + label_bits,
        n_classes=n_classes,
        is_weighted=dataset.weights is not None,
        unit=unit,
        weight=weight,
        target=target,
        amount=amount,
        xlogx=tabulate(min(int(weight.sum()), 4 * n_rows) + 1 if unit == 1 and n_classes else 0),
    )
    table = rank_columns(dataset, features, rows, threads)
    return Prepared(dataset, np.array(features, np.intp), table, target_shift)


def _check_size(dataset: Dataset, word_bits: int) -> None:
    n_classes = len(dataset.classes or "1")
    if word_bits > 63:
        raise TreecompError(
            f"{dataset.n_rows:,} rows with {n_classes:,} classes are too many to train on "
            "(rows × rows × classes must stay under about 4e18); train on a sample"
        )
    for index in dataset.columns:
        feature = dataset.features[index]
        if len(feature.categories) * n_classes > MAX_CATEGORIES_BY_CLASSES:
            raise TreecompError(
                f'column "{feature.name}" has {len(feature.categories):,} categories, and there '
                f"are {n_classes:,} classes; their product may be at most "
                f"{MAX_CATEGORIES_BY_CLASSES:,}. Leave it out with ignore"
            )


def _grid_weights(weights: Array | None, n_rows: int, whole_repeat: bool) -> tuple[float, Array]:
    """The weight of one row, and each row's. Whole weights may stand for repeated rows."""
    if weights is None:
        return 1.0, np.ones(n_rows, np.int64)
    if whole_repeat and weights.max() < 2**50 / n_rows and np.all(weights == np.floor(weights)):
        return 1.0, weights.astype(np.int64)
    grid = np.maximum(np.rint(weights / weights.max() * 2.0 ** (52 - n_rows.bit_length())), 1)
    return float(grid.sum() / n_rows), grid.astype(np.int64)


def _grid_targets(dataset: Dataset, weight: Array) -> tuple[Array, Array, int]:
    if dataset.classes is not None:
        return np.zeros(0), np.zeros(0, np.int64), 0
    middle = np.partition(dataset.labels, dataset.n_rows // 2)[dataset.n_rows // 2]
    centred = dataset.labels / 2 - middle / 2  # halved, so that it cannot overflow
    room = 61 - int(weight.sum()).bit_length() - math.frexp(np.abs(centred).max())[1]
    target = np.ldexp(centred, room)
    return target, np.rint(target * weight).astype(np.int64), room - 1
