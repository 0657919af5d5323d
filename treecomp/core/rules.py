"""Merges branches that give the same answer, and numbers the rules that are left.

Generated code, `rules`, `explain`, the pictures and `predict --rule` all take their rule numbers
and evidence from here, which is why they agree.
"""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.core.build import arrange, starts_of
from treecomp.core.totals import fold_up, leaf_values
from treecomp.support.options import BY, By
from treecomp.support.text import amount
from treecomp.tree import LEAF, NO_LABEL, Floats, Forest, Ints, Tree


@dataclass(frozen=True, eq=False)
class Merged:
    tree: Tree  # gives the same label or number on every record; each leaf is one rule
    rule: Ints  # for each of its nodes: the leaf's rule number, from 1; 0 for a split
    node_of: Ints  # for each node of the original tree: the merged node that stands for it
    by: By = "label"

    @property
    def original_rule(self) -> Ints:
        """The rule number of each leaf of the original tree."""
        return self.rule[self.node_of]


def rules_of(forest: Forest, by: By | None = None) -> Merged:
    """A lone tree's rules. Unasked, they go by probability where the label never changes."""
    tree = forest.tree
    if by is not None:
        BY.checked("by", by)
    if by == "probability":
        forest.require_classes()
    labels = tree.label[tree.feature == LEAF]
    if forest.classes is None or by == "label" or (by is None and labels.min() < labels.max()):
        return merge_answers(tree)
    starts, outputs, values = tree.shares
    pairs = tuple(zip(outputs.tolist(), values.tolist(), strict=True))
    vectors = (pairs[start:stop] for start, stop in pairwise(starts.tolist()))
    distinct: dict[Any, int] = {}
    keys = zip(tree.label.tolist(), vectors, strict=True)
    merged = merge_answers(tree, np.array([distinct.setdefault(k, len(distinct)) for k in keys]))
    return merged if by is None and merged.tree.n_nodes == 1 else replace(merged, by="probability")


def merge_answers(tree: Tree, kinds: NDArray[Any] | None = None) -> Merged:
    """Turns subtrees with one answer into leaves, then joins sibling leaves with one answer.

    `kinds`, a number for each node, may tell apart leaves that have the same answer.
    """
    n, parent = tree.n_nodes, tree.parent
    nodes = np.arange(n)
    votes = tree.label[0] != NO_LABEL
    answers = tree.label if votes else leaf_values(tree)
    low, settled = _least(tree, answers if kinds is None else kinds)
    answer = low if kinds is None else _least(tree, answers)[0]
    inside_settled = np.concatenate(([False], settled[parent[1:]]))

    # Each node is absorbed by a survivor: itself, its first like sibling, or a settled ancestor.
    survivor = nodes.copy()
    joinable = np.flatnonzero(settled & ~inside_settled)
    answer_rank = np.unique(low[joinable], return_inverse=True)[1]
    _, first, group = np.unique(
        parent[joinable].astype(np.int64) * n + answer_rank, return_index=True, return_inverse=True
    )
    survivor[joinable] = joinable[first][group]
    for level in tree.levels[1:]:
        survivor[level] = np.where(inside_settled[level], survivor[parent[level]], survivor[level])

    children = np.flatnonzero(survivor == nodes)[1:]
    n_children = np.bincount(parent[children], minlength=n)
    child_first = starts_of(n_children)[:-1]
    fallback = survivor[np.minimum(tree.fallback, n - 1)]

    visible = ~inside_settled[tree.member_owner]
    member_owner, members = survivor[tree.member_owner[visible]], tree.members[visible]
    n_members = np.bincount(member_owner, minlength=n)

    width = int(tree.outputs.max(initial=0)) + 1
    value_owner = survivor[tree.value_owner]
    keys, key_of_value = np.unique(value_owner * width + tree.outputs, return_inverse=True)
    n_values = np.bincount(keys // width, minlength=n)

    merged, order = arrange(
        feature=np.where(settled, LEAF, tree.feature),
        cut=tree.cut,
        otherwise=np.searchsorted(children, fallback) - child_first,
        child_ranges=(child_first, n_children),
        children=children,
        member_ranges=(starts_of(n_members)[:-1], n_members),
        members=members[np.lexsort((members, member_owner))],
        rows=np.bincount(survivor, np.where(inside_settled, 0.0, tree.rows), minlength=n),
        label=np.where(settled, answer, tree.label) if votes else tree.label,
        value_ranges=(starts_of(n_values)[:-1], n_values),
        outputs=keys % width,
        values=np.bincount(key_of_value, tree.values) if votes else answer[keys // width],
    )
    new_index = np.zeros(n, np.int32)
    new_index[order] = np.arange(len(order))
    visits = np.fromiter(merged.depth_first(), np.intp)
    rule = np.zeros(merged.n_nodes, np.int32)
    rule[visits[merged.feature[visits] == LEAF]] = np.arange(1, merged.n_leaves + 1)
    node_of = new_index[survivor]
    if tree.probabilities is not None:
        merged = replace(merged, probabilities=_mean_probabilities(tree, merged, node_of))
    return Merged(merged, rule, node_of)


def _least(tree: Tree, answers: NDArray[Any]) -> tuple[Floats, NDArray[np.bool_]]:
    """The least answer among the leaves under each node, and whether they all give it."""
    low = fold_up(tree, np.where(tree.feature == LEAF, answers, np.inf), np.minimum)
    high = fold_up(tree, np.where(tree.feature == LEAF, answers, -np.inf), np.maximum)
    return low, low == high


def _mean_probabilities(tree: Tree, merged: Tree, node_of: Ints) -> Floats:
    assert tree.probabilities is not None
    is_leaf = tree.feature == LEAF
    home = node_of[is_leaf]
    place = (np.cumsum(merged.feature == LEAF) - 1)[home]
    # Departures from one of the leaves are averaged, so that equal leaves give exactly their own.
    means = np.empty((merged.n_leaves, tree.probabilities.shape[1]))
    means[place] = tree.probabilities
    weights = tree.rows[is_leaf] / merged.rows[home]
    np.add.at(means, place, (tree.probabilities - means[place]) * weights[:, None])
    return means


def watched_class(forest: Forest) -> int | None:
    """Of a lone tree's two classes, the one whose probability is given: the second, or the rare."""
    if len(forest.classes or ()) != 2:
        return None
    is_always_second = forest.tree.label[forest.tree.feature == LEAF].all()
    return 0 if is_always_second and forest.threshold is None else 1


def counted_class(forest: Forest, by: By) -> tuple[int | None, str]:
    """The class whose rows the evidence counts, and its name there. None means each rule's label.

    The name also stands in comments of every language, so only harmless ones are spelled out.
    """
    if by == "label" or (watched := watched_class(forest)) is None:
        return None, ""
    name = str(forest.require_classes()[watched])
    if not re.fullmatch(r"[\w<>=+.]+([ -][\w<>=+.]+)*", name, re.ASCII):
        return watched, f"the {('first', 'second')[watched]} class"
    return watched, name if name[0].isalpha() else f"class {name}"


@lru_cache(4096)  # the leaves of a large tree have few distinct counts
def evidence(agreeing: float | None, rows: float, is_weight: bool, name: str = "") -> str:
    """Such as "11 of 12 rows", or "yes in 1 of 12 rows", in training. Empty if not known."""
    if not rows:
        return ""
    size = amount(rows) if agreeing is None else f"{amount(agreeing)} of {amount(rows)}"
    text = f"weight {size}" if is_weight else f"{size} {'row' if rows == 1 else 'rows'}"
    return f"{name} in {text}" if name else text
