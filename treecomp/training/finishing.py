"""Makes a pruned draft into a `Tree`, with its leaves counted from the rows as they were given."""

from dataclasses import replace

import numpy as np

from treecomp.building import arrange, starts_of
from treecomp.training.kernels.layout import Array, Draft
from treecomp.training.preparing import Prepared
from treecomp.tree import LEAF, NO_LABEL, Tree


def finish(prepared: Prepared, draft: Draft) -> Tree:
    dataset, n_nodes = prepared.dataset, len(draft.column)
    nothing = np.zeros(n_nodes, np.int32)
    tree, order = arrange(
        feature=np.append(prepared.features, LEAF)[draft.column],
        cut=draft.cut,
        otherwise=draft.otherwise,
        child_ranges=(draft.first_child, draft.n_children),
        children=np.arange(n_nodes),
        member_ranges=(draft.member_start[:-1], np.diff(draft.member_start)),
        members=draft.members,
        rows=draft.stop - draft.start,
        label=draft.answer if dataset.classes else nothing + NO_LABEL,
        value_ranges=(nothing, nothing),
        outputs=(),
        values=(),
    )
    leaves = np.flatnonzero(tree.feature == LEAF)
    leaves = leaves[np.argsort(draft.start[order[leaves]])]
    owners = np.repeat(leaves, tree.rows[leaves].astype(np.intp))
    rows = draft.rows & prepared.row_mask
    labels = dataset.labels[rows]
    weights = None if dataset.weights is None else dataset.weights[rows]
    if weights is not None:
        tree = replace(tree, rows=_summed_upwards(tree, _sums(owners, weights, tree.n_nodes)))

    if dataset.classes is None:
        value_owners = np.sort(leaves)
        outputs, values = np.zeros(len(leaves)), _means(tree, owners, labels, weights)[value_owners]
    else:
        pairs = owners * len(dataset.classes) + labels
        if weights is None:
            keys, values = np.unique(pairs, return_counts=True)
        else:
            keys, key_of_row = np.unique(pairs, return_inverse=True)
            values = _sums(key_of_row, weights, len(keys))
        value_owners, outputs = np.divmod(keys, len(dataset.classes))
    return replace(
        tree,
        value_start=starts_of(np.bincount(value_owners, minlength=tree.n_nodes)),
        outputs=outputs.astype(np.int32),
        values=values.astype(np.float64),
    )


def _means(tree: Tree, owners: Array, targets: Array, weights: Array | None) -> Array:
    lowest, highest = np.full(tree.n_nodes, np.inf), np.full(tree.n_nodes, -np.inf)
    np.minimum.at(lowest, owners, targets)
    np.maximum.at(highest, owners, targets)
    scale = np.frexp(np.maximum(-lowest, highest))[1]  # so that no sum overflows
    scaled = np.ldexp(targets, -scale[owners]) * (1.0 if weights is None else weights)
    means = np.ldexp(_sums(owners, scaled, tree.n_nodes) / tree.rows, scale)
    return np.minimum(np.maximum(means, lowest), highest)  # equal targets give exactly their value


def _sums(groups: Array, terms: Array, n_groups: int) -> Array:
    """Sums that do not depend on the order of the terms.

    Each term is split into two whole numbers on its group's own scale, and those add up exactly.
    """
    largest = np.zeros(n_groups)
    np.maximum.at(largest, groups, np.abs(terms))
    bits = 52 - len(terms).bit_length()
    scale = np.frexp(largest)[1] - bits
    scaled = np.ldexp(terms, -scale[groups])
    high = np.rint(scaled)
    low = np.rint((scaled - high) * 2.0**bits)
    total = np.bincount(groups, high, n_groups) + np.bincount(groups, low, n_groups) / 2.0**bits
    return np.ldexp(total, scale)  # type: ignore[no-any-return]


def _summed_upwards(tree: Tree, amounts: Array) -> Array:
    for level in reversed(tree.levels[1:]):
        np.add.at(amounts, tree.parent[level], amounts[level].copy())
    return amounts
