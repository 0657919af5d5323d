"""Makes a pruned draft into a `Tree`, with its leaves counted from the rows as they were given."""

import math
from dataclasses import replace

import numpy as np

from treecomp.core.build import arrange, starts_of
from treecomp.core.totals import fold_up
from treecomp.tables.dataset import Dataset
from treecomp.training.kernels.records import Array, Draft
from treecomp.training.prepare import Prepared
from treecomp.tree import LEAF, NO_LABEL, Combine, Forest, Tree


def lone_tree(prepared: Prepared, draft: Draft, origin: str) -> Forest:
    dataset, n_nodes = prepared.dataset, len(draft.column)
    nothing = np.zeros(n_nodes, np.int32)
    tree, order = arrange(
        feature=np.concatenate((prepared.features, [LEAF]), dtype=np.int32)[draft.column],
        cut=draft.cut,
        otherwise=draft.otherwise,
        child_ranges=(draft.first_child, draft.n_children),
        children=np.arange(n_nodes, dtype=np.int32),
        member_ranges=(draft.member_start[:-1], draft.member_start[1:] - draft.member_start[:-1]),
        members=draft.members,
        rows=draft.stop - draft.start,
        label=draft.answer if dataset.classes else nothing + NO_LABEL,
        value_ranges=(nothing, nothing),
        outputs=(),
        values=(),
    )
    leaves = (tree.feature == LEAF).nonzero()[0]
    leaves = leaves[draft.start[order[leaves]].argsort()]  # in the order of their rows
    tree = _with_leaves(dataset, tree, draft.rows & prepared.row_mask, leaves)
    return forest_of(dataset, (tree,), origin)


def forest_of(
    dataset: Dataset, trees: tuple[Tree, ...], origin: str, combine: Combine | None = None
) -> Forest:
    return Forest(
        features=dataset.features,
        target=dataset.target,
        classes=dataset.classes,
        trees=trees,
        combine=combine,
        origin=origin,
        weighted=dataset.weights is not None,
        target_position=dataset.target_position,
    )


def _with_leaves(dataset: Dataset, tree: Tree, rows: Array, leaves: Array) -> Tree:
    sizes = tree.rows[leaves].astype(np.intp)
    firsts, owners = sizes.cumsum() - sizes, leaves.repeat(sizes)
    labels, weights = dataset.labels[rows], dataset.weights
    if weights is not None:
        weights = weights[rows]
        tree = replace(tree, rows=fold_up(tree, _sums(owners, weights, tree.n_nodes)))

    if dataset.classes is None:
        scale = math.frexp(np.abs(labels).max())[1]  # so that no sum overflows
        amounts = np.ldexp(labels, -scale) * (1.0 if weights is None else weights)
        means = np.ldexp(_sums(owners, amounts, tree.n_nodes) / tree.rows, scale)
        # Equal targets give exactly their value, with no rounding.
        varied = np.bincount(owners, labels != np.repeat(labels[firsts], sizes), tree.n_nodes)
        means[leaves] = np.where(varied[leaves], means[leaves], labels[firsts] + 0.0)
        value_owners = np.flatnonzero(tree.feature == LEAF)
        outputs, values = np.zeros(len(leaves)), means[value_owners]
    else:
        pairs = owners * len(dataset.classes) + labels
        keys, values = np.unique(pairs, return_counts=True)
        if weights is not None:
            values = _sums(keys.searchsorted(pairs), weights, len(keys))
        value_owners, outputs = np.divmod(keys, len(dataset.classes))
    return replace(
        tree,
        value_start=starts_of(np.bincount(value_owners, minlength=tree.n_nodes)),
        outputs=outputs.astype(np.int32),
        values=values.astype(np.float64),
    )


def _sums(groups: Array, terms: Array, n_groups: int) -> Array:
    """Sums that do not depend on the order of the terms, nor on rounding along the way.

    Each round takes the terms' leading bits as whole numbers, and those add up exactly.
    """
    bits, totals = 52 - len(terms).bit_length(), np.zeros(n_groups)
    while (largest := max(terms.max(), -terms.min())) > 0:
        step = max(math.ldexp(1, math.frexp(largest)[1] - bits), math.ulp(0))
        leading = np.rint(terms / step) * step
        totals += np.bincount(groups, leading, n_groups)
        terms = terms - leading
    return totals
