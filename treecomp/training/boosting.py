"""Runs the boosting kernels on some of a table's rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from treecomp.support.alignment import aligned
from treecomp.tables.dataset import Dataset
from treecomp.training.grow import Advance, new_work
from treecomp.training.kernels import newton
from treecomp.training.kernels.best_first import Frontier
from treecomp.training.kernels.lanes import lanes_for
from treecomp.training.kernels.records import MEMBER, N_LANES, NODE, TASK, Array, Growth
from treecomp.training.prepare import Prepared

_CELLS_PER_CALL = 40_000_000  # about 30 ms
_SAMPLED_SHARE = 0.8  # of the average rows; those that are well fitted have less chance
_ROWS_PER_TREE = 50_000  # enough to place the splits; the leaves are fitted to all
_LEAST_SHARE = 1 / 12  # but a very large table gets more
_FEWEST_SAMPLED = 20  # a tiny table has no rows to spare


@dataclass(frozen=True, eq=False)
class Goal:
    """The labels as the kernels take them: a target is `centre + scale × truth`."""

    n_classes: int  # 0 for regression
    truth: Array
    weight: Array  # around 1
    centre: float = 0.0
    scale: float = 1.0

    @property
    def n_scores(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    def probabilities(self, scores: Array) -> Array:
        """[class, row], from scores that are [score, row]."""
        if self.n_classes == 2:
            second = 0.5 + 0.5 * np.tanh(scores / 2)
            return np.concatenate((1 - second, second))
        powers = np.exp(scores - scores.max(axis=0))
        return powers / powers.sum(axis=0)  # type: ignore[no-any-return]


def goal_of(dataset: Dataset) -> Goal:
    labels, weights = dataset.labels, dataset.weights
    weight = np.ones(dataset.n_rows, np.float32)
    if weights is not None:  # a weight of 0 would mean that the row is held out
        weight[:] = np.maximum(weights / weights.mean(), 1e-12)
    if dataset.classes is not None:
        return Goal(len(dataset.classes), labels.astype(np.float32), weight)
    centre = float(np.partition(labels, len(labels) // 2)[len(labels) // 2])
    halves = labels / 2 - centre / 2  # so that nothing overflows
    reach = float(np.abs(halves).max()) or 1.0
    return Goal(0, (halves / reach).astype(np.float32), weight, centre, min(2 * reach, 1.7e308))


class Booster:
    """A sum of trees in the making, with the buffers that all its trees reuse."""

    def __init__(
        self, prepared: Prepared, goal: Goal, growth: Growth, sizes: Sequence[int], penalty: float,
        kept: Array | None, advance: Advance,
    ) -> None:  # fmt: skip
        """`sizes` are the most leaves of each tree to come, and `penalty` is counted in rows.

        `advance` is told of each few trees that are added, and may raise to stop the work.
        """
        self.prepared, self.goal, self.growth, self.penalty = prepared, goal, growth, penalty
        self.sizes, self.n_trees, self.advance = np.array(sizes, np.int64), 0, advance
        table, n_rows, n_scores = prepared.table, len(goal.truth), goal.n_scores
        n_nodes, most_leaves = 2 * sum(sizes), max(sizes)
        most_nodes, n_lanes = 2 * most_leaves, lanes_for(n_scores)
        weight = goal.weight if kept is None else goal.weight * kept
        self.base = _base_scores(goal, weight)
        self.model = newton.TreeSum(
            is_regression=goal.n_classes == 0,
            truth=goal.truth,
            weight=weight,
            scores=self.base.astype(np.float32)[:, None].repeat(n_rows, axis=1),
            leaf_of=np.empty((len(sizes), n_rows), np.uint8),
            first_node=np.zeros(len(sizes) + 1, np.int64),
            amounts=np.zeros((n_nodes, n_scores)),
            ridge=np.ones(1),
            block=np.empty((2 * n_scores + newton.N_SPARE_ROWS, newton.BLOCK_ROWS), np.float32),
            sums=np.empty((n_scores, most_nodes, N_LANES, 2)),
            steps=np.empty(most_nodes, np.float32),
        )
        self.n_kept = int(np.count_nonzero(weight))
        n_sampled = _SAMPLED_SHARE * self.n_kept
        if not growth.min_leaf:  # which is counted among the sampled rows
            n_sampled = min(n_sampled, max(_ROWS_PER_TREE, _LEAST_SHARE * self.n_kept))
        self.sample = self.sample_of(max(n_sampled, min(2 * self.n_kept, _FEWEST_SAMPLED)))
        histograms = aligned((most_leaves, len(table.bin_row), n_lanes), np.int32)
        most_codes = int(table.columns["missing"].max(initial=0)) + 1
        self.frontier = Frontier(
            histograms=histograms.reshape(most_leaves, -1),
            gains=np.empty(most_nodes),
            sides=np.empty((most_nodes, most_codes), np.uint8),
            divided=np.empty(most_leaves, np.int64),
        )
        work = new_work(table)
        counters = work.counters._replace(
            present=np.arange(n_scores, dtype=np.uint64),
            total=np.empty(n_lanes, np.int64),
            term=np.empty(n_scores),
        )
        self.work = work._replace(
            tasks=np.empty(most_nodes, TASK),
            nodes=np.zeros(n_nodes, NODE),
            members=np.empty(n_nodes * most_codes, MEMBER),
            histograms=histograms.transpose(0, 2, 1),
            counters=counters,
        )

    def sample_of(self, n_expected: float) -> newton.Sample:
        n_rows = len(self.goal.truth)
        room = min(n_rows, int(1.05 * n_expected) + 200) + 1
        lanes = aligned((room, lanes_for(self.goal.n_scores)), np.int32)
        lanes[:] = np.arange(lanes.shape[1]) == lanes.shape[1] - 1
        words, others = np.empty(room, np.int64), np.empty(n_rows + 1, np.int64)
        totals = np.empty((3, newton.BLOCK_ROWS))
        return newton.Sample(n_expected / 2, words, lanes, others, totals)

    def extend(self, n_trees: int) -> None:
        """Adds trees until there are so many, and then refits them all."""
        table = self.prepared.table
        step = 1 + _CELLS_PER_CALL // (table.bins.size * self.goal.n_scores + 1)
        for first in range(self.n_trees, n_trees, step):
            sizes = self.sizes[first : min(first + step, n_trees)]
            newton.add_trees(
                table, self.growth, self.work, self.frontier, self.model, self.sample,
                self.penalty / self.n_kept, first, sizes,
            )  # fmt: skip
            self.n_trees += len(sizes)
            self.advance(len(sizes))
        self.refit()

    def refit(self) -> None:
        """Takes one more step in the leaves of every tree."""
        step = 1 + _CELLS_PER_CALL // (4 * self.model.scores.size)
        for first in range(0, self.n_trees, step):
            newton.refit(self.model, first, min(first + step, self.n_trees), False)
            self.advance(0)

    def take_in_all_rows(self, n_trees: int) -> None:
        """Keeps only the first trees, and refits them with no row held out."""
        newton.refit(self.model, n_trees, self.n_trees, True)
        self.n_trees, self.model = n_trees, self.model._replace(weight=self.goal.weight)
        self.refit()


def _base_scores(goal: Goal, weight: Array) -> Array:
    if goal.n_classes == 0:
        return np.array([(goal.truth * weight).sum(dtype=float) / weight.sum(dtype=float)])
    logs = np.log(np.bincount(goal.truth.astype(np.intp), weight, goal.n_classes) + 0.5)
    return np.diff(logs) if goal.n_classes == 2 else logs - logs.mean()
