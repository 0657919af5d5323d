"""A tree made ready to be read: each node's answer, evidence, rule and test."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from treecomp.core.rules import counted_class, evidence, rules_of, watched_class
from treecomp.core.totals import add_up, fold_up, leaf_values, node_weights
from treecomp.features import Category
from treecomp.inspection.axes import Axis, shared_axes
from treecomp.inspection.conditions import Condition, range_text
from treecomp.inspection.members import groups_of_trees
from treecomp.inspection.overview import chances_text, reading_notes, score_names, threshold_notes
from treecomp.inspection.sieve import Mesh, Sieve, meshes_of
from treecomp.support.options import By
from treecomp.support.phrases import MOST_NAMED, listing, percent, rounded, signed, word
from treecomp.support.results import jsonable
from treecomp.support.text import amount
from treecomp.tree import LEAF, Floats, Forest, Ints, Shares

Entries = list[tuple[int, float]]  # a sparse vector: classes or scores, each with its number
_NODES_ON_AN_AXIS = 20_000  # sets of places grow with the cuts, so only so many trees share axes


class ReadableTree:
    """What a lone tree and a tree of a forest have in common."""

    index: int | None = None  # its place in a forest

    def __init__(self, forest: Forest, sieve: Sieve, rule: list[int]) -> None:
        self.forest, self.sieve, self.tree = forest, sieve, sieve.tree
        self.rule = rule  # each leaf's number; 0 for a split
        self.rows: list[float] = self.tree.rows.tolist()

    def verdict(self, node: int) -> str:
        """A leaf's answer, or what the rows of a folded split come to."""
        raise NotImplementedError

    def node_fields(self, node: int) -> dict[str, Any]:
        """What JSON says of any node."""
        return {"rule": self.rule[node] or None, "rows": self.rows[node]}

    def size_text(self, node: int) -> str:
        """Such as "12 rows". Empty if the model does not say."""
        return evidence(None, self.rows[node], self.forest.weighted)

    def evidence(self, node: int) -> str:
        return self.size_text(node)

    def citation(self, node: int) -> str:
        """Such as "rule 3: 11 of 12 rows", or "rules 3–7: …" for a folded split."""
        first, last = (self.rule[node],) * 2 if self.rule[node] else self._rule_spans[node]
        rules = f"rule {first}" if first == last else f"rules {first}–{last}"
        evidence = self.evidence(node)
        return f"{rules}: {evidence}" if evidence else rules

    @cached_property
    def _rule_spans(self) -> list[tuple[float, float]]:
        return self._spans(self.rule)

    def _spans(self, numbers: Sequence[float]) -> list[tuple[float, float]]:
        """The least and the greatest number of the leaves under each node."""
        lows, highs, starts = list(numbers), list(numbers), self.tree.lists.child_start
        for node in reversed(range(len(lows))):
            if not self.rule[node]:
                children = slice(starts[node], starts[node + 1])
                lows[node], highs[node] = min(lows[children]), max(highs[children])
        return list(zip(lows, highs, strict=True))

    def branch(self, child: int, places: int) -> Condition:
        """The test that leads to a node. Of the `places` that get there it names only the
        categories, since a number reads best against its one cut."""
        axis = self.sieve.axis(self.tree.lists.parent[child])
        if places & axis.numbers:
            places |= self.sieve.admitted(child) & axis.numbers
        return axis.condition(places)

    def branch_text(self, child: int, places: int) -> str:
        """`branch` in words. Most branches are one side of a cut, and need no sums of places."""
        nodes = self.tree.lists
        split = nodes.parent[child]
        mesh, cut = self.sieve.meshes[nodes.feature[split]], nodes.cut[split]
        if mesh.plain_name is None or not places & mesh.axis.numbers or cut == math.inf:
            return self.branch(child, places).text(MOST_NAMED)
        bounds = (None, cut) if child == nodes.child_start[split] else (cut, None)
        test = range_text(mesh.plain_name, *bounds)
        return f"{test} (or missing)" if places & mesh.axis.missing else test


