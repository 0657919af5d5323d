"""Adds up the leaves that the sweep has found, from dense tables."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecomp.core.build import starts_of
from treecomp.core.flat_forest import FlatForest, pair
from treecomp.scoring.forest.sweep import Exits
from treecomp.support.jit import kernel
from treecomp.tree import Floats, Ints

_MAX_PADDING = 8  # table entries for each leaf, and for each amount that a leaf really holds
_GROUP = 4  # trees added in one pass over the scores


class Sums(NamedTuple):
    """A term is what one tree adds to one output. Each group of terms has the same output."""

    outputs: Ints  # by group
    trees: Ints  # a row for each group
    starts: Ints  # a row for each group: where each term's amounts start, one for each place
    amounts: Floats

    def add(self, places: NDArray[np.uint8], n_rows: int, scores: Floats) -> None:
        _add(self, places, n_rows, scores)


def plan_sums(nodes: FlatForest, exits: Exits) -> Sums | None:
    """None if some exit is not a leaf, or the tables would be nearly all zeros."""
    n_places = np.diff(exits.start)
    if np.any(nodes.n_children[exits.nodes]):
        return None
    terms, term_of = np.unique(pair(nodes.output, nodes.tree[nodes.leaf]), return_inverse=True)
    output, tree = terms >> 32, terms.astype(np.int32)
    if n_places[tree].sum() > _MAX_PADDING * (len(exits.nodes) + len(nodes.amount)):
        return None
    # The table opens with zeros, for the terms that fill out each output's last group.
    start = starts_of(n_places[tree], first=n_places.max())
    amounts = np.zeros(start[-1])
    amounts[start[term_of] + exits.place[nodes.leaf]] = nodes.amount
    n_terms = np.bincount(output)
    n_groups = -(-n_terms // _GROUP)
    slot = np.arange(len(terms)) + (_GROUP * starts_of(n_groups) - starts_of(n_terms))[output]
    trees, starts = np.zeros((2, n_groups.sum(), _GROUP), np.int32)
    trees.flat[slot], starts.flat[slot] = tree, start[:-1]
    return Sums(np.arange(len(n_groups), dtype=np.int32).repeat(n_groups), trees, starts, amounts)


@kernel
def _add(sums: Any, places: Any, n_rows: int, scores: Any) -> None:
    outputs, trees, starts, amounts = sums
    for group in range(len(outputs)):
        score, tree, start = scores[outputs[group]], trees[group], starts[group]
        a, b = amounts[start[0] :], amounts[start[1] :]
        c, d = amounts[start[2] :], amounts[start[3] :]
        at_a, at_b, at_c, at_d = places[tree[0]], places[tree[1]], places[tree[2]], places[tree[3]]
        for row in range(n_rows):
            score[row] = score[row] + a[at_a[row]] + b[at_b[row]] + c[at_c[row]] + d[at_d[row]]
