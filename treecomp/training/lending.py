"""Gives a fold the sorted words of its rows, without a second copy of a large table's."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from treecomp.support.threads import map_threads
from treecomp.training.kernels import ranking
from treecomp.training.kernels.records import Array
from treecomp.training.prepare import Prepared

_MOST_BYTES_TO_COPY = 128 << 20


@contextmanager
def lent(prepared: Prepared, is_kept: Array, threads: int) -> Iterator[Prepared]:
    """Growing only reorders words, so a large table lends its own, and sorts them afterwards.

    Such a table must serve one fold at a time.
    """
    words, n_kept = prepared.table.words, int(np.count_nonzero(is_kept))
    if words.nbytes <= _MOST_BYTES_TO_COPY:
        yield prepared.keeping(is_kept)
        return
    others = prepared.keeping(~is_kept).table.words
    kept = words.reshape(-1)[: len(words) * n_kept].reshape(len(words), n_kept)
    ranking.keep_rows(words, prepared.rows.mask, is_kept.view(np.uint8), kept)  # each moves forward
    yield replace(prepared, table=prepared.table._replace(words=kept))
    for slot in reversed(range(len(words))):
        words[slot, :n_kept], words[slot, n_kept:] = kept[slot], others[slot]
    words[0, words[0] & prepared.rows.mask] = words[0].copy()  # the first lists the rows in order
    map_threads(np.ndarray.sort, list(words[1:]), threads)
