"""A tree made ready to be read: each node's test, rule, answer and evidence."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import count, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from treecomp.core.rules import counted_class, evidence, rules_of, watched_class
from treecomp.core.totals import add_up, fold_up, leaf_values, node_weights
from treecomp.features import Category
from treecomp.inspection.axes import Axis, Box, shared_axes
from treecomp.inspection.conditions import Condition, Range, range_text
from treecomp.inspection.members import groups_of_trees
from treecomp.inspection.overview import chances_text, reading_notes, score_names, threshold_notes
from treecomp.inspection.sieve import AxisReading, Sieve, readings_of
from treecomp.support.options import By
from treecomp.support.phrases import MOST_NAMED, listing, percent, rounded, signed, word
from treecomp.support.results import jsonable
from treecomp.support.text import amount
from treecomp.tree import LEAF, Floats, Forest, Ints, Shares, Tree

Vector = dict[int, float]  # a number for some of the classes or scores, by their index
_NODES_ON_AN_AXIS = 20_000  # sets of places grow with the cuts, so only so many trees share axes


class TreeView:
    """What a lone tree and a tree of a forest have in common."""

    by: By = "label"

    def __init__(self, forest: Forest, sieve: Sieve, rule: list[int]) -> None:
        self.forest, self.sieve, self.tree = forest, sieve, sieve.tree
        self.rule = rule  # each leaf's number; 0 for a split
        self.rows: list[float] = self.tree.rows.tolist()

    def size_text(self, node: int) -> str:
        """Such as "12 rows". Empty if the model does not say."""
        return evidence(None, self.rows[node], self.forest.weighted)

    evidence = size_text

    def citation(self, node: int) -> str:
        """Such as "rule 3: 11 of 12 rows", or "rules 3–7: …" for a folded split."""
        first = last = self.rule[node]
        if not first:
            first, last = (int(each[node]) for each in self._rule_spans)
        rules = f"rule {first}" if first == last else f"rules {first}–{last}"
        evidence = self.evidence(node)
        return f"{rules}: {evidence}" if evidence else rules

    @cached_property
    def _rule_spans(self) -> tuple[list[float], list[float]]:
        return extremes(self.tree, self.rule)

    def branch(self, child: int, box: Box) -> Condition:
        """The test that leads to a node. It names only the categories that get so far, but not the
        range of numbers, since a number reads best against its one cut."""
        axis, side = self._side(child, box)
        if side:
            takes_missing = bool(box[axis] & axis.missing)
            return Condition(axis.name, (side,), missing=takes_missing, dates=axis.dates)
        numbers = self.sieve.admitted(child) & axis.numbers if box[axis] & axis.numbers else 0
        return axis.condition(box[axis] | numbers)

    def branch_text(self, child: int, box: Box) -> str:
        """`branch` in words. Making no condition is what lets a large tree print fast."""
        axis, side = self._side(child, box)
        if not side:
            return self.branch(child, box).text(MOST_NAMED)
        test = range_text(axis.label, side, axis.dates)
        return f"{test} (or missing)" if box[axis] & axis.missing else test

    def _side(self, child: int, box: Box) -> tuple[Axis, Range | None]:
        """Most branches are just one side of a cut, and need no sums of places."""
        nodes = self.sieve.nodes
        split = nodes.parent[child]
        axis, cut = self.sieve.axis(split), nodes.cut[split]
        if axis.has_gaps or cut == math.inf or not box[axis] & axis.numbers:
            return axis, None
        return axis, (None, cut) if child == nodes.child_start[split] else (cut, None)


class LoneView(TreeView):
    """A lone tree as generated code has it, with a rule in each leaf; or as it grew."""

    title = "all records"

    def __init__(
        self,
        forest: Forest,
        by: By | None = None,
        axes: Mapping[str, Axis] | None = None,
        as_grown: bool = False,
    ) -> None:
        merged = rules_of(forest, by)
        self.by, self.watched = merged.by, watched_class(forest)
        self._counted, self._counted_name = counted_class(forest, self.by)
        self._class_words = [word(label) for label in forest.classes or ()]
        self.axes = axes or shared_axes([forest])
        tree, rule = (forest.tree, merged.original_rule) if as_grown else (merged.tree, merged.rule)
        self.labels: list[int] = tree.label.tolist()
        sieve = Sieve(tree, readings_of(forest, self.axes))
        super().__init__(forest, sieve, (rule * (tree.feature == LEAF)).tolist())

    @cached_property
    def answers(self) -> list[Category]:
        """Each node's label or number. A split's is the majority or mean of its rows."""
        if classes := self.forest.classes:
            return [classes[label] for label in self.labels]
        values, weights = leaf_values(self.tree), node_weights(self.tree)
        with np.errstate(all="ignore"):
            means = np.nan_to_num(fold_up(self.tree, values * weights) / weights)
        return np.where(self.tree.feature == LEAF, values, means).tolist()  # type: ignore[no-any-return]

    @cached_property
    def only_label(self) -> Category | None:
        """The class that every leaf answers with, if there is one."""
        labels, classes = self.tree.label[self.tree.feature == LEAF], self.forest.classes
        return classes[int(labels[0])] if classes and labels.min() == labels.max() else None

    @cached_property
    def counts(self) -> list[Vector]:
        """The training rows of each class at each node."""
        if not self.forest.classes:
            return [{}] * len(self.rule)
        totals = add_up(self.tree, self.tree.values)
        return _by_node(totals.starts, totals.outputs, totals.sums)

    def shares(self, node: int) -> Vector:
        """A leaf's probabilities, or their mean under a split."""
        if not self.forest.classes:
            return {}
        return (self._shares_of_leaves if self.rule[node] else self._mean_shares)[node]

    @cached_property
    def leaf_shares(self) -> Shares:
        """A leaf that was a split has that split's rows, which a model may not know."""
        tree = self.tree
        return replace(tree, rows=np.where(tree.rows > 0, tree.rows, leaf_values(tree))).shares

    @cached_property
    def _shares_of_leaves(self) -> list[Vector]:
        return _by_node(*self.leaf_shares)

    @cached_property
    def _mean_shares(self) -> list[Vector]:
        starts, outputs, shares = self.leaf_shares
        tree = replace(self.tree, value_start=starts, outputs=outputs, values=shares)
        weights = fold_up(tree, leaf_values(self.tree))
        totals = add_up(tree, shares * weights[tree.value_owner])
        return _by_node(totals.starts, totals.outputs, totals.sums / weights[totals.nodes])

    def by_class(self, vector: Vector) -> dict[Category, float]:
        classes = self.forest.classes or ()
        return {classes[index]: number for index, number in vector.items()}

    def confidence(self, node: int) -> float | None:
        """The share of a node's training rows that have its label."""
        if not self.forest.classes or not self.rows[node]:
            return None
        return min(self.counts[node].get(self.labels[node], 0.0) / self.rows[node], 1.0)

    def favoured(self) -> list[tuple[int, int]]:
        """Each leaf, with its class."""
        return [(node, k) for node, k in enumerate(self.labels) if self.rule[node] and k >= 0]

    def answer_text(self, node: int) -> str:
        words = self._class_words
        return words[self.labels[node]] if words else rounded(float(self.answers[node]))

    def evidence(self, node: int) -> str:
        """Such as "11 of 12 rows": the training rows that bear the answer out."""
        label = self.labels[node] if self._counted is None else self._counted
        agreeing = self.counts[node].get(label, 0.0) if self.forest.classes else None
        return evidence(agreeing, self.rows[node], self.forest.weighted, self._counted_name)

    def spread(self, node: int) -> str:
        """Such as "soft (5), hard (4)": the rows of each class, most first."""
        counts = sorted(self.counts[node].items(), key=lambda each: -each[1])
        named = [f"{self._class_words[k]} ({amount(rows)})" for k, rows in counts[:MOST_NAMED]]
        return listing(named, len(counts))

    def verdict(self, node: int) -> str:
        """A leaf's answer, or what the rows of a folded split come to."""
        is_leaf, answer = self.rule[node], self.answer_text(node)
        if self.by == "probability":
            chances = chances_text(self.forest, self.shares(node), self.watched or 0)
            return f"{answer}, {chances}" if is_leaf else f"mean {chances}"
        if is_leaf:
            return answer
        if not self.forest.classes:
            return f"mean {answer}"
        return f"{percent(self.confidence(node))} {answer}" if self.rows[node] else answer

    def node_fields(self, node: int) -> dict[str, Any]:
        return {
            "answer": jsonable(self.answers[node]),
            "confidence": self.confidence(node),
            "counts": jsonable(self.by_class(self.counts[node])),
            "probabilities": jsonable(self.by_class(self.shares(node))),
        }

    @property
    def notes(self) -> list[str]:
        """What a reader must know to match a raw record against the conditions and answers."""
        notes, label = threshold_notes(self.forest), self.only_label
        if self.by == "probability" and label is not None:
            notes.append(f"The label is always {word(label)}, so the rules go by probability.")
        return notes + reading_notes(self.forest)


