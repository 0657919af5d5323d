"""A lone tree made ready to be read: each node's answer, evidence, rule and test."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from treecomp.core.rules import evidence, merge_answers
from treecomp.core.totals import Totals, add_up, fold_up, leaf_values, node_weights
from treecomp.features import Category
from treecomp.inspection.axes import Axis, shared_axes
from treecomp.inspection.conditions import Condition, range_text
from treecomp.inspection.sieve import Sieve
from treecomp.support.phrases import MOST_NAMED, exact, listing, printable, rounded, word
from treecomp.support.results import jsonable
from treecomp.support.text import amount
from treecomp.tree import LEAF, Forest


class Digest:
    """Of the tree that generated code has, whose leaves are rules; or of the tree as it grew."""

    def __init__(
        self, forest: Forest, axes: Mapping[str, Axis] | None = None, as_grown: bool = False
    ) -> None:
        self.forest = forest
        self.merged = merge_answers(forest.tree)
        self.tree = forest.tree if as_grown else self.merged.tree
        self.axes = axes or shared_axes([forest])
        self.sieve = Sieve(forest, self.tree, self.axes)
        self.rule: list[int] = (
            (self.merged.original_rule if as_grown else self.merged.rule)
            * (self.tree.feature == LEAF)
        ).tolist()
        self.rows: list[float] = self.tree.rows.tolist()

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
    def agreeing(self) -> list[float]:
        """The training rows at each node whose class is the node's answer."""
        totals = self._totals
        agrees = totals.outputs == self.tree.label[totals.nodes]
        return np.bincount(totals.nodes, totals.sums * agrees, len(self.rows)).tolist()  # type: ignore[no-any-return]

    @cached_property
    def rule_spans(self) -> list[tuple[int, int]]:
        """The first and the last rule under each node."""
        rule = np.array(self.rule, np.float64)
        first = fold_up(self.tree, np.where(rule > 0, rule, np.inf), np.minimum)
        last = fold_up(self.tree, rule, np.maximum)
        return list(zip(first.astype(int).tolist(), last.astype(int).tolist(), strict=True))

    @cached_property
    def _totals(self) -> Totals:
        return add_up(self.tree, self.tree.values)

    @cached_property
    def _entries(self) -> tuple[list[int], list[tuple[int, float]]]:
        totals = self._totals
        pairs = zip(totals.outputs.tolist(), totals.sums.tolist(), strict=True)
        return totals.starts.tolist(), list(pairs)

    def counts(self, node: int) -> list[tuple[int, float]]:
        """The index and training rows of each class at a node. Empty for regression."""
        if not self.forest.classes:
            return []
        starts, entries = self._entries
        return entries[starts[node] : starts[node + 1]]

    def class_counts(self, node: int) -> dict[Category, float]:
        classes = self.forest.classes or ()
        return {classes[index]: rows for index, rows in self.counts(node)}

    def confidence(self, node: int) -> float | None:
        if not self.forest.classes or not self.rows[node]:
            return None
        return min(self.agreeing[node] / self.rows[node], 1.0)

    def answer_text(self, node: int) -> str:
        answer = self.answers[node]
        return self._class_words[answer] if self.forest.classes else rounded(float(answer))

    @cached_property
    def _class_words(self) -> dict[Category, str]:
        return {label: word(label) for label in self.forest.classes or ()}

    def size_text(self, node: int) -> str:
        """Such as "12 rows". Empty if the model does not say."""
        return evidence(None, self.rows[node], self.forest.weighted)

    def evidence(self, node: int) -> str:
        """Such as "11 of 12 rows": the training rows that bear the answer out."""
        agreeing = self.agreeing[node] if self.forest.classes else None
        return evidence(agreeing, self.rows[node], self.forest.weighted)

    def spread(self, node: int) -> str:
        """Such as "soft (5), hard (4)": the rows of each class, most first."""
        counts = sorted(self.class_counts(node).items(), key=lambda each: -each[1])
        named = [f"{word(label)} ({amount(rows)})" for label, rows in counts[:MOST_NAMED]]
        return listing(named, len(counts))

    def verdict(self, node: int) -> str:
        """A leaf's answer, or what the rows of a folded split come to."""
        hedge = "" if self.rule[node] else "mostly " if self.forest.classes else "mean "
        return hedge + self.answer_text(node)

    def citation(self, node: int) -> str:
        """Such as "rule 3: 11 of 12 rows", or "rules 3–7: …" for a folded split."""
        first, last = (self.rule[node],) * 2 if self.rule[node] else self.rule_spans[node]
        rules = f"rule {first}" if first == last else f"rules {first}–{last}"
        evidence = self.evidence(node)
        return f"{rules}: {evidence}" if evidence else rules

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
        name, cut = self._plain_numbers.get(nodes.feature[split]), nodes.cut[split]
        axis = self.sieve.axis(split)
        if name is None or not places & axis.numbers or cut == math.inf:
            return self.branch(child, places).text(MOST_NAMED)
        is_low = child == nodes.child_start[split]
        test = range_text(name, None, cut) if is_low else range_text(name, cut, None)
        return f"{test} (or missing)" if places & axis.missing else test

    @cached_property
    def _plain_numbers(self) -> dict[int, str]:
        return {
            index: printable(feature.name)
            for index, feature in enumerate(self.forest.features)
            if not feature.is_categorical and not feature.missing_range
        }

    def node_fields(self, node: int) -> dict[str, Any]:
        """What JSON says of any node."""
        return {
            "rule": self.rule[node] or None,
            "answer": jsonable(self.answers[node]),
            "rows": self.rows[node],
            "confidence": self.confidence(node),
            "counts": jsonable(self.class_counts(node)),
        }

    @property
    def notes(self) -> list[str]:
        """What a reader must know to match a raw record against the conditions."""
        notes = []
        for feature in (self.forest.features[index] for index in self.forest.used):
            if feature.missing_range and feature.fill is None:
                low, high = map(exact, feature.missing_range)
                span = low if low == high else f"from {low} to {high}"
                notes.append(f"{printable(feature.name)} {span} counts as missing.")
        return notes
