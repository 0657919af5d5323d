"""Shares a budget of leaves among stages and trees. Each stage doubles the leaves."""

import math
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self

from treecomp.training.kernels.best_first import MOST_LEAVES
from treecomp.training.kernels.lanes import lanes_for
from treecomp.training.kernels.records import RankedTable

_FIRST_BUDGET = 8
_MOST_TREES = 2000
_WORKING_BYTES = 1 << 28  # for the histograms, and again for each row's leaf in each tree


@dataclass(frozen=True)
class TreeSizes:
    leaves: tuple[int, ...]  # the most in each tree
    ends: tuple[int, ...]  # the number of trees at the end of each stage


@dataclass(frozen=True)
class Stages:
    budgets: tuple[int, ...]  # the most leaves at the end of each
    largest: int  # the most leaves in a tree
    most_trees: int

    @classmethod
    def within(cls, budget: int, max_depth: int, table: RankedTable, n_scores: int) -> Self:
        histogram_bytes = 4 * lanes_for(n_scores) * (len(table.bin_row) + 1)
        affordable = max(_WORKING_BYTES // histogram_bytes, 4)
        largest = min(MOST_LEAVES, 2 ** min(max_depth, 8), affordable)
        most_trees = min(max(_WORKING_BYTES // len(table.bins), 200), _MOST_TREES)
        budget = min(budget, most_trees * largest) if largest > 1 else 1
        doubled = (_FIRST_BUDGET << step for step in range(budget.bit_length()))
        return cls(
            (*(each for each in doubled if each * 1.3 < budget), budget), largest, most_trees
        )

    def sizes(self, middling: float) -> TreeSizes:
        """For trees that have `middling` leaves once the sum has 512.

        Later trees are larger: the first find the main effects, and the last the interactions.
        """
        stages = []
        for before, budget in pairwise((0, *self.budgets)):
            room, wanted = budget - before, max(middling * math.sqrt((before + budget) / 1024), 3)
            n_trees = max(round(room / wanted), math.ceil(room / self.largest))
            n_trees = min(n_trees, max(room // 2, 1))
            stages.append([min((room + n) // n_trees, self.largest) for n in range(n_trees)])
        leaves = [size for sizes in stages for size in sizes][: self.most_trees]
        ends = (min(end, self.most_trees) for end in accumulate(map(len, stages)))
        return TreeSizes(tuple(leaves), tuple(ends))
