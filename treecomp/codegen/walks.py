"""The trees that a file walks: one for each kind of answer, with equal answers merged."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from treecomp.core.build import spans, starts_of
from treecomp.core.rules import Merged, counted_class, evidence, merge_answers, rules_of
from treecomp.core.totals import leaf_values
from treecomp.support.options import By
from treecomp.tree import LEAF, Floats, Forest, Ints, Tree

Gives = Literal["label", "number", "rule", "amounts", "row"]  # a row of amounts, by its address
Amounts = tuple[tuple[int, float], ...]  # (class or output, amount), leaving out those with none


@dataclass(frozen=True, eq=False)
class Walk:
    name: str
    gives: Gives
    tree: Tree
    answers: list[Any]  # by node: a class index, a number, a rule number, or Amounts
    notes: list[str]  # by node: the evidence for a leaf's answer
    output: int = 0  # the score that a forest's tree of numbers adds to


class LoneTree:
    """The walks of a tree whose leaves answer directly."""

    def __init__(self, forest: Forest, by: By | None) -> None:
        self._forest, self._tree = forest, forest.tree
        self.by_rules = rules_of(forest, by)

    @cached_property
    def by_labels(self) -> Merged:
        return self.by_rules if self.by_rules.by == "label" else merge_answers(self._tree)

    @cached_property
    def by_shares(self) -> Merged:
        """Keeps apart the leaves of one label that differ in their probabilities."""
        is_finest = self.by_rules.by == "probability"
        return self.by_rules if is_finest else rules_of(self._forest, "probability")

    @cached_property
    def with_shares(self) -> Tree:
        """The tree of `by_shares`, with probabilities for values."""
        tree, leaves = self.by_shares.tree, _leaf_of(self._tree, self.by_shares)
        starts = self._shared.value_start
        sizes = np.diff(starts)[leaves] * (tree.feature == LEAF)
        held = spans(starts[leaves], sizes)
        outputs, values = self._shared.outputs[held], self._shared.values[held]
        return replace(tree, value_start=starts_of(sizes), outputs=outputs, values=values)

    @cached_property
    def prediction(self) -> Walk:
        return self.labelled(self.by_labels)

    @cached_property
    def rule(self) -> Walk:
        rules = self.by_rules
        return Walk("rule", "rule", rules.tree, rules.rule.tolist(), self._notes(rules))

    @cached_property
    def shares(self) -> Walk:
        tree = self.with_shares
        return Walk("shares", "amounts", tree, amounts_by_node(tree), self._notes(self.by_shares))

    def share(self, output: int) -> Walk:
        """One class's probability, for a language whose expressions have one value."""
        return number_walk(self._shared, output, f"share_{output}")

    def rule_numbers(self, merged: Merged) -> Ints:
        return self.by_rules.original_rule[_leaf_of(self._tree, merged)]

    def labelled(self, merged: Merged) -> Walk:
        tree, votes = self._tree, self._forest.classes is not None
        answers = (tree.label if votes else leaf_values(tree))[_leaf_of(tree, merged)].tolist()
        gives: Gives = "label" if votes else "number"
        return Walk("predict", gives, merged.tree, answers, self._notes(merged))

    @cached_property
    def _shared(self) -> Tree:
        starts, outputs, values = self._tree.shares
        return replace(self._tree, value_start=starts, outputs=outputs, values=values)

    def _notes(self, merged: Merged) -> list[str]:
        tree, weighted = self._tree, self._forest.weighted
        watched, name = counted_class(self._forest, merged.by)
        labels = tree.label[tree.value_owner] if watched is None else watched
        right = _by_node(tree, tree.values * (tree.outputs == labels))
        hits = np.bincount(merged.node_of, right, merged.tree.n_nodes).tolist()
        notes, rows = [""] * merged.tree.n_nodes, merged.tree.rows.tolist()
        for leaf, rules in self._rules_under(merged).items():
            agreeing = hits[leaf] if self._forest.classes else None
            counted = evidence(agreeing, rows[leaf], weighted, name)
            notes[leaf] = f"{_named(rules)}: {counted or 'no row count'}"
        return notes

    def _rules_under(self, merged: Merged) -> dict[int, set[int]]:
        """By leaf. A label spans several rules where they go by probability."""
        found: dict[int, set[int]] = defaultdict(set)
        is_leaf = self._tree.feature == LEAF
        leaves, rules = merged.node_of[is_leaf], self.by_rules.original_rule[is_leaf]
        for leaf, rule in zip(leaves.tolist(), rules.tolist(), strict=True):
            found[leaf].add(rule)
        return found


def _named(rules: set[int]) -> str:
    first, last = min(rules), max(rules)
    if first == last:
        return f"rule {first}"
    return f"rules {first} to {last}" if len(rules) > last - first else f"{len(rules)} rules"


def member_walk(tree: Tree, name: str) -> Walk:
    """A forest's tree, giving a plain number where all of its leaves add to the same score."""
    outputs = set(tree.outputs.tolist())
    if len(outputs) <= 1:
        return number_walk(tree, min(outputs, default=0), name)
    return _plain_walk(name, "amounts", tree, amounts_by_node(tree))


def with_row_counts(walk: Walk, weighted: bool) -> Walk:
    return replace(walk, notes=[evidence(None, rows, weighted) for rows in walk.tree.rows.tolist()])


def number_walk(tree: Tree, output: int, name: str) -> Walk:
    """What a tree gives to one output."""
    numbers = _by_node(tree, np.where(tree.outputs == output, tree.values, 0.0)).tolist()
    return replace(_plain_walk(name, "number", tree, numbers), output=output)


def _plain_walk(name: str, gives: Gives, tree: Tree, answers: list[Any]) -> Walk:
    leaves = np.flatnonzero(tree.feature == LEAF).tolist()
    if len({answers[leaf] for leaf in leaves}) < len(leaves):  # seldom so in a boosted tree
        merged = merge_equal(tree, answers)
        tree, answers = merged.tree, [answers[leaf] for leaf in _leaf_of(tree, merged).tolist()]
    return Walk(name, gives, tree, answers, [""] * tree.n_nodes)


def amounts_by_node(tree: Tree) -> list[Amounts]:
    pairs = tuple(zip(tree.outputs.tolist(), (tree.values + 0.0).tolist(), strict=True))
    return [pairs[start:stop] for start, stop in pairwise(tree.value_start.tolist())]


def merge_equal(tree: Tree, answers: list[Any]) -> Merged:
    """Merges by any answers, one for each node, which stand in for the labels."""
    distinct: dict[Any, int] = {}
    labels = [distinct.setdefault(answer, len(distinct)) for answer in answers]
    return merge_answers(replace(tree, label=np.array(labels, np.int32), probabilities=None))


def _leaf_of(tree: Tree, merged: Merged) -> NDArray[np.intp]:
    """For each merged leaf, one of the leaves that it stands for."""
    leaves = np.flatnonzero(tree.feature == LEAF)
    found = np.zeros(merged.tree.n_nodes, np.intp)
    found[merged.node_of[leaves]] = leaves
    return found


def _by_node(tree: Tree, values: Floats) -> Floats:
    return np.bincount(tree.value_owner, values, tree.n_nodes).astype(np.float64)
