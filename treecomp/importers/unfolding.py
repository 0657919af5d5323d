"""Makes plain splits of those with several cuts, by repeating the branches that they share."""

from dataclasses import replace

import numpy as np

from treecomp.core.build import spans, starts_of
from treecomp.importers.folded import Folded
from treecomp.importers.source import Indices, Splits, unsupported
from treecomp.tree import LEAF

MAX_NODES = 4_000_000
_MAX_BOUNDS = 1 << 25  # open branches times the columns that have such splits


def unfolded(splits: Splits, roots: Indices, folded: Folded) -> tuple[Splits, Indices, Folded]:
    """Also gives where each tree starts. The copies of a leaf share its rows evenly."""
    columns = np.unique(folded.feature[list(folded.further_cuts)])
    chained, origin = _chained(folded)
    node, tree, parent, goes_left, levels = _copies(chained, roots, columns)
    origin, is_leaf = origin[node], chained.feature[node] == LEAF
    share = is_leaf / np.bincount(origin)[origin]
    rows = splits.rows[origin] * share
    for level in reversed(levels[1:]):
        np.add.at(rows, parent[level], rows[level])

    order = np.argsort(tree, kind="stable")  # tree by tree, each root first
    number = np.argsort(order)
    children = np.zeros((2, len(node)), np.intp)
    is_child = parent >= 0
    children[1 - goes_left[is_child], number[parent[is_child]]] = number[is_child]
    node, origin = node[order], origin[order]
    first, stop = np.searchsorted(splits.leaf, (origin, origin + 1))
    held, leaf = spans(first, stop - first), np.repeat(np.arange(len(node)), stop - first)
    are_counts = splits.label is not None
    copied = replace(
        splits,
        rows=rows[order],
        leaf=leaf,
        output=splits.output[held],
        amount=splits.amount[held] * (share[order][leaf] if are_counts else 1),
        label=None if splits.label is None else splits.label[origin],
        shares=None if splits.shares is None else splits.shares[origin],
    )
    tests = replace(_picked(chained, node), left=children[0], right=children[1])
    return copied, starts_of(np.bincount(tree)).astype(np.intp), tests


def _picked(folded: Folded, nodes: Indices) -> Folded:
    by_node = ("feature", "cut", "left", "right", "missing_left", "left_codes")
    picked = {name: getattr(folded, name)[nodes] for name in by_node}
    return replace(folded, further_cuts={}, **picked)


def _chained(folded: Folded) -> tuple[Folded, Indices]:
    """A chain of splits for each with several cuts; and the node that each stands for.

    The links of a chain have the same two children, so the nodes no longer form trees.
    """
    n, further = len(folded.feature), folded.further_cuts
    heads, lengths = np.array(list(further)), np.array([len(each) for each in further.values()])
    origin = np.concatenate((np.arange(n), np.repeat(heads, lengths)))
    chained, links = _picked(folded, origin), np.arange(n, len(origin))
    chained.cut[n:] = [cut for each in further.values() for cut in each]
    starts = n + starts_of(lengths)[:-1]
    is_turned = links[(links - np.repeat(starts, lengths)) % 2 == 0]
    left, right = chained.left, chained.right
    left[is_turned], right[is_turned] = right[is_turned], left[is_turned]
    chained.missing_left[is_turned] ^= True
    goes_on = np.setdiff1d(links, starts + lengths - 1)
    right[heads], right[goes_on] = starts, goes_on + 1
    return chained, origin


def _copies(
    chained: Folded, roots: Indices, columns: Indices
) -> tuple[Indices, Indices, Indices, Indices, list[slice]]:
    """A copy of each node for each way to it: its node, tree, parent and side, level by level.

    What can come down each open branch is tracked for `columns`, to spare most of the copies.
    """
    slot_of = np.full(len(chained.features) + 1, -1)
    slot_of[columns] = np.arange(len(columns))
    # A row for each open branch. The spare last slot serves all the other columns.
    branch = np.column_stack((roots, np.arange(len(roots)), np.full((len(roots), 2), -1)))
    above = np.full((len(roots), len(columns) + 1), np.nan)  # NaN until there is a bound
    up_to, may_miss = np.full(above.shape, np.inf), np.ones(above.shape, np.bool_)
    made, levels, n_made = [], [], 0
    while len(branch):
        if n_made > MAX_NODES or above.size > _MAX_BOUNDS:
            name = chained.features[columns[0]].name
            raise unsupported(
                f'a model whose tests on "{name}" and the like need several cuts each, so that its '
                f"trees would grow past {MAX_NODES:,} nodes",
                'refit with KBinsDiscretizer(encode="ordinal"), or with sparse_threshold=0',
            )
        node, each = branch[:, 0], np.arange(len(branch))
        slot, cut, missing_left = (
            slot_of[chained.feature[node]],
            chained.cut[node],
            chained.missing_left[node],
        )
        low, high, misses = above[each, slot], up_to[each, slot], may_miss[each, slot]
        is_split = chained.feature[node] != LEAF
        has_left = (slot < 0) | ~(low >= np.minimum(high, cut)) | (misses & missing_left)
        has_right = (slot < 0) | (np.fmax(low, cut) < high) | (misses & ~missing_left)
        is_made = ~is_split | (has_left & has_right)
        made.append(branch[is_made])
        levels.append(slice(n_made, n_made := n_made + len(made[-1])))

        lefts, rights = np.flatnonzero(is_split & has_left), np.flatnonzero(is_split & has_right)
        came_from = np.concatenate((lefts, rights))
        is_left, each = np.arange(len(came_from)) < len(lefts), np.arange(len(came_from))
        branch, may_miss = branch[came_from], may_miss[came_from]
        above, up_to = above[came_from], up_to[came_from]
        slot, cut, is_new = slot[came_from], cut[came_from], is_made[came_from]
        branch[:, 0] = np.concatenate((chained.left[node[lefts]], chained.right[node[rights]]))
        branch[is_new, 2] = (levels[-1].start + is_made.cumsum() - 1)[came_from[is_new]]
        branch[is_new, 3] = is_left[is_new]
        up_to[each, slot] = np.minimum(up_to[each, slot], np.where(is_left, cut, np.inf))
        above[each, slot] = np.fmax(above[each, slot], np.where(is_left, np.nan, cut))
        may_miss[each, slot] &= missing_left[came_from] == is_left
    node, tree, parent, goes_left = np.concatenate(made).T
    return node, tree, parent, goes_left, levels
