"""Puts each column in the form that is cheapest to search: bins if it has few values, else sorted.

Columns go through the kernels in batches, so that a short, wide table pays for few calls.
"""

from threading import Lock

import numpy as np

from treecomp.core.build import starts_of
from treecomp.core.cuts import short_cuts
from treecomp.support.threads import map_threads
from treecomp.tables.dataset import Dataset
from treecomp.training.kernels import ranking
from treecomp.training.kernels.records import COLUMN, Array, RankedTable, Rows

_MAX_BINS = 256
_MAX_BINS_BY_CLASSES = 2048  # beyond this, going through a histogram costs more than sorted rows
_MIN_ROWS_PER_BIN = 4
_CELLS_PER_BATCH = 1 << 16


def rank_columns(dataset: Dataset, features: list[int], rows: Rows, threads: int) -> RankedTable:
    n_columns, n_rows, listed = len(features), dataset.n_rows, np.arange(dataset.n_rows)
    if rows.n_classes:
        listed |= dataset.labels.astype(np.int64) << rows.bits
    cells = [dataset.columns[index] for index in features]
    most_bins = min(_MAX_BINS, max(_MAX_BINS_BY_CLASSES // len(dataset.classes or "1"), 8))
    n_bins, slot, missing = np.zeros((3, n_columns), np.int64)
    # Pages that are never touched cost nothing, so there is room for each column in both forms.
    words, n_sorted, lock = np.empty((n_columns + 1, n_rows), np.int64), 0, Lock()
    codes = np.empty((n_columns, n_rows), np.uint8)
    is_categorical = np.array([dataset.features[index].is_categorical for index in features], bool)
    categorical = is_categorical.nonzero()[0].tolist()
    missing[categorical] = [dataset.features[features[each]].missing_code for each in categorical]
    most_values = min(most_bins, n_rows // _MIN_ROWS_PER_BIN + 2)
    width = min(max(most_values, int(missing.max(initial=0)) + 1), most_bins)
    bin_row, words[0] = np.zeros((n_columns, width), np.int64), listed

    def words_for(batch: Array) -> Array:
        nonlocal n_sorted
        with lock:
            first, n_sorted = n_sorted + 1, n_sorted + len(batch)
        slot[batch] = np.arange(first, first + len(batch))
        return words[first : first + len(batch)]

    def rank_categories(column: int) -> None:
        if missing[column] < most_bins:
            codes[column], n_bins[column] = cells[column], missing[column] + 1
        else:
            own = words_for(np.array([column]))[0]
            own[:] = cells[column].astype(np.int64) << rows.rank_shift | listed
            own.sort()

    def rank_numbers(batch: Array) -> None:
        values = np.array([cells[column] for column in batch.tolist()], np.float64)
        found = _bin(values, most_values)
        is_few = found[0] > 0
        if is_few.any():
            few = batch[is_few]
            n_bins[few], codes[few], bin_row[few, :most_values] = (each[is_few] for each in found)
            missing[few], batch, values = n_bins[few] - 1, batch[~is_few], values[~is_few]
        if len(batch):
            missing[batch] = _sort(values, listed, rows, words_for(batch))

    numeric, step = (~is_categorical).nonzero()[0], _CELLS_PER_BATCH // n_rows + 1
    batches = [numeric[first : first + step] for first in range(0, len(numeric), step)]
    map_threads(rank_numbers, batches, threads)
    for column in categorical:
        rank_categories(column)

    bin_row, words = bin_row[np.arange(width) < n_bins[:, None]], words[: n_sorted + 1]
    return lay_out(rows, is_categorical, n_bins, missing, codes, bin_row, slot, words)


def lay_out(
    rows: Rows, is_categorical: Array, n_bins: Array, missing: Array, codes: Array,
    bin_row: Array, slot: Array, words: Array,
) -> RankedTable:  # fmt: skip
    """Puts the columns together. A column with no bins is in `words`, at its `slot`."""
    columns, counted = np.zeros(len(n_bins), COLUMN), n_bins.nonzero()[0]
    slot[counted] = np.arange(len(counted))
    bins = np.empty((codes.shape[1], len(counted)), codes.dtype)
    ranking.interleave(codes, counted, bins)
    columns["is_sorted"], columns["is_categorical"] = n_bins == 0, is_categorical
    columns["slot"], columns["missing"] = slot, missing
    columns["group_start"] = starts_of((missing + 2) * (is_categorical | (n_bins > 0)))[:-1]
    bin_start = starts_of(n_bins[counted]).astype(np.uint32)
    return RankedTable(rows, columns, words, bins, bin_start, bin_row)


def cuts_between(dataset: Dataset, features: Array, low: Array, high: Array) -> Array:
    """A short number, or a round date, between each pair of a feature's values."""
    cuts, is_missing = short_cuts(low, high), np.isnan(high)
    for index in np.bincount(features).nonzero()[0].tolist():
        if dates := dataset.features[index].dates:
            own = (features == index) & np.isfinite(low + high)
            cuts[own] = dates.cuts(low[own], high[own])
    cuts[is_missing] = np.inf  # such a cut asks whether there is a number at all
    return cuts


def _bin(values: Array, most_bins: int) -> tuple[Array, Array, Array]:
    n_bins, codes = np.empty(len(values), np.int64), np.empty(values.shape, np.uint8)
    bin_row = np.zeros((len(values), most_bins), np.int64)
    slots, recode = np.empty((ranking.N_SLOTS, 2), np.int64), np.empty(most_bins, np.uint8)
    ranking.bin_few_values(values, most_bins, slots, recode, codes, bin_row, n_bins)
    return n_bins, codes, bin_row


def _sort(values: Array, listed: Array, rows: Rows, words: Array) -> Array:
    """Fills the columns' words, and gives the rank of a missing value in each."""
    missing = np.empty(len(values), np.int64)
    ranking.pack_keys(values, rows.bits, words)
    words.sort()
    ranking.rank_words(values, listed, rows.bits, rows.rank_shift, words, missing)
    if missing.min() < 0:
        words[:] = values.argsort()
        ranking.rank_words(values, listed, rows.bits, rows.rank_shift, words, missing)
    return missing
