"""Puts every column in bins, for boosting: ranges of numbers, and a pool for rare categories."""

import numpy as np

from treecomp.core.build import starts_of
from treecomp.support.threads import map_threads
from treecomp.tables.dataset import Dataset
from treecomp.training.kernels import ranking
from treecomp.training.kernels.records import POOLED, Array, Rows
from treecomp.training.prepare import Prepared
from treecomp.training.rank import cuts_between, lay_out

_BYTE_BINS = 256
_MOST_CATEGORIES = 4095
_ROWS_FOR_OWN_BIN = 16  # of a category, in a column that has too many for a byte
_ROWS_FOR_EDGES = 100_000
_BINS_OF_HEAVY_VALUE = 8


def prepare_binned(dataset: Dataset, threads: int, most_bins: int) -> Prepared:
    features = sorted(dataset.columns)
    n_rows, cells = dataset.n_rows, [dataset.columns[index] for index in features]
    is_categorical = np.array([dataset.features[index].is_categorical for index in features], bool)
    looked_at: Array | slice = slice(None)
    if n_rows > _ROWS_FOR_EDGES:
        looked_at = np.sort(np.random.default_rng(0).integers(n_rows, size=_ROWS_FOR_EDGES))

    def members_of_bins(column: int) -> Array:
        if is_categorical[column]:
            return _binned_codes(cells[column], dataset.features[features[column]].missing_code)
        return _typical_values(cells[column][looked_at], most_bins - 1)

    members = map_threads(members_of_bins, range(len(cells)), threads)
    n_bins = np.array([len(each) for each in members], np.int64)
    starts, typical = starts_of(n_bins), np.concatenate([np.zeros(0), *members])
    is_number = ~is_categorical.repeat(n_bins)
    inner, edges = (is_number & ~np.isnan(typical)).nonzero()[0], np.zeros(len(typical))
    owners = np.array(features, np.intp).repeat(n_bins)[inner]
    edges[inner] = cuts_between(dataset, owners, typical[inner], typical[inner + 1])
    most = int(n_bins.max(initial=1))
    codes = np.empty((len(cells), n_rows), np.uint8 if most <= _BYTE_BINS else np.uint16)

    def fill(column: int) -> None:
        last = len(members[column]) - 1
        if not is_categorical[column]:
            padded = np.full(1 << (last - 1).bit_length(), np.inf)
            padded[:last] = edges[starts[column] :][:last]
            ranking.bin_by_edges(np.array(cells[column], np.float64), padded, last, codes[column])
        elif members[column][last] == POOLED:
            bin_of = np.full(dataset.features[features[column]].unseen_code, last, codes.dtype)
            bin_of[members[column][:last]] = np.arange(last)
            codes[column] = bin_of[cells[column]]
        else:
            codes[column] = cells[column]

    map_threads(fill, range(len(cells)), threads)
    bin_row = np.where(is_number, np.arange(len(typical)), typical).astype(np.int64)
    slot, words = np.empty_like(n_bins), np.zeros((1, 0), np.int64)  # each tree brings its own
    rows = Rows(n_rows.bit_length(), (1 << n_rows.bit_length()) - 1)
    table = lay_out(rows, is_categorical, n_bins, n_bins - 1, codes, bin_row, slot, words)
    return Prepared(dataset, np.array(features, np.intp), table, 0, edges)


def _binned_codes(codes: Array, missing_code: int) -> Array:
    if missing_code < _BYTE_BINS:
        return np.arange(missing_code + 1)
    counts = np.bincount(codes)
    n_common = np.count_nonzero(counts >= _ROWS_FOR_OWN_BIN)
    n_kept = min(max(n_common, _BYTE_BINS - 1), _MOST_CATEGORIES)
    return np.append(np.sort((-counts).argsort(kind="stable")[:n_kept]), POOLED)


def _typical_values(values: Array, most: int) -> Array:
    """A value for each bin, and NaN for the last. Cuts go between them, so there is room to round.

    Bins hold about as many rows each. A value that fills several is fenced by its neighbours.
    """
    known = np.sort(values)
    known = known[: known.searchsorted(np.inf, "right")]
    if len(known) == 0:
        return np.array([0.0, np.nan])
    firsts = np.concatenate(([True], known[1:] != known[:-1], [True])).nonzero()[0]
    distinct, counts = known[firsts[:-1]], firsts[1:] - firsts[:-1]
    if len(distinct) > most:
        heavy = (counts * most >= _BINS_OF_HEAVY_VALUE * len(known)).nonzero()[0]
        counts[heavy] = 0
        passed = counts.cumsum()
        spread = passed.searchsorted(np.linspace(0, passed[-1], most - 3 * len(heavy)))
        picked = np.concatenate((spread, heavy - 1, heavy, heavy + 1))
        distinct = distinct[np.unique(picked.clip(0, len(distinct) - 1))]
    return np.concatenate((distinct, [np.nan]), dtype=np.float64)
