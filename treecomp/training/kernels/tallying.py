"""Counts a draft's training rows and held-out rows by node and class."""

import math
from typing import NamedTuple

from treecomp.support.jit import inlined, large_kernel
from treecomp.training.kernels.records import Array, Draft, Rows, at, whole
from treecomp.training.kernels.routing import Routed


class Tally(NamedTuple):
    """A draft's rows by node and class. Only the classes that a node has take up an entry."""

    bounds: Array  # the entries of node i lie from bounds[i + 1] to bounds[i]: children come first
    bits: Array  # by node: its entropy, times its rows
    label: Array  # by entry, as are the rest
    above: Array  # the parent's entry for the same class
    trained: Array  # rows
    held: Array


@large_kernel
def fill_tally(
    draft: Draft, rows: Rows, unit: float, held: Routed, place: Array, tally: Tally
) -> None:
    """Leaves count their rows, and splits add up their children. `place` begins as all -1."""
    n_entries = whole(0)
    tally.bounds[len(tally.bits)] = 0
    for node in range(len(tally.bits) - 1, -1, -1):
        first = n_entries
        if draft.column[node] < 0:
            for word in draft.rows[draft.start[node] : draft.stop[node]]:
                n_entries = _enter(tally, place, word >> rows.bits, first, n_entries)
                tally.trained[place[word >> rows.bits]] += rows.weight[at(word & rows.mask)] / unit
            for row in held.places[held.start[node] : held.stop[node]]:
                label = int(held.truth[row])
                n_entries = _enter(tally, place, label, first, n_entries)
                tally.held[place[label]] += held.weight[row] / unit
        else:
            child = draft.first_child[node]
            for entry in range(tally.bounds[child + draft.n_children[node]], tally.bounds[child]):
                n_entries = _enter(tally, place, int(tally.label[entry]), first, n_entries)
                own = tally.above[entry] = place[tally.label[entry]]
                tally.trained[own] += tally.trained[entry]
                tally.held[own] += tally.held[entry]
        tally.bounds[node] = n_entries

        total = terms = 0.0
        for count in tally.trained[first:n_entries]:
            total += count
        for count in tally.trained[first:n_entries]:
            if 0 < count < total:
                terms += count * math.log2(total / count)
        tally.bits[node] = terms


@inlined
def _enter(tally: Tally, place: Array, label: int, first: int, n_entries: int) -> int:
    """Gives a class an entry, unless it has one from `first` on. Gives the number of entries."""
    if place[label] >= first:
        return n_entries
    place[label] = n_entries
    tally.label[n_entries], tally.trained[n_entries], tally.held[n_entries] = label, 0.0, 0.0
    return n_entries + 1