class Digest(ReadableTree):
    """Of a lone tree as generated code has it, with a rule in each leaf; or as it grew."""

    def __init__(
        self,
        forest: Forest,
        by: By | None = None,
        axes: Mapping[str, Axis] | None = None,
        as_grown: bool = False,
    ) -> None:
        self.merged = rules_of(forest, by)
        self.by, self.watched = self.merged.by, watched_class(forest)
        self._counted, self._counted_name = counted_class(forest, self.by)
        self.axes = axes or shared_axes([forest])
        tree = forest.tree if as_grown else self.merged.tree
        rule = self.merged.original_rule if as_grown else self.merged.rule
        sieve = Sieve(tree, meshes_of(forest, self.axes))
        super().__init__(forest, sieve, (rule * (tree.feature == LEAF)).tolist())

    @cached_property
    def answers(self) -> list[Category]:
        """Each node's label or number. A split's is the majority or mean of its rows."""
        tree, classes = self.tree, self.forest.classes
        if classes:
            return [classes[label] for label in tree.label.tolist()]
        values, weights = leaf_values(tree), node_weights(tree)
        with np.errstate(all="ignore"):
            means = np.nan_to_num(fold_up(tree, values * weights) / weights)
        return np.where(tree.feature == LEAF, values, means).tolist()  # type: ignore[no-any-return]

    @cached_property
    def only_label(self) -> int | None:
        """The class that every leaf answers with, if there is one."""
        labels = self.tree.label[self.tree.feature == LEAF]
        return int(labels[0]) if self.forest.classes and labels.min() == labels.max() else None

    @cached_property
    def _agreeing(self) -> list[float]:
        """The training rows at each node whose class is the node's answer."""
        totals = add_up(self.tree, self.tree.values)
        agrees = totals.outputs == self.tree.label[totals.nodes]
        return np.bincount(totals.nodes, totals.sums * agrees, len(self.rows)).tolist()  # type: ignore[no-any-return]

    @cached_property
    def _counts(self) -> list[Entries]:
        totals = add_up(self.tree, self.tree.values)
        return _by_node(totals.starts, totals.outputs, totals.sums)

    @cached_property
    def leaf_shares(self) -> Shares:
        """A leaf that was a split has that split's rows, which a model may not know."""
        tree = self.tree
        return replace(tree, rows=np.where(tree.rows > 0, tree.rows, leaf_values(tree))).shares

    @cached_property
    def _leaf_entries(self) -> list[Entries]:
        return _by_node(*self.leaf_shares)

    @cached_property
    def _split_shares(self) -> list[Entries]:
        starts, outputs, shares = self.leaf_shares
        tree = replace(self.tree, value_start=starts, outputs=outputs, values=shares)
        weights = fold_up(tree, leaf_values(self.tree))
        totals = add_up(tree, shares * weights[tree.value_owner])
        return _by_node(totals.starts, totals.outputs, totals.sums / weights[totals.nodes])

    def counts(self, node: int) -> Entries:
        """The training rows of each class at a node. Empty for regression."""
        return self._counts[node] if self.forest.classes else []

    def shares(self, node: int) -> Entries:
        """A leaf's probabilities, or their mean under a split. Empty for regression."""
        if not self.forest.classes:
            return []
        return (self._leaf_entries if self.rule[node] else self._split_shares)[node]

    def by_class(self, entries: Entries) -> dict[Category, float]:
        classes = self.forest.classes or ()
        return {classes[index]: number for index, number in entries}

    def confidence(self, node: int) -> float | None:
        if not self.forest.classes or not self.rows[node]:
            return None
        return min(self._agreeing[node] / self.rows[node], 1.0)

    def answer_text(self, node: int) -> str:
        answer = self.answers[node]
        return self._class_words[answer] if self.forest.classes else rounded(float(answer))

    @cached_property
    def _class_words(self) -> dict[Category, str]:
        return {label: word(label) for label in self.forest.classes or ()}

    def evidence(self, node: int) -> str:
        """Such as "11 of 12 rows": the training rows that bear the answer out."""
        agreeing = self._agreeing[node] if self.forest.classes else None
        if self._counted is not None:
            agreeing = dict(self.counts(node)).get(self._counted, 0.0)
        return evidence(agreeing, self.rows[node], self.forest.weighted, self._counted_name)

    def spread(self, node: int) -> str:
        """Such as "soft (5), hard (4)": the rows of each class, most first."""
        counts = sorted(self.by_class(self.counts(node)).items(), key=lambda each: -each[1])
        named = [f"{word(label)} ({amount(rows)})" for label, rows in counts[:MOST_NAMED]]
        return listing(named, len(counts))

    def chances(self, shares: Entries) -> str:
        return chances_text(self.forest, shares, self.watched or 0)

    def verdict(self, node: int) -> str:
        is_leaf, answer = self.rule[node], self.answer_text(node)
        if self.by == "probability":
            return (f"{answer}, " if is_leaf else "mean ") + self.chances(self.shares(node))
        if is_leaf:
            return answer
        if not self.forest.classes:
            return f"mean {answer}"
        return f"{percent(self.confidence(node))} {answer}" if self.rows[node] else answer

    def node_fields(self, node: int) -> dict[str, Any]:
        return super().node_fields(node) | {
            "answer": jsonable(self.answers[node]),
            "confidence": self.confidence(node),
            "counts": jsonable(self.by_class(self.counts(node))),
            "probabilities": jsonable(self.by_class(self.shares(node))),
        }

    @property
    def notes(self) -> list[str]:
        """What a reader must know to match a raw record against the conditions and answers."""
        notes = threshold_notes(self.forest)
        if self.by == "probability" and self.only_label is not None:
            label = word((self.forest.classes or ())[self.only_label])
            notes.append(f"The label is always {label}, so the rules go by probability.")
        return notes + reading_notes(self.forest)


