"""Checks all that the kernels and emitters take for granted about a forest from outside."""

import math
from itertools import chain, pairwise
from typing import Any, get_args

import numpy as np

from treecomp.core.feature_file import check_feature
from treecomp.core.fields import check_categories, is_finite, is_text, require
from treecomp.tree import LEAF, NO_LABEL, Forest, Ints, Link, LinkKind, Tree


def check_forest(forest: Forest) -> None:
    """Raises a `TreecompError` that names the first thing wrong."""
    for feature in forest.features:
        check_feature(feature)
    names = {feature.name for feature in forest.features}
    require(len(names) == len(forest.features), "a column name is repeated")
    require(is_text(forest.target) and is_text(forest.origin), "a name is not text")
    for flag in ("weighted", "absent_is_missing"):
        require(isinstance(getattr(forest, flag), bool), f'"{flag}" is not true or false')
    position = forest.target_position
    require(
        position is None or (type(position) is int and 0 <= position <= len(names)),
        "the target's position is out of range",
    )
    if forest.classes is not None:
        require(len(forest.classes) > 0, "there are no classes")
        check_categories(forest.classes, "the classes")
    require(
        forest.threshold is None or (0 <= forest.threshold <= 1 and len(forest.classes or ()) == 2),
        "the threshold is not a probability, or there are not two classes",
    )
    require(
        all(is_text(name) and math.isfinite(each) for name, each in forest.validation.items()),
        "a validation figure is not a number",
    )
    n_outputs = _check_combine(forest)
    # The spare last entry of each serves LEAF.
    is_numeric = np.array([each.kind == "numeric" for each in forest.features] + [False])
    n_codes = np.array([each.unseen_code * each.is_categorical for each in forest.features] + [0])
    for tree in forest.trees:
        _check_shape(tree, len(names))
        _check_splits(tree, is_numeric[tree.feature], n_codes[tree.feature])
        _check_leaves(tree, n_outputs, votes=forest.classes is not None and not forest.combine)
        require(forest.combine or forest.classes or len(tree.values) == tree.n_leaves,
                 "a leaf has no value")  # fmt: skip


def _check_combine(forest: Forest) -> int:
    """Also gives the number of outputs that leaves may add to."""
    n_classes, combine = len(forest.classes or ()), forest.combine
    if combine is None:
        require(len(forest.trees) == 1, "there must be one tree, or a way to combine several")
        return n_classes or 1
    require(forest.trees, "there are no trees")
    require(
        all(map(is_finite, (*combine.base, combine.divisor, combine.threshold)))
        and combine.divisor > 0,
        "the base, divisor or threshold is not a usable number",
    )
    n_scores = len(combine.base)
    for link in combine.links:
        _check_link(link, n_scores)
    for before, link in pairwise((Link("exp"), *combine.links)):
        require(
            link.kind != "logit" or (before.ys and all(0 < y < 1 for y in chain(*before.ys))),
            "a logit does not follow knots that keep it between 0 and 1",
        )
    kinds = {link.kind for link in combine.links}
    require(
        (n_scores == (n_classes or 1) or (n_scores, n_classes) == (1, 2))
        and (n_scores == n_classes or not kinds & {"softmax", "normalize"}),
        "the scores and link functions do not fit the classes",
    )
    return n_scores


def _check_link(link: Link, n_scores: int) -> None:
    require(link.kind in get_args(LinkKind), "a link function is unknown")
    require(
        len(link.scale) == len(link.shift) == n_scores * (link.kind == "affine")
        and len(link.xs) == len(link.ys) == n_scores * (link.kind == "piecewise")
        and all(map(is_finite, chain(link.scale, link.shift, *link.xs, *link.ys))),
        "a link function's numbers do not fit the scores",
    )
    for xs, ys in zip(link.xs, link.ys, strict=True):
        require(
            len(xs) == len(ys) > 0 and np.all(np.diff(xs) > 0), "a link's knots are out of order"
        )


