"""A plan to score 64 rows at once with plain integers, a bit for each row.

1. Each cell sets its row's bit in one mask: that of its slot among the `CutRanks`.
2. Masks are merged, until for each split one mask holds the rows that take its first branch.
3. The rows pass down each tree, with two ANDs at a split, and no branch to mispredict.
"""

from treecomp.codegen.cut_ranks import CutRanks
from treecomp.codegen.tables import NumberList
from treecomp.tree import LEAF, Forest, Tree

BLOCK = 64  # rows


class BitSweep:
    """A tree has binary splits only, parents first.

    Its root is node 0, and its split `i` leads to the nodes `2i + 1` and `2i + 2`. Tree `t` has its
    first leaf at `split_starts[t] + t`.
    """

    def __init__(self, forest: Forest, ranks: CutRanks) -> None:
        # Each pair, in order, stands for masks[target] |= masks[source].
        self.rank_merges: list[tuple[int, int]] = []  # after these, a cut's mask has all up to it
        self.union_merges: list[tuple[int, int]] = []  # these fill the masks past the inputs' own
        self.n_masks = ranks.slot_starts[-1]
        self.split_starts = [0]  # ranges, by tree
        self.split_nodes: list[int] = []
        self.split_masks: list[int] = []
        self.leaf_nodes: list[int] = []  # in the order of the tree's own leaves
        self._ranks, self._unions = ranks, dict[tuple[int, ...], int]()
        self._places = {index: place for place, index in enumerate(forest.used)}
        for place, cuts in enumerate(ranks.cuts):
            first, stop = ranks.slot_starts[place : place + 2]
            if ranks.missing_goes_low[place]:
                self.rank_merges.append((first, stop - 1))
            self.rank_merges += ((mask, mask - 1) for mask in range(first + 1, first + len(cuts)))
        for tree in forest.trees:
            self._add(tree)

    @property
    def merges(self) -> list[tuple[int, int]]:
        return self.rank_merges + self.union_merges

    def lists(self, merges: list[tuple[int, int]]) -> list[NumberList]:
        """`merges` are those that the code does not make as it ranks."""
        return [
            NumberList("merge_targets", [target for target, _ in merges]),
            NumberList("merge_sources", [source for _, source in merges]),
            NumberList("split_starts", self.split_starts, about="Each tree's range of splits."),
            NumberList("split_nodes", self.split_nodes),
            NumberList("split_masks", self.split_masks),
            NumberList("leaf_nodes", self.leaf_nodes),
        ]

    def _add(self, tree: Tree) -> None:
        """A split with several cases becomes a chain, each link of which tests for one."""
        ranks, nodes = self._ranks, tree.lists
        leaves: dict[int, int] = {}  # each one's number among the binary nodes
        pending = [(0, 0)]  # a node, and how many of its cases have been tested for
        for number, (node, n_tested) in enumerate(pending):  # the list grows as it is walked
            if nodes.feature[node] == LEAF:
                leaves[node] = number
                continue
            place = self._places[nodes.feature[node]]
            if len(cuts := ranks.cuts[place]):
                first, second = nodes.child_start[node], (nodes.child_start[node] + 1, 0)
                slots = [int(cuts.searchsorted(nodes.cut[node]))]
                if nodes.fallback[node] == first and not ranks.missing_goes_low[place]:
                    slots.append(len(cuts) + 1)
            else:
                cases = nodes.cases(node)
                first, is_last = cases[n_tested], n_tested + 1 == len(cases)
                second = (nodes.fallback[node], 0) if is_last else (node, n_tested + 1)
                slots = nodes.members_of(first)
            self.split_nodes.append(number)
            self.split_masks.append(self._union(*(ranks.slot_starts[place] + s for s in slots)))
            pending += ((first, 0), second)
        self.split_starts.append(len(self.split_nodes))
        self.leaf_nodes += (number for _, number in sorted(leaves.items()))

    def _union(self, *masks: int) -> int:
        if len(masks) == 1:
            return masks[0]
        if masks not in self._unions:
            self._unions[masks] = self.n_masks
            self.union_merges += ((self.n_masks, mask) for mask in masks)
            self.n_masks += 1
        return self._unions[masks]


def plan_bit_sweep(forest: Forest, ranks: CutRanks, most_leaves: int) -> BitSweep | None:
    """None where it would not pay: it visits every split, and a walk only those on its path."""
    if max(tree.n_leaves for tree in forest.trees) > most_leaves:
        return None
    plan = BitSweep(forest, ranks)
    steps_of_walks = BLOCK * sum(tree.depth for tree in forest.trees)
    return plan if plan.n_masks // 8 + len(plan.merges) < 2 * steps_of_walks else None
