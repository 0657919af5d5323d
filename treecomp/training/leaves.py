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

_FEWEST_DECIMALS = 4
_MOST_SPREAD = 0.005  # of a leaf's probability, given out so that no class is called impossible


def lone_tree(
    prepared: Prepared, draft: Draft, origin: str, reach: Array | None = None,
    shift: Array | None = None,
) -> Forest:  # fmt: skip
    """`reach` shrinks probabilities and `shift` moves means, as `sizing.Sized` has them."""
    dataset = prepared.dataset
    tree, order = _bare_tree(prepared, draft)
    leaves = (tree.feature == LEAF).nonzero()[0]
    leaves = leaves[draft.start[order[leaves]].argsort()]  # in the order of their rows
    tree = _with_leaves(dataset, tree, draft.rows & prepared.rows.mask, leaves)
    if reach is not None:
        shrunk = _shrunk(tree, reach[order], len(dataset.classes or ()))
        tree = replace(tree, probabilities=_shortened(shrunk, tree))
    if shift is not None and (moves := shift[order[tree.value_owner]]).any():
        halves = tree.values / 2 + np.ldexp(moves, -prepared.target_shift - 1)  # cannot overflow
        tree = replace(tree, values=halves * 2)
    return forest_of(dataset, (tree,), origin)


def _bare_tree(prepared: Prepared, draft: Draft) -> tuple[Tree, Array]:
    """The tree with empty leaves, and each node's number in the draft."""
    n_nodes, nothing = len(draft.column), np.zeros(len(draft.column), np.int32)
    feature = np.concatenate((prepared.features, [LEAF]), dtype=np.int32)[draft.column]
    rows = (draft.stop - draft.start).astype(np.float64)
    label = draft.answer.astype(np.int32) if prepared.dataset.classes else nothing + NO_LABEL
    if _is_whole(draft):
        links = starts_of(draft.n_children, first=1), draft.member_start, draft.members
        no_values = np.zeros(n_nodes + 1, np.int32), nothing[:0], rows[:0]
        tree = Tree(feature, draft.cut, draft.otherwise, *links, rows, label, *no_values)
        return tree, np.arange(n_nodes)
    return arrange(
        feature=feature,
        cut=draft.cut,
        otherwise=draft.otherwise,
        child_ranges=(draft.first_child, draft.n_children),
        children=np.arange(n_nodes, dtype=np.int32),
        member_ranges=(draft.member_start[:-1], draft.member_start[1:] - draft.member_start[:-1]),
        members=draft.members,
        rows=rows,
        label=label,
        value_ranges=(nothing, nothing),
        outputs=(),
        values=(),
    )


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


def _is_whole(draft: Draft) -> bool:
    """Whether nothing was pruned or raised, so that the nodes are in a tree's own order."""
    stops = draft.first_child + draft.n_children
    is_in_order = (stops[:-1] == draft.first_child[1:]).all() and stops[-1] == len(stops)
    return bool(is_in_order and np.array_equal(draft.n_children > 0, draft.column >= 0))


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
        if tree.n_nodes * len(dataset.classes) <= 8 * len(pairs):  # counting beats sorting
            keys = (counts := np.bincount(pairs)).nonzero()[0]
            values = counts[keys]
        else:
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


def _shrunk(tree: Tree, reach: Array, n_classes: int) -> Array:
    """[leaf, class]: the root's shares, and the part of each step down that is within reach."""
    counts = np.zeros((tree.n_nodes, n_classes))
    counts[tree.value_owner, tree.outputs] = tree.values
    shares = fold_up(tree, counts) / tree.rows[:, None]
    parent = tree.parent
    shares[1:] = (shares[1:] - shares[parent[1:]]) * reach[parent[1:], None]
    for level in tree.levels[1:]:
        shares[level] += shares[parent[level]]
    return np.asarray(shares[tree.feature == LEAF])


def _shortened(probabilities: Array, tree: Tree) -> Array:
    """Short decimals that add up to 1, in which each leaf's label is the likeliest class.

    A label that was not worth a rule of its own is thus held just short of winning.
    """
    totals = np.bincount(tree.outputs, tree.values)
    rarest = totals[totals > 0].min() / totals.sum()  # its share gets three digits
    scale = 10 ** min(max(_FEWEST_DECIMALS, 2 - math.floor(math.log10(max(rarest, 1e-99)))), 9)
    least = int(probabilities.shape[1] <= _MOST_SPREAD * scale)
    units = np.maximum(np.rint(probabilities * scale).astype(np.int64), least)
    leaves, labels = np.arange(len(units)), tree.label[tree.feature == LEAF]
    units[leaves, labels] = 0
    own = scale - units.sum(axis=1)
    while (excess := units[leaves, rivals := units.argmax(axis=1)] - own).max() >= 0:
        moved = np.where(excess >= 0, excess // 2 + 1, 0)
        units[leaves, rivals] -= moved
        own += moved
    units[leaves, labels] = own
    return np.asarray(units / scale)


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
