"""How much of what the splits gain is owed to each column."""

from collections.abc import Sequence

import numpy as np

from treecomp.core.build import Ranges, arrange, starts_of
from treecomp.core.totals import add_up, node_weights
from treecomp.inspection.members import groups_of_trees
from treecomp.support.phrases import percent, printable, table
from treecomp.tree import LEAF, NO_LABEL, Floats, Forest, Tree

_NODES_AT_ONCE = 100_000


def importances(forest: Forest) -> dict[str, float]:
    """Shares that add up to 1, largest first; all 0 where no split gains anything."""
    gains = np.zeros(len(forest.features))
    # Squares of the numbers themselves could overflow.
    unit = max(float(np.abs(tree.values).max(initial=0)) for tree in forest.trees) or 1.0
    for group in groups_of_trees(forest, _NODES_AT_ONCE):
        is_joined = len(group.trees) > 1  # a pass over each small tree would be slow
        tree = _under_one_root(group.trees) if is_joined else group.trees[0]
        splits = np.flatnonzero(tree.feature != LEAF)[is_joined:]
        cost = _entropies(tree) if tree.label[0] != NO_LABEL else _squared_errors(tree, unit)
        gained = cost - np.bincount(tree.parent[1:], cost[1:], tree.n_nodes)
        gains += np.bincount(tree.feature[splits], np.maximum(gained[splits], 0), len(gains))
    shares = gains / (gains.sum() or 1.0)
    return {
        forest.features[index].name: float(shares[index])
        for index in np.argsort(-shares, kind="stable").tolist()
        if forest.features[index].kind != "ignored"
    }


def importance_lines(shares: dict[str, float], most: int | None = None) -> list[str]:
    used = [(name, share) for name, share in shares.items() if share > 0]
    rows = [(printable(name), percent(share)) for name, share in used[:most]]
    if others := used[len(rows) :]:
        rows.append((f"… {len(others):,} more", percent(sum(share for _, share in others))))
    return table([("column", "importance"), *rows]) if rows else ["No split gains anything."]


def _under_one_root(trees: Sequence[Tree]) -> Tree:
    def joined(name: str, root: int = 0) -> Floats:
        return np.concatenate([[root], *(getattr(tree, name) for tree in trees)])

    def ranges(name: str, root: int) -> Ranges:
        sizes = np.concatenate([[root], *(np.diff(getattr(tree, name)) for tree in trees)])
        return starts_of(sizes)[:-1], sizes

    roots = starts_of([tree.n_nodes for tree in trees], first=1)
    nothing = np.zeros(roots[-1], np.int32)
    return arrange(
        feature=joined("feature"),
        cut=nothing,
        otherwise=nothing,
        child_ranges=ranges("child_start", len(trees)),
        children=np.concatenate((roots[:-1], np.delete(np.arange(1, roots[-1]), roots[:-1] - 1))),
        member_ranges=(nothing, nothing),
        members=[],
        rows=joined("rows"),
        label=nothing + NO_LABEL,
        value_ranges=ranges("value_start", 0),
        outputs=joined("outputs")[1:],
        values=joined("values")[1:],
    )[0]


def _entropies(tree: Tree) -> Floats:
    """Each node's entropy, times its rows."""
    totals = add_up(tree, tree.values)
    present = totals.sums > 0
    nodes, counts = totals.nodes[present], totals.sums[present]
    rows = np.bincount(nodes, counts, tree.n_nodes)
    terms = counts * np.log2(rows[nodes] / counts)
    return np.bincount(nodes, terms, tree.n_nodes).astype(np.float64)


def _squared_errors(tree: Tree, unit: float) -> Floats:
    """Each node's squared error about its mean, but for a sum that cancels against its children's.

    Where the leaves hold class shares, as in a random forest, this is the Gini impurity.
    """
    rows, values = node_weights(tree), tree.values / unit
    if len(values) == tree.n_leaves and np.ptp(tree.outputs) == 0:
        values = values - values[0]  # a large mean would drown the differences
    totals = add_up(tree, values * rows[tree.value_owner])
    means = totals.sums / np.where(rows > 0, rows, 1.0)[totals.nodes]
    return -np.bincount(totals.nodes, means * totals.sums, tree.n_nodes).astype(np.float64)
