"""Chooses the nodes of a sample's tree that executors grow anew, and joins their subtrees on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from treecomp.core.build import arrange
from treecomp.core.totals import fold_up
from treecomp.distributed.survey import sampling_rates
from treecomp.training.kernels.records import Array
from treecomp.tree import LEAF, Tree

_LEAST_SEEN = 1 / 16  # of `max_rows`: with fewer of the sample's rows, a split is not yet final


class Opening(NamedTuple):
    """A node whose subtree is to be grown anew."""

    node: int
    depth: int
    rates: Array  # by class: the chance that a row there is sent to its task


def owners_of(tree: Tree, is_marked: Array) -> Array:
    """For each node, the highest marked node on its path, or -1."""
    owners = np.where(is_marked, np.arange(tree.n_nodes), -1)
    for level in tree.levels[1:]:
        above = owners[tree.parent[level]]
        owners[level] = np.where(above >= 0, above, owners[level])
    return owners


def openings(
    tree: Tree, leaves: Array, classes: Array, rates: Array, max_rows: int
) -> list[Opening]:
    """The highest nodes that a task could hold whole, or of which the sample shows too little.

    `leaves` and `classes` are by row of the sample, which was drawn at `rates`.
    """
    seen = fold_up(tree, np.bincount(leaves, minlength=tree.n_nodes))
    rows = fold_up(tree, np.bincount(leaves, 1 / rates[classes], tree.n_nodes))
    is_end = (tree.feature == LEAF) | (rows <= 0.7 * max_rows) | (seen < _LEAST_SEEN * max_rows)
    is_end[0] = tree.n_nodes == 1
    nodes, place = np.unique(owners_of(tree, is_end)[leaves], return_inverse=True)
    cells = np.bincount(place * len(rates) + classes, minlength=len(nodes) * len(rates))
    counts = cells.reshape(len(nodes), -1)
    # The rows there may well be more than the sample suggests, so the rates allow for that.
    slack = 4 * np.sqrt(seen[nodes] + 4) / rates.min()
    expected = counts / rates * (1 + slack / rows[nodes])[:, None]
    depths = np.searchsorted([level.stop for level in tree.levels], nodes, "right")
    found = map(Opening, nodes.tolist(), depths.tolist(), sampling_rates(expected, max_rows))
    # A leaf that already had half of what a task holds would hardly split with the rest.
    return [each for each in found if each.rates.min() == 1 or seen[each.node] < max_rows / 2]


def graft(tree: Tree, nodes: Sequence[int], subtrees: Sequence[Tree]) -> tuple[Tree, list[Array]]:
    """Puts a subtree in the place of each node. Also gives the new numbers of their nodes."""
    trees = [tree, *subtrees]
    firsts = np.cumsum([0, *(each.n_nodes for each in trees)])
    # A replaced node keeps the categories that lead to it, and takes all else from the new root.
    source = np.arange(firsts[-1])
    source[list(nodes)] = firsts[1:-1]

    def joined(field: str) -> Array:
        return np.concatenate([getattr(each, field) for each in trees])

    def ranges(field: str, picked: Array | slice) -> tuple[Array, Array]:
        parts = [getattr(each, field).astype(np.int64) for each in trees]
        offsets = np.cumsum([0, *(each[-1] for each in parts[:-1])])
        starts = np.concatenate([each[:-1] + at for each, at in zip(parts, offsets, strict=True)])
        return starts[picked], np.concatenate([np.diff(each) for each in parts])[picked]

    whole, order = arrange(
        **{each: joined(each)[source] for each in ("feature", "cut", "otherwise", "rows", "label")},
        child_ranges=ranges("child_start", source),
        children=np.arange(firsts[-1]),
        member_ranges=ranges("member_start", slice(None)),
        members=joined("members"),
        value_ranges=ranges("value_start", source),
        outputs=joined("outputs"),
        values=joined("values"),
    )
    renumbered = np.full(firsts[-1], -1)
    renumbered[source[order]] = np.arange(len(order))
    return whole, np.split(renumbered, firsts[1:-1])[1:]