class Addend(ReadableTree):
    """One tree of a forest. Each leaf is a rule, and holds what it adds to the scores."""

    def __init__(self, forest: Forest, index: int, meshes: Mapping[int, Mesh]) -> None:
        tree = forest.trees[index]
        rule, feature = [0] * tree.n_nodes, tree.lists.feature
        leaves = (node for node in tree.depth_first() if feature[node] == LEAF)
        for number, leaf in enumerate(leaves, 1):
            rule[leaf] = number
        super().__init__(forest, Sieve(tree, meshes), rule)
        self.index, self._names = index, score_names(forest)
        self.amounts = _by_node(tree.value_start, tree.outputs, tree.values)
        outputs = set(tree.outputs.tolist()) or {0}
        self.output: int | None = outputs.pop() if len(outputs) == 1 else None  # if it has only one

    @property
    def title(self) -> str:
        if self.output is None or len(self._names) == 1:
            return f"tree {self.index}"
        return f"tree {self.index}, for {word(self._names[self.output])}"

    @cached_property
    def numbers(self) -> list[float]:
        """Each leaf's amount, in a tree with one output."""
        return leaf_values(self.tree).tolist()  # type: ignore[no-any-return]

    @cached_property
    def _amount_spans(self) -> list[tuple[float, float]]:
        return self._spans(self.numbers)

    def named_amounts(self, leaf: int) -> dict[Category, float]:
        return {self._names[output]: number for output, number in self.amounts[leaf]}

    def verdict(self, node: int) -> str:
        if self.output is not None:
            if self.rule[node]:
                return signed(self.numbers[node])
            return " to ".join(map(signed, self._amount_spans[node]))
        if not self.rule[node]:
            return "various amounts"
        amounts = sorted(self.named_amounts(node).items(), key=lambda each: -each[1])
        return ", ".join(f"{word(name)} {signed(number)}" for name, number in amounts) or "+0"

    def node_fields(self, node: int) -> dict[str, Any]:
        amounts = jsonable(self.named_amounts(node))
        return {"tree": self.index, **super().node_fields(node), "amounts": amounts}


def readable_trees(forest: Forest, by: By | None = None) -> Sequence[Digest | Addend]:
    return list(addends(forest, by)) if forest.combine else [Digest(forest, by)]


def addends(forest: Forest, by: By | None = None) -> Iterator[Addend]:
    if by == "probability":
        forest.require_classes()
    for group in groups_of_trees(forest, _NODES_ON_AN_AXIS):
        part = replace(forest, trees=forest.trees[group.start : group.stop])
        meshes = meshes_of(part, shared_axes([part]))
        yield from (Addend(forest, index, meshes) for index in group)


def _by_node(starts: Ints, outputs: Ints, values: Floats) -> list[Entries]:
    pairs = list(zip(outputs.tolist(), values.tolist(), strict=True))
    return [pairs[start:stop] for start, stop in pairwise(starts.tolist())]
