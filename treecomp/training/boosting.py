"""Runs the boosting kernels on some of a table's rows, and makes their trees into a forest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from treecomp.core.build import starts_of
from treecomp.tables.dataset import Dataset
from treecomp.training.grow import Advance, draft_of, new_work
from treecomp.training.kernels import newton
from treecomp.training.kernels.best_first import TREE_SHIFT, Frontier
from treecomp.training.kernels.lanes import lanes_for
from treecomp.training.kernels.records import (
    MEMBER,
    N_LANES,
    NODE,
    POOLED,
    TASK,
    Array,
    Draft,
    Growth,
)
from treecomp.training.leaves import forest_of
from treecomp.training.prepare import Prepared
from treecomp.tree import LEAF, NO_LABEL, Combine, Forest, Link, Tree

_CELLS_PER_CALL = 40_000_000  # about 30 ms
_SAMPLED_SHARE = 0.9  # of the average rows; those that are well fitted have less chance
_ROWS_PER_TREE = 50_000  # enough to place the splits; the leaves are fitted to all
_LEAST_SHARE = 1 / 12
_LOGIT_DIGITS = 2
_ROUNDING_LOSS = 5e-4  # what rounding the amounts may add to the squared error, as a share of it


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
        kept: Array | None = None,
    ) -> None:  # fmt: skip
        """`sizes` are the most leaves of each tree to come, and `penalty` is counted in rows."""
        self.prepared, self.goal, self.growth, self.penalty = prepared, goal, growth, penalty
        self.sizes, self.n_trees = np.array(sizes, np.int64), 0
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
        self.n_kept = np.count_nonzero(weight)
        n_sampled = _SAMPLED_SHARE * self.n_kept
        if not growth.min_leaf:  # which is counted among the sampled rows
            n_sampled = min(n_sampled, max(_ROWS_PER_TREE, _LEAST_SHARE * self.n_kept))
        self.sample = self.sample_of(max(n_sampled, 3.0))
        histograms = _aligned((most_leaves, len(table.bin_row), n_lanes))
        most_codes = int(table.columns["missing"].max(initial=0)) + 1
        self.frontier = Frontier(
            histograms=histograms.reshape(most_leaves, -1),
            gains=np.empty(most_nodes),
            sides=np.empty((most_nodes, most_codes), np.uint8),
            divided=np.empty(most_leaves, np.int64),
        )
        self.work = new_work(table)._replace(
            tasks=np.empty(most_nodes, TASK),
            nodes=np.zeros(n_nodes, NODE),
            members=np.empty(n_nodes * most_codes, MEMBER),
            present=np.arange(n_scores, dtype=np.uint64),
            total=np.empty(n_lanes, np.int64),
            term=np.empty(n_scores),
            histograms=histograms.transpose(0, 2, 1),
            spare=np.empty(n_rows, np.int64),
        )

    def sample_of(self, n_expected: float) -> newton.Sample:
        n_rows = len(self.goal.truth)
        room = min(n_rows, int(1.01 * n_expected) + (n_rows >> 24) + 2) + 1
        lanes = _aligned((room, lanes_for(self.goal.n_scores)))
        lanes[:] = np.arange(lanes.shape[1]) == lanes.shape[1] - 1
        words, others = np.empty(room, np.int64), np.empty(n_rows + 1, np.int64)
        totals = np.empty((3, newton.BLOCK_ROWS))
        return newton.Sample(n_expected / 2, words, lanes, others, totals)

    @property
    def n_leaves(self) -> int:
        return (int(self.model.first_node[self.n_trees]) + self.n_trees) // 2

    def extend(self, n_trees: int, advance: Advance) -> None:
        """Adds trees until there are so many."""
        table = self.prepared.table
        step = 1 + _CELLS_PER_CALL // (table.bins.size * self.goal.n_scores + 1)
        for first in range(self.n_trees, n_trees, step):
            sizes = self.sizes[first : min(first + step, n_trees)]
            newton.add_trees(
                table, self.growth, self.work, self.frontier, self.model, self.sample,
                self.penalty / self.n_kept, first, sizes,
            )  # fmt: skip
            self.n_trees += len(sizes)
            advance(len(sizes))

    def refit(self, advance: Advance) -> None:
        """Takes one more step in the leaves of every tree."""
        step = 1 + _CELLS_PER_CALL // (4 * self.model.scores.size)
        for first in range(0, self.n_trees, step):
            newton.refit(self.model, first, min(first + step, self.n_trees), False)
            advance(0)

    def take_in_all_rows(self, n_trees: int) -> None:
        """Keeps only the first trees, and holds no row out of later refits."""
        newton.refit(self.model, n_trees, self.n_trees, True)
        self.n_trees, self.model = n_trees, self.model._replace(weight=self.goal.weight)

    def forest(self) -> Forest:
        dataset, goal, model = self.prepared.dataset, self.goal, self.model
        firsts = model.first_node[: self.n_trees + 1].tolist()
        draft = self._draft(firsts[-1])
        made = draft.answer.astype(np.intp)
        amounts = model.amounts[made] * goal.scale
        rows = np.concatenate([
            np.bincount(leaves, dataset.weights, stop - first)
            for leaves, first, stop in zip(model.leaf_of, firsts, firsts[1:], strict=False)
        ]).astype(np.float64)[made]  # fmt: skip
        splits = (draft.column >= 0).nonzero()[0]
        for node, child in zip(
            *np.flip([splits, draft.first_child[splits]], 1).tolist(), strict=True
        ):
            rows[node] = rows[child] + rows[child + 1]

        # A tree that found no split is only a constant.
        bare = [first for first in firsts[:-1] if draft.column[first] < 0]
        base = goal.centre + self.base * goal.scale + amounts[bare].sum(axis=0)
        amounts[bare] = 0
        digits = self._digits()
        nodes = _nodes_of(self.prepared, draft, rows, _rounded(amounts, digits))
        ranges = list(pairwise(firsts))
        ranges = [(first, stop) for first, stop in ranges if stop - first > 1] or ranges[:1]
        links = (Link("sigmoid" if goal.n_classes == 2 else "softmax"),) if goal.n_classes else ()
        combine = Combine(tuple(_rounded(base, digits).tolist()), links=links)
        trees = tuple(_part(nodes, first, stop) for first, stop in ranges)
        return forest_of(dataset, trees, "boosted", combine)

    def _draft(self, n_nodes: int) -> Draft:
        """All the trees, one after another. A node's answer is its place in the model's arrays."""
        table, nodes = self.prepared.table, self.work.nodes[:n_nodes]
        nodes["answer"] = np.arange(n_nodes)
        # Every leaf that was searched has listed the categories of its best split.
        members = self.work.members[: self.work.progress["n_members"][0]]
        members = members[np.isin(members["parent_key"], nodes["key"][nodes["column"] >= 0])]
        order = nodes["key"].argsort()
        parents = order[nodes["key"].searchsorted(members["parent_key"], sorter=order)]
        members["code"] = table.bin_row[table.bin_start[nodes["column"][parents]] + members["code"]]
        parts = ([each.view(np.int64)] for each in (nodes, members[members["code"] != POOLED]))
        return draft_of(self.prepared, np.zeros(0), next(parts), next(parts), TREE_SHIFT)

    def _digits(self) -> int:
        """The decimal places that the amounts need."""
        model, goal = self.model, self.goal
        if not model.is_regression:
            return _LOGIT_DIGITS
        misses = (goal.truth - model.scores[0]).astype(np.float64)
        noise = max(math.sqrt(np.average(misses**2, weights=goal.weight)), 1e-7) * goal.scale
        # Rounding to a step adds step² / 12 for each tree.
        return -math.floor(math.log10(noise * math.sqrt(12 * _ROUNDING_LOSS / self.n_trees)))


def _aligned(shape: tuple[int, ...]) -> Array:
    """Room for lanes, none of whose vectors straddles two cache lines."""
    size = math.prod(shape)
    room = np.empty(size + 16, np.int32)
    return room[-room.ctypes.data % 64 // 4 :][:size].reshape(shape)


def _base_scores(goal: Goal, weight: Array) -> Array:
    if goal.n_classes == 0:
        return np.array([(goal.truth * weight).sum(dtype=float) / weight.sum(dtype=float)])
    logs = np.log(np.bincount(goal.truth.astype(np.intp), weight, goal.n_classes) + 0.5)
    return np.diff(logs) if goal.n_classes == 2 else logs - logs.mean()  # type: ignore[no-any-return]


def _rounded(amounts: Array, digits: int) -> Array:
    if abs(digits) <= 22:  # the powers of ten that a float holds exactly
        return amounts.round(digits) + 0.0
    return np.reshape([round(each, digits) for each in amounts.ravel().tolist()], amounts.shape)


def _nodes_of(prepared: Prepared, draft: Draft, rows: Array, amounts: Array) -> Tree:
    """The trees in one set of arrays, in which each node's children start where `draft` says."""
    owners, outputs = amounts.nonzero()
    return Tree(
        feature=np.concatenate((prepared.features, [LEAF]), dtype=np.int32)[draft.column],
        cut=draft.cut,
        otherwise=draft.otherwise,
        child_start=draft.first_child,
        member_start=draft.member_start,
        members=draft.members,
        rows=rows,
        label=np.full(len(rows), NO_LABEL, np.int32),
        value_start=starts_of(np.bincount(owners, minlength=len(rows))),
        outputs=outputs.astype(np.int32),
        values=amounts[owners, outputs],
    )


def _part(nodes: Tree, first: int, stop: int) -> Tree:
    own, ends = slice(first, stop), slice(first, stop + 1)
    member_start, value_start = nodes.member_start[ends], nodes.value_start[ends]
    held = slice(value_start[0], value_start[-1])
    return Tree(
        feature=nodes.feature[own],
        cut=nodes.cut[own],
        otherwise=nodes.otherwise[own],
        child_start=np.concatenate((nodes.child_start[own], [stop]), dtype=np.int32) - first,
        member_start=member_start - member_start[0],
        members=nodes.members[member_start[0] : member_start[-1]],
        rows=nodes.rows[own],
        label=nodes.label[own],
        value_start=value_start - value_start[0],
        outputs=nodes.outputs[held],
        values=nodes.values[held],
    )