class MemberView(TreeView):
    """One tree of a forest. Each leaf is a rule, and holds what it adds to the scores."""

    def __init__(self, forest: Forest, index: int, readings: Mapping[int, AxisReading]) -> None:
        tree = forest.trees[index]
        rule, feature = [0] * tree.n_nodes, tree.lists.feature
        leaves = (node for node in tree.depth_first() if feature[node] == LEAF)
        for number, leaf in enumerate(leaves, 1):
            rule[leaf] = number
        super().__init__(forest, Sieve(tree, readings), rule)
        self.index, self._names = index, score_names(forest)
        outputs = set(tree.outputs.tolist()) or {0}
        self.output: int | None = outputs.pop() if len(outputs) == 1 else None  # if it has only one
        self.numbers: list[float] = leaf_values(tree).tolist()  # each leaf's amount for that output
        self.title = f"tree {index}"
        if self.output is not None and len(self._names) > 1:
            self.title += f", for {word(self._names[self.output])}"

    @cached_property
    def amounts(self) -> list[Vector]:
        return _by_node(self.tree.value_start, self.tree.outputs, self.tree.values)

    def named_amounts(self, leaf: int) -> dict[Category, float]:
        return {self._names[output]: number for output, number in self.amounts[leaf].items()}

    def favoured(self) -> list[tuple[int, int]]:
        """Each leaf, with each class that it adds more for than its tree does on average."""
        if not self.forest.classes:
            return []
        tree, leaves = self.tree, np.flatnonzero(self.tree.feature == LEAF)
        amounts = np.zeros((len(leaves), len(self._names)))
        amounts[leaves.searchsorted(tree.value_owner), tree.outputs] = tree.values
        if len(self._names) < len(self.forest.classes):  # the one score is the second class's
            amounts = amounts * (-1, 1)
        weights = tree.rows[leaves] if tree.rows[leaves].any() else np.ones(len(leaves))
        means = weights @ amounts / weights.sum()
        places, classes = np.nonzero(amounts > np.maximum(means, amounts.min(axis=0)))
        return list(zip(leaves[places].tolist(), classes.tolist(), strict=True))

    @cached_property
    def _number_spans(self) -> list[str]:
        words = {number: signed(number) for number in self.numbers}
        spans = zip(*extremes(self.tree, self.numbers), strict=True)
        return [f"{words[low]} to {words[high]}" for low, high in spans]

    def verdict(self, node: int) -> str:
        if self.output is not None:
            return signed(self.numbers[node]) if self.rule[node] else self._number_spans[node]
        if not self.rule[node]:
            return "various amounts"
        amounts = sorted(self.named_amounts(node).items(), key=lambda each: -each[1])
        return ", ".join(f"{signed(number)} for {word(name)}" for name, number in amounts) or "+0"

    def node_fields(self, node: int) -> dict[str, Any]:
        return {"tree": self.index, "amounts": jsonable(self.named_amounts(node))}


View = LoneView | MemberView


def views_of(forest: Forest, by: By | None = None, as_grown: bool = False) -> Iterator[View]:
    """One for each tree."""
    if not forest.combine:
        yield LoneView(forest, by, as_grown=as_grown)
        return
    if by == "probability":
        forest.require_classes()
    indices = count()
    for group in groups_of_trees(forest, _NODES_ON_AN_AXIS):
        readings = readings_of(group, shared_axes([group]))
        yield from (MemberView(forest, next(indices), readings) for _ in group.trees)


def extremes(tree: Tree, numbers: ArrayLike) -> tuple[list[Any], list[Any]]:
    """The least and the greatest of the leaves' numbers, or rows of numbers, under each node."""
    lows, highs = np.array(numbers, np.float64), np.array(numbers, np.float64)
    lows[tree.feature != LEAF], highs[tree.feature != LEAF] = np.inf, -np.inf
    return fold_up(tree, lows, np.minimum).tolist(), fold_up(tree, highs, np.maximum).tolist()


def _by_node(starts: Ints, outputs: Ints, values: Floats) -> list[Vector]:
    pairs = list(zip(outputs.tolist(), values.tolist(), strict=True))
    return [dict(pairs[start:stop]) for start, stop in pairwise(starts.tolist())]
