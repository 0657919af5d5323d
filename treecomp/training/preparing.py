"""Lays a dataset out for the kernels: sorted once, and shared by every tree grown on it."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from treecomp.building import starts_of
from treecomp.errors import TreecompError
from treecomp.tables.dataset import Dataset
from treecomp.threads import map_threads
from treecomp.training.kernels import ranking
from treecomp.training.kernels.entropy import tabulate
from treecomp.training.kernels.layout import COLUMN, Array, Table

MAX_CATEGORIES_BY_CLASSES = 2**27
_MAX_BINS = 256
_MAX_BINS_BY_CLASSES = 2048  # beyond this, going through a histogram costs more than sorted rows
_THREADED_CELLS = 200_000


@dataclass(frozen=True, eq=False)
class Prepared:
    dataset: Dataset
    features: Array  # the feature index of each of the table's columns
    table: Table
    target_shift: int  # regression: the power of two that the table's targets are scaled by

    @property
    def row_mask(self) -> int:
        return (1 << self.table.row_bits) - 1

    def keeping(self, is_kept: Array) -> Self:
        """Some of the rows, in words of their own: growing reorders them."""
        words = np.empty((len(self.table.words), np.count_nonzero(is_kept)), np.int64)
        ranking.keep_rows(self.table.words, self.row_mask, is_kept.view(np.uint8), words)
        return replace(self, table=self.table._replace(words=words))

    def spent(self) -> Self:
        """Lets go of the words, the bulk of the memory, once the last tree is grown."""
        return replace(self, table=self.table._replace(words=np.zeros((0, 0))))


@dataclass(frozen=True)
class _Binned:
    codes: Array
    recode: Array  # from `codes` to bins
    bin_row: Array


def threads_for(dataset: Dataset, threads: int) -> int:
    """A small table is done before a thread would start."""
    return threads if dataset.n_rows * len(dataset.columns) >= _THREADED_CELLS else 1


def prepare(dataset: Dataset, threads: int, whole_weights_repeat: bool = True) -> Prepared:
    n_rows, n_classes = dataset.n_rows, len(dataset.classes or ())
    features = sorted(dataset.columns)
    row_bits = n_rows.bit_length()
    rank_shift = row_bits + max(n_classes - 1, 0).bit_length()
    _check_size(dataset, row_bits + rank_shift)
    most_bins = min(_MAX_BINS, max(_MAX_BINS_BY_CLASSES // max(n_classes, 1), 8))

    # Pages that are never touched cost nothing, so there is room for every column to be sorted.
    words = np.empty((len(features) + 1, n_rows), np.int64)
    words[0] = np.arange(n_rows)
    if n_classes:
        words[0] |= dataset.labels.astype(np.int64) << row_bits
    binned = map_threads(lambda index: _bin(dataset, index, most_bins), features, threads)
    counted = [each for each in binned if each]

    columns = np.zeros(len(features), COLUMN)
    is_sorted = columns["is_sorted"] = np.array([each is None for each in binned], np.bool_)
    columns["is_categorical"] = [dataset.features[index].is_categorical for index in features]
    columns["slot"] = np.where(is_sorted, np.cumsum(is_sorted), np.cumsum(~is_sorted) - 1)
    columns["missing"][~is_sorted] = [len(each.bin_row) - 1 for each in counted]

    def sort(column: int) -> int:
        own = words[columns["slot"][column]]
        return _sort(dataset, features[column], words[0], row_bits, rank_shift, own)

    columns["missing"][is_sorted] = map_threads(sort, np.flatnonzero(is_sorted).tolist(), threads)
    n_groups = (columns["missing"] + 2) * (columns["is_categorical"] | ~is_sorted)
    columns["group_start"] = starts_of(n_groups)[:-1]

    unit, weight = _grid_weights(dataset.weights, n_rows, whole_weights_repeat)
    target, amount, target_shift = _grid_targets(dataset, weight)
    table = Table(
        columns=columns,
        words=words[: 1 + np.count_nonzero(is_sorted)],
        row_bits=row_bits,
        rank_shift=rank_shift,
        bins=_interleaved(counted, n_rows),
        bin_start=starts_of([len(each.bin_row) for each in counted]).astype(np.uint32),
        bin_row=np.concatenate([np.zeros(0, np.int64), *(each.bin_row for each in counted)]),
        n_classes=n_classes,
        is_weighted=dataset.weights is not None,
        unit=unit,
        weight=weight,
        target=target,
        amount=amount,
        xlogx=tabulate(min(int(weight.sum()), 4 * n_rows) + 1 if unit == 1 else 0),
    )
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


def _numbers(column: Array) -> Array:
    """One type of array, so that each kernel compiles once."""
    return np.require(column, np.float64, ["C", "W"])


def _bin(dataset: Dataset, index: int, most_bins: int) -> _Binned | None:
    feature, column = dataset.features[index], dataset.columns[index]
    recode = np.arange(_MAX_BINS, dtype=np.uint8)
    if feature.is_categorical:
        fits = feature.unseen_code <= most_bins
        return _Binned(column, recode, np.zeros(feature.unseen_code, np.int64)) if fits else None

    codes, first_rows = np.empty(len(column), np.uint8), np.empty(most_bins - 1, np.int64)
    # Most columns with many values show it in their first rows, before the whole is copied.
    for part in (column[: 4 * _MAX_BINS], column):
        slots = np.zeros((1 << ranking.HASH_BITS, 2), np.int64)
        n_found = ranking.code_few_values(_numbers(part), codes, first_rows, slots)
        if n_found < 0:
            return None
    order = np.argsort(column[first_rows[:n_found]])
    recode[order] = np.arange(n_found)
    bin_row = first_rows[order]
    return _Binned(
        codes, recode, bin_row if np.isnan(column[bin_row[-1]]) else np.append(bin_row, 0)
    )


def _interleaved(counted: list[_Binned], n_rows: int) -> Array:
    bins = np.empty((n_rows, len(counted)), np.uint8)
    if counted:
        codes = np.array([each.codes for each in counted], np.uint8)
        ranking.interleave(codes, np.array([each.recode for each in counted]), bins)
    return bins


def _sort(
    dataset: Dataset, index: int, rows: Array, row_bits: int, rank_shift: int, words: Array
) -> int:
    """Fills a column's words, and gives the rank of a missing value."""
    feature, column = dataset.features[index], dataset.columns[index]
    if feature.is_categorical:
        words[:] = column.astype(np.int64) << rank_shift | rows
        words.sort()
        return feature.missing_code
    values = _numbers(column)
    ranking.pack_keys(values, row_bits, words)
    words.sort()
    if (missing := ranking.rank_words(values, rows, row_bits, rank_shift, words)) >= 0:
        return missing
    words[:] = np.argsort(values)
    return ranking.rank_words(values, rows, row_bits, rank_shift, words)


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
