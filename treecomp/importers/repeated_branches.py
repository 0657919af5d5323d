"""Makes plain splits of those with several cuts, by repeating the branches that they share."""

import math
from dataclasses import replace

import numpy as np

from treecomp.core.build import spans
from treecomp.importers.folding import Folded
from treecomp.importers.source import Indices, Splits, unsupported
from treecomp.tree import LEAF

MAX_NODES = 4_000_000
_Reach = tuple[float, float, bool]  # the least and greatest number, and whether a missing one
_Copy = tuple[int, int, int, float, bool]  # its node, parent, side there, cut and missing_left


def with_single_cuts(
    splits: Splits, tree_start: Indices, folded: Folded
) -> tuple[Splits, Indices, Folded]:
    """The copies of a leaf share its rows evenly."""
    copies = _copies(folded, tree_start[:-1].tolist())
    node, parent, side, cut, missing_left = map(np.array, zip(*copies, strict=True))
    is_child = parent >= 0
    children = np.zeros((2, len(node)), np.intp)
    children[side[is_child], parent[is_child]] = np.flatnonzero(is_child)
    share = (folded.feature[node] == LEAF) / np.bincount(node)[node]
    rows = (splits.rows[node] * share).tolist()
    for child in reversed(np.flatnonzero(is_child).tolist()):
        rows[copies[child][1]] += rows[child]

    first, stop = np.searchsorted(splits.leaf, (node, node + 1))
    held, leaf = spans(first, stop - first), np.repeat(np.arange(len(node)), stop - first)
    are_counts = splits.label is not None
    leaves = replace(
        splits,
        rows=np.array(rows),
        leaf=leaf,
        output=splits.output[held],
        amount=splits.amount[held] * (share[leaf] if are_counts else 1),
        label=None if splits.label is None else splits.label[node],
        shares=None if splits.shares is None else splits.shares[node],
    )
    tests = replace(
        folded,
        feature=folded.feature[node],
        cut=cut,
        left=children[0],
        right=children[1],
        missing_left=missing_left,
        left_codes=folded.left_codes[node],
    )
    return leaves, np.append(np.flatnonzero(~is_child), len(node)), tests


def _copies(folded: Folded, roots: list[int]) -> list[_Copy]:
    """A copy of each node for each way that a value can take to it, parents first."""
    arrays = folded.feature, folded.cut, folded.left, folded.right, folded.missing_left
    nodes = list(zip(*(each.tolist() for each in arrays), strict=True))
    anything = {nodes[node][0]: (-math.inf, math.inf, True) for node in folded.further_cuts}
    # A node, how many of its cuts are passed, its parent and side, and what can reach it.
    pending: list[tuple[int, int, int, int, dict[int, _Reach]]]
    pending, copies = [(root, 0, -1, 0, {}) for root in reversed(roots)], list[_Copy]()
    while pending:
        node, n_passed, parent, side, reach = pending.pop()
        index, cut, left, right, missing_left = nodes[node]
        further = folded.further_cuts.get(node, ())
        if n_passed % 2:  # the numbers change sides at each cut
            left, right, missing_left = right, left, not missing_left
        cut = further[n_passed - 1] if n_passed else cut
        below, above = (left, 0), (node, n_passed + 1) if n_passed < len(further) else (right, 0)
        left_reach = right_reach = reach
        if index in anything:
            least, most, may_miss = reach.get(index, anything[index])
            start = math.nextafter(cut, math.inf) if cut < math.inf else math.nan
            if not (least <= min(most, cut) or (may_miss and missing_left)):
                pending.append((*above, parent, side, reach))
                continue
            if not (max(start, least) <= most or (may_miss and not missing_left)):
                pending.append((*below, parent, side, reach))
                continue
            left_reach = reach | {index: (least, min(most, cut), may_miss and missing_left)}
            right_reach = reach | {index: (max(start, least), most, may_miss and not missing_left)}
        if index != LEAF:
            pending += (*above, len(copies), 1, right_reach), (*below, len(copies), 0, left_reach)
        copies.append((node, parent, side, cut, missing_left))
        if len(copies) > MAX_NODES:
            raise unsupported(
                f'a model whose tests on "{folded.features[min(anything)].name}" and the like need '
                f"several cuts each, so that its trees would grow past {MAX_NODES:,} nodes",
                'refit with KBinsDiscretizer(encode="ordinal"), or with sparse_threshold=0',
            )
    return copies