def _check_shape(tree: Tree, n_features: int) -> None:
    n = tree.n_nodes
    per_node = (tree.cut, tree.otherwise, tree.rows, tree.label)
    require(n > 0 and all(len(each) == n for each in per_node), "the node arrays differ in length")
    require(len(tree.outputs) == len(tree.values), "the outputs and values differ in length")
    for starts, first, stop in (
        (tree.child_start, 1, n),
        (tree.member_start, 0, len(tree.members)),
        (tree.value_start, 0, len(tree.values)),
    ):
        require(
            len(starts) == n + 1
            and (starts[0], starts[-1]) == (first, stop)
            and np.all(starts[:-1] <= starts[1:]),
            "the counts of children, members or values do not add up",
        )
    require(np.all(tree.child_start[:-1] > np.arange(n)), "a node comes before its parent")
    require(np.all((tree.feature >= LEAF) & (tree.feature < n_features)), "a split has no column")
    require(np.all(np.isfinite(tree.rows) & (tree.rows >= 0)), "a row count is not usable")


def _check_splits(tree: Tree, is_numeric: Any, n_codes: Any) -> None:
    n_children = np.diff(tree.child_start)
    require(
        np.all(np.where(n_codes > 0, n_children >= 2, n_children == 2 * is_numeric))
        and np.all((n_children == 0) == (tree.feature == LEAF)),
        "a node has the wrong number of branches for its column",
    )
    require(not np.any(np.isnan(tree.cut)), "a cut is not a number")
    require(
        np.all((tree.otherwise >= 0) & (tree.otherwise < np.maximum(n_children, 1))),
        "a split falls back on a branch that it does not have",
    )
    n_members = np.diff(tree.member_start)
    splitter = np.repeat(tree.parent, n_members)
    require(
        n_members[0] == 0 and np.all((tree.members >= 0) & (tree.members < n_codes[splitter])),
        "a branch lists a category that its column does not have",
    )
    require(_ascends(tree.members, tree.member_start), "a branch's categories are out of order")
    claims = np.sort(splitter.astype(np.int64) << 32 | tree.members)
    require(np.all(claims[:-1] != claims[1:]), "two branches claim the same category")
    parents = tree.parent[1:]
    is_case = tree.fallback[parents] != np.arange(1, tree.n_nodes)
    require(np.all(n_members[1:][is_case & (n_codes[parents] > 0)]), "a branch has no category")


def _check_leaves(tree: Tree, n_outputs: int, votes: bool) -> None:
    is_leaf = tree.feature == LEAF
    n_values = np.diff(tree.value_start)
    require(not np.any(n_values[~is_leaf]), "a split holds values")
    require(
        np.all((tree.outputs >= 0) & (tree.outputs < n_outputs))
        and _ascends(tree.outputs, tree.value_start),
        "a leaf names a class or output that the model does not have",
    )
    require(np.all(np.isfinite(tree.values)), "a leaf's value is not finite")
    if not votes:
        require(np.all(tree.label == NO_LABEL), "a tree of numbers has labels")
        require(tree.probabilities is None, "a tree of numbers has probabilities")
        return
    if (shares := tree.probabilities) is not None:
        require(
            shares.shape == (tree.n_leaves, n_outputs)
            and np.all(shares >= 0)
            and np.allclose(shares.sum(axis=1), 1, rtol=0, atol=1e-6),
            "a leaf's probabilities do not add up to 1",
        )
    require(np.all((tree.label >= 0) & (tree.label < n_outputs)), "a node's label is no class")
    totals = np.bincount(tree.value_owner, tree.values, tree.n_nodes)
    require(
        np.all(tree.values >= 0)
        and np.all(totals[is_leaf] > 0)
        and np.allclose(totals[is_leaf], tree.rows[is_leaf], rtol=1e-6, atol=0),
        "a leaf's class counts do not add up to its rows",
    )


def _ascends(entries: Ints, starts: Ints) -> bool:
    """Whether the entries rise within each range."""
    rises = np.ones(len(entries) + 1, np.bool_)
    rises[1:-1] = entries[:-1] < entries[1:]
    rises[starts] = True
    return bool(rises.all())
