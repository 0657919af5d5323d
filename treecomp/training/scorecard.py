"""Makes a booster's records into a `Forest`, with row counts and short amounts.

All the trees go through each step together, since there are many and each is small.
"""

import math
from itertools import pairwise

import numpy as np

from treecomp.core.build import starts_of
from treecomp.training.boosting import Booster
from treecomp.training.grow import draft_of
from treecomp.training.kernels import newton
from treecomp.training.kernels.best_first import TREE_SHIFT
from treecomp.training.kernels.records import N_LANES, POOLED, Array, Draft
from treecomp.training.leaves import forest_of
from treecomp.tree import LEAF, NO_LABEL, Combine, Forest, Link, Tree

_LOGIT_DIGITS = 2
_ROUNDING_LOSS = 5e-4  # what rounding may add to a number's squared error, as a share of it


def forest_from(booster: Booster) -> Forest:
    prepared, goal, model = booster.prepared, booster.goal, booster.model
    firsts = model.first_node[: booster.n_trees + 1].tolist()
    draft = _draft(booster, firsts[-1])
    made = draft.answer.astype(np.intp)
    amounts, digits = model.amounts[made] * goal.scale, _digits(booster)
    bare = [first for first in firsts[:-1] if draft.column[first] < 0]  # trees with no split
    base = goal.centre + booster.base * goal.scale + amounts[bare].sum(axis=0)
    amounts[bare] = 0
    amounts = _rounded(amounts, digits)
    owners, outputs = amounts.nonzero()
    nodes = Tree(
        feature=np.concatenate((prepared.features, [LEAF]), dtype=np.int32)[draft.column],
        cut=draft.cut,
        otherwise=draft.otherwise,
        child_start=draft.first_child,
        member_start=draft.member_start,
        members=draft.members,
        rows=_rows(booster, draft, made),
        label=np.full(len(made), NO_LABEL, np.int32),
        value_start=starts_of(np.bincount(owners, minlength=len(made))),
        outputs=outputs.astype(np.int32),
        values=amounts[owners, outputs],
    )
    adding = [(first, stop) for first, stop in pairwise(firsts) if amounts[first:stop].any()]
    if not adding:  # a forest needs a tree, so the first root stays as a leaf
        nodes.feature[0], nodes.cut[0], nodes.otherwise[0], adding = LEAF, 0, 0, [(0, 1)]
    trees = tuple(_part(nodes, first, stop) for first, stop in adding)
    links = (Link("sigmoid" if goal.n_classes == 2 else "softmax"),) if goal.n_classes else ()
    base = _rounded(base, digits)
    if goal.n_classes:  # a last digit that no amount has, so that no label hangs on float noise
        digits += len(str(goal.n_classes - 1))
        base = _rounded(base - np.arange(goal.n_classes)[-len(base) :] / 10**digits, digits)
    combine = Combine(tuple(base.tolist()), links=links)
    return forest_of(prepared.dataset, trees, "boosted", combine)


def _draft(booster: Booster, n_nodes: int) -> Draft:
    """All the trees, one after another. A node's answer is its place in the booster's arrays."""
    table, work = booster.prepared.table, booster.work
    nodes, members = work.nodes[:n_nodes], work.members[: work.progress["n_members"][0]]
    nodes["answer"] = np.arange(n_nodes)
    # Each leaf that was searched has listed the categories of a split that was never made.
    members = members[np.isin(members["parent_key"], nodes["key"][nodes["column"] >= 0])]
    order = nodes["key"].argsort()
    parents = order[nodes["key"].searchsorted(members["parent_key"], sorter=order)]
    members["code"] = table.bin_row[table.bin_start[nodes["column"][parents]] + members["code"]]
    members = members[members["code"] != POOLED]  # those go the way of unseen ones
    return draft_of(booster.prepared, np.zeros(0), nodes, members, TREE_SHIFT)


def _rows(booster: Booster, draft: Draft, made: Array) -> Array:
    weights, model = booster.prepared.dataset.weights, booster.model
    weights = np.zeros(0) if weights is None else np.require(weights, float, ["C", "W"])
    lanes = np.zeros((len(made), N_LANES))
    newton.weigh_leaves(model.leaf_of[: booster.n_trees], model.first_node, weights, lanes)
    rows, splits = lanes.sum(axis=1)[made], (draft.column >= 0).nonzero()[0]
    children = draft.first_child[splits]
    while not np.array_equal(rows[splits], below := rows[children] + rows[children + 1]):
        rows[splits] = below  # each round settles one more level
    return rows


def _digits(booster: Booster) -> int:
    """The decimal places that the amounts need. Rounding to a step adds step² / 12 for each."""
    goal = booster.goal
    if goal.n_classes:
        return _LOGIT_DIGITS
    squares = np.square(goal.truth - booster.model.scores[0], dtype=np.float64)
    noise = max(math.sqrt(np.average(squares, weights=goal.weight)), 1e-7)
    step = noise * math.sqrt(12 * _ROUNDING_LOSS / booster.n_trees)
    return -math.floor(math.log10(step) + math.log10(goal.scale))


def _rounded(amounts: Array, digits: int) -> Array:
    if abs(digits) <= 22:  # the powers of ten that a float holds exactly
        return amounts.round(digits) + 0.0
    return np.reshape([round(each, digits) for each in amounts.ravel().tolist()], amounts.shape)


def _part(nodes: Tree, first: int, stop: int) -> Tree:
    """One tree, out of the arrays that hold them all."""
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
