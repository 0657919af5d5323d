"""Turns each cell into its rank among the cuts on its column, once for all the trees.

A rank is the number of cuts below the cell, so `x > cuts[i]` is exactly `rank > i`. The rank of a
category is its code.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecomp.core.build import groups_of, starts_of
from treecomp.core.flat_forest import FlatForest
from treecomp.features import Feature
from treecomp.support.jit import kernel
from treecomp.tree import LEAF, Floats, Ints

MISSING = np.uint32(2**32 - 1)  # the rank of a missing number
_TILE = 256  # rows ranked at a time, so that the passes over them stay in the nearest cache
_BUCKETS_PER_CUT = 8
_MAX_BUCKETS = 1 << 16


class Ranker(NamedTuple):
    """Equal buckets across each column's cuts leave a binary search of only a step or two."""

    cuts: Floats  # each column's, ascending, then infinities for the search to overshoot into
    cut_start: Ints
    buckets: NDArray[np.uint32]  # the number of cuts in earlier buckets
    bucket_start: Ints
    origin: Floats  # by column: a number's bucket is (x - origin) * scale
    scale: Floats
    first_step: Ints  # the power of two that the search starts with
    missing: Floats  # by column: the ends of `Feature.missing_range`, and `Feature.fill`; or NaNs

    def rank(self, numbers: Floats, columns: Ints, ranks: NDArray[np.uint32]) -> None:
        """Fills a row of `ranks` from each of these columns of a contiguous 2-D array."""
        shape = len(numbers), numbers.strides[0] // 8, numbers.strides[1] // 8
        _rank(self, numbers.ravel("K"), shape, columns, np.empty(_TILE), ranks)


def make_ranker(nodes: FlatForest, features: Sequence[Feature]) -> tuple[Ranker, Ints]:
    """Also gives the rank of each numeric split's cut. `features` are the used ones."""
    cut_rank = np.zeros(len(nodes.cut), np.int32)
    all_cuts, all_buckets, searches = [], [], []
    every = np.flatnonzero(nodes.column != LEAF)
    splits_on = {column: every[places] for column, places in groups_of(nodes.column[every])}
    for column, feature in enumerate(features):
        if column not in splits_on:
            cuts = np.zeros(1)
        elif feature.is_categorical:
            cuts = np.arange(nodes.n_codes[column] - 1.0)
        else:
            splits = splits_on[column]
            cuts, cut_rank[splits] = np.unique(nodes.cut[splits], return_inverse=True)
        # A few outlying cuts would crowd the rest into one bucket, so try leaving them outside.
        origin, scale, counts = min(
            (_spread(cuts, outliers) for outliers in {0, len(cuts) // 16}),
            key=lambda spread: spread[2].max(),
        )
        reach = 1 << int(counts.max()).bit_length()
        all_cuts.append(np.append(cuts, np.full(reach, np.inf)))
        all_buckets.append(np.cumsum(counts) - counts)
        searches.append((origin, scale, reach // 2))
    origins, scales, first_steps = np.array(searches).reshape(-1, 3).T.copy()
    missing = [(*(each.missing_range or (None, None)), each.fill) for each in features]
    ranker = Ranker(
        cuts=np.concatenate([[], *all_cuts]),
        cut_start=starts_of(np.fromiter(map(len, all_cuts), np.int32)),
        buckets=np.concatenate([[], *all_buckets]).astype(np.uint32),
        bucket_start=starts_of(np.fromiter(map(len, all_buckets), np.int32)),
        origin=origins,
        scale=scales,
        first_step=first_steps.astype(np.int32),
        missing=np.array(missing, np.float64).reshape(-1, 3),
    )
    return ranker, cut_rank


def _spread(cuts: Floats, outliers: int) -> tuple[float, float, NDArray[np.intp]]:
    """An origin and scale, and the cuts in each bucket by the kernel's own arithmetic."""
    last = min(len(cuts) * _BUCKETS_PER_CUT, _MAX_BUCKETS) - 1
    with np.errstate(all="ignore"):
        origin = cuts[outliers]
        scale = last / (cuts[-1 - outliers] - origin)
        if not 0 < scale < np.inf:
            origin = scale = 0.0
        bucket = np.fmin(np.fmax((cuts - origin) * scale, 0), last)
    return origin, scale, np.bincount(bucket.astype(np.intp), minlength=last + 1)


@kernel
def _rank(
    ranker: Any, numbers: Any, shape: tuple[int, int, int], columns: Any, tile: Any, ranks: Any
) -> None:
    all_cuts, cut_start, all_buckets, bucket_start, origins, scales, first_step, missing = ranker
    n_rows, row_step, column_step = shape
    # Each pass is a loop of its own: some then become vector code, and the rest have no branch.
    for first in range(0, n_rows, _TILE):
        n = min(_TILE, n_rows - first)
        for column in range(len(columns)):
            rank = ranks[column, first:]
            cuts = all_cuts[cut_start[column] :]
            buckets = all_buckets[bucket_start[column] : bucket_start[column + 1]]
            start = first * row_step + columns[column] * column_step
            for row in range(n):
                tile[row] = numbers[np.uint64(start + row * row_step)]
            low, high = missing[column, 0], missing[column, 1]
            if low <= high:
                fill = missing[column, 2]
                for row in range(n):
                    x = tile[row]
                    tile[row] = fill if x != x else np.nan if (low <= x) & (x <= high) else x
            origin, scale, last = origins[column], scales[column], len(buckets) - 1.0
            for row in range(n):
                place = (tile[row] - origin) * scale
                place = place if place > 0 else 0.0
                rank[row] = np.int32(place if place < last else last)
            step = np.uint32(first_step[column])
            ahead = cuts[step - 1 :]
            for row in range(n):
                below = buckets[rank[row]]
                rank[row] = below + step * (ahead[below] < tile[row])
            while step > 1:
                step = np.uint32(step // 2)
                ahead = cuts[step - 1 :]
                for row in range(n):
                    rank[row] += step * (ahead[rank[row]] < tile[row])
            for row in range(n):
                rank[row] = rank[row] if tile[row] == tile[row] else MISSING
