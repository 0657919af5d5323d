"""A plan to score 64 rows at once with plain integers, a bit for each row.

1. Each cell sets its row's bit in one mask: that of its code, or of its rank among the cuts.
2. Masks are merged, until for each split one mask holds the rows that take its first branch.
3. The rows pass down each tree, with two ANDs at a split, and no branch to mispredict.
"""

from dataclasses import dataclass, field

import numpy as np

from treecomp.core.flat_forest import FlatForest
from treecomp.tree import LEAF, Forest, Tree

BLOCK = 64  # rows
MOST_LEAVES = 256  # in a tree, so that a byte can number them


@dataclass(frozen=True)
class BitSweep:
    """Inputs are in the order of `Forest.used`. Each `*_starts` list holds ranges.

    A tree has binary splits only, parents first. Its root is node 0, and its split `i` leads to
    the nodes `2i + 1` and `2i + 2`. Tree `t` has its first leaf at `split_starts[t] + t`.
    """

    cut_starts: list[int] = field(default_factory=lambda: [0])  # by input; empty for a category
    cuts: list[float] = field(default_factory=list)  # ascending for each input
    # By input. A number's mask is the count of cuts below it, or if it is missing, the last.
    mask_starts: list[int] = field(default_factory=lambda: [0])
    # In order, masks[target] |= masks[source]. Masks past the inputs' own start empty.
    merge_targets: list[int] = field(default_factory=list)
    merge_sources: list[int] = field(default_factory=list)
    split_starts: list[int] = field(default_factory=lambda: [0])  # by tree
    split_nodes: list[int] = field(default_factory=list)
    split_masks: list[int] = field(default_factory=list)
    leaf_nodes: list[int] = field(default_factory=list)  # in the order of the tree's own leaves

    @property
    def n_masks(self) -> int:
        return max(self.mask_starts[-1], max(self.merge_targets, default=0) + 1)


def plan_bit_sweep(forest: Forest, most_leaves: int = MOST_LEAVES) -> BitSweep | None:
    """None where it would not pay: it visits every split, and a walk only those on its path."""
    if max(tree.n_leaves for tree in forest.trees) > most_leaves:
        return None
    planner = _Planner(forest)
    for tree in forest.trees:
        planner.add(tree)
    plan = planner.plan
    steps_of_walks = BLOCK * sum(tree.depth for tree in forest.trees)
    return plan if plan.n_masks // 8 + len(plan.merge_targets) < 2 * steps_of_walks else None


class _Planner:
    def __init__(self, forest: Forest) -> None:
        self.plan, self._features = BitSweep(), forest.features
        self._first_mask: dict[int, int] = {}  # by feature index
        self._at_most: dict[tuple[int, float], int] = {}  # the mask of a feature and a cut
        self._missing: dict[int, list[int]] = {}  # its mask, unless it is part of those already
        self._unions: dict[tuple[int, ...], int] = {}
        flat = FlatForest.of(forest)
        splits = np.flatnonzero(flat.column != LEAF)
        splits = splits[np.argsort(flat.column[splits], kind="stable")]
        ends = np.cumsum(np.bincount(flat.column[splits]))
        for index, own in zip(forest.used, np.split(splits, ends), strict=False):
            missing_goes_low = bool(np.all(flat.fallback[own] == flat.first_child[own]))
            self._add_input(index, np.unique(flat.cut[own] + 0.0).tolist(), missing_goes_low)

    def _add_input(self, index: int, cuts: list[float], missing_goes_low: bool) -> None:
        plan, feature = self.plan, self._features[index]
        first = self._first_mask[index] = plan.mask_starts[-1]
        if feature.is_categorical:
            plan.mask_starts.append(first + feature.unseen_code + 1)
        else:
            missing = first + len(cuts) + 1
            plan.mask_starts.append(missing + 1)
            plan.cuts.extend(cuts)
            self._at_most |= {(index, cut): first + rank for rank, cut in enumerate(cuts)}
            self._missing[index] = [] if missing_goes_low else [missing]
            if missing_goes_low:
                self._merge(first, missing)
            for mask in range(first + 1, first + len(cuts)):
                self._merge(mask, mask - 1)
        plan.cut_starts.append(len(plan.cuts))

    def add(self, tree: Tree) -> None:
        """A split with several cases becomes a chain, each link of which tests for one."""
        plan, lists = self.plan, tree.lists
        places: dict[int, int] = {}  # of each leaf, among the binary nodes
        pending = [(0, 0)]  # a node, and how many of its cases have been tested for
        for place, (node, n_tested) in enumerate(pending):  # the list grows as it is walked
            index = lists.feature[node]
            if index == LEAF:
                places[node] = place
                continue
            if self._features[index].is_categorical:
                cases = lists.cases(node)
                first, is_last = cases[n_tested], n_tested + 1 == len(cases)
                masks = [self._first_mask[index] + code for code in lists.members_of(first)]
                second = (lists.fallback[node], 0) if is_last else (node, n_tested + 1)
            else:
                first, second = lists.child_start[node], (lists.child_start[node] + 1, 0)
                masks = [self._at_most[index, lists.cut[node]]]
                masks += self._missing[index] * (lists.fallback[node] == first)
            plan.split_nodes.append(place)
            plan.split_masks.append(self._union(tuple(masks)))
            pending += ((first, 0), second)
        plan.split_starts.append(len(plan.split_nodes))
        plan.leaf_nodes.extend(place for _, place in sorted(places.items()))

    def _union(self, masks: tuple[int, ...]) -> int:
        if len(masks) == 1:
            return masks[0]
        if masks not in self._unions:
            self._unions[masks] = self.plan.mask_starts[-1] + len(self._unions)
            for mask in masks:
                self._merge(self._unions[masks], mask)
        return self._unions[masks]

    def _merge(self, target: int, source: int) -> None:
        self.plan.merge_targets.append(target)
        self.plan.merge_sources.append(source)
