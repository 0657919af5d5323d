"""The trees that a file walks: one for each kind of answer, with equal answers merged."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from treecomp.core.build import spans, starts_of
from treecomp.core.rules import Merged, evidence, merge_answers
from treecomp.core.totals import leaf_values
from treecomp.tree import LEAF, Floats, Forest, Ints, Tree

Gives = Literal["label", "number", "rule", "amounts"]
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

    def __init__(self, forest: Forest) -> None:
        self._forest, self._tree = forest, forest.tree
        self.by_rules = merge_answers(self._tree)

    @cached_property
    def by_shares(self) -> Merged:
        """Keeps apart the leaves of a rule that differ in their probabilities."""
        answers = zip(self._tree.label.tolist(), amounts_by_node(self._shared), strict=True)
        return merge_equal(self._tree, list(answers))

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
        return self.labelled(self.by_rules)

    @cached_property
    def rule(self) -> Walk:
        numbers = self.rules_of(self.by_rules).tolist()
        return replace(self.prediction, name="rule", gives="rule", answers=numbers)

    @cached_property
    def shares(self) -> Walk:
        tree = self.with_shares
        return Walk("shares", "amounts", tree, amounts_by_node(tree), self._notes(self.by_shares))

    def share(self, output: int) -> Walk:
        """One class's probability, for a language whose expressions have one value."""
        return number_walk(self._shared, output, f"share_{output}")

    def rules_of(self, merged: Merged) -> Ints:
        return self.by_rules.original_rule[_leaf_of(self._tree, merged)]

    def labelled(self, merged: Merged) -> Walk:
        tree, votes = self._tree, self._forest.classes is not None
        answers = (tree.label if votes else leaf_values(tree))[_leaf_of(tree, merged)].tolist()
        gives: Gives = "label" if votes else "number"
        return Walk("predict", gives, merged.tree, answers, self._notes(merged))

    @cached_property
    def _shared(self) -> Tree:
        tree = self._tree
        return replace(tree, values=tree.values / tree.rows[tree.value_owner])

    def _notes(self, merged: Merged) -> list[str]:
        tree, weighted, rules = self._tree, self._forest.weighted, self.rules_of(merged).tolist()
        right = _by_node(tree, tree.values * (tree.outputs == tree.label[tree.value_owner]))
        hits = np.bincount(merged.node_of, right, merged.tree.n_nodes)
        notes = [""] * len(rules)
        leaves = np.flatnonzero(merged.tree.feature == LEAF)
        counts = zip(hits[leaves].tolist(), merged.tree.rows[leaves].tolist(), strict=True)
        for leaf, (hit, rows) in zip(leaves.tolist(), counts, strict=True):
            counted = evidence(hit if self._forest.classes else None, rows, weighted)
            notes[leaf] = f"rule {rules[leaf]}: {counted or 'no row count'}"
        return notes


def member_walk(tree: Tree, name: str) -> Walk:
    """A forest's tree, giving a plain number where all of its leaves add to the same score."""
    outputs = set(tree.outputs.tolist())
    if len(outputs) <= 1:
        return number_walk(tree, min(outputs, default=0), name)
    return _plain_walk(name, "amounts", tree, amounts_by_node(tree))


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
    return merge_answers(replace(tree, label=np.array(labels, np.int32)))


def _leaf_of(tree: Tree, merged: Merged) -> NDArray[np.intp]:
    """For each merged leaf, one of the leaves that it stands for."""
    leaves = np.flatnonzero(tree.feature == LEAF)
    found = np.zeros(merged.tree.n_nodes, np.intp)
    found[merged.node_of[leaves]] = leaves
    return found


def _by_node(tree: Tree, values: Floats) -> Floats:
    return np.bincount(tree.value_owner, values, tree.n_nodes).astype(np.float64)
