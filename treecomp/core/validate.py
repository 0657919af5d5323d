"""Checks all that the kernels and emitters take for granted about a forest from outside."""

import math
from typing import Any, get_args

import numpy as np

from treecomp.features import Category, Feature, Kind
from treecomp.support.errors import TreecompError
from treecomp.tree import LEAF, NO_LABEL, Forest, Ints, Link, Tree


def check_forest(forest: Forest) -> None:
    """Raises a `TreecompError` that names the first thing wrong."""
    for feature in forest.features:
        _check_feature(feature)
    names = {feature.name for feature in forest.features}
    _require(len(names) == len(forest.features), "a column name is repeated")
    _require(_is_text(forest.target) and _is_text(forest.origin), "a name is not text")
    _require(isinstance(forest.weighted, bool), '"weighted" is not true or false')
    position = forest.target_position
    _require(
        position is None or (type(position) is int and 0 <= position <= len(names)),
        "the target's position is out of range",
    )
    if forest.classes is not None:
        _require(len(forest.classes) > 0, "there are no classes")
        _check_categories(forest.classes, "the classes")
    n_outputs = _check_combine(forest)
    # The spare last entry of each serves LEAF.
    is_numeric = np.array([each.kind == "numeric" for each in forest.features] + [False])
    n_codes = np.array([each.unseen_code * each.is_categorical for each in forest.features] + [0])
    for tree in forest.trees:
        _check_shape(tree, len(names))
        _check_splits(tree, is_numeric[tree.feature], n_codes[tree.feature])
        _check_leaves(tree, n_outputs, votes=forest.classes is not None and not forest.combine)
        _require(forest.combine or forest.classes or len(tree.values) == tree.n_leaves,
                 "a leaf has no value")  # fmt: skip


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise TreecompError(fault)


def _is_text(value: object) -> bool:
    # A lone surrogate is valid JSON, but cannot be written out again.
    return isinstance(value, str) and value.encode(errors="replace").decode() == value


def _is_finite(value: object) -> bool:
    return isinstance(value, float) and math.isfinite(value)


def _check_categories(categories: tuple[Category, ...], owner: str) -> None:
    _require(
        all(_is_text(each) and each for each in categories)
        or all(isinstance(each, int | float) and each == each for each in categories),
        f"{owner} must be all text or all numbers, and none missing",
    )
    _require(len(set(categories)) == len(categories), f"{owner} have a repeat")


def _check_feature(feature: Feature) -> None:
    _require(_is_text(feature.name), "a column name is not text")
    _require(feature.kind in get_args(Kind), f'column "{feature.name}" is of no known kind')
    _require(feature.is_categorical or not feature.categories, "a numeric column has categories")
    _check_categories(feature.categories, f'the categories of "{feature.name}"')
    bounds = feature.missing_range
    _require(
        bounds is None or (len(bounds) == 2 and all(map(_is_finite, bounds))),
        f'the missing range of "{feature.name}" is not two numbers',
    )
    fill = feature.fill
    _require(
        fill is None or (_is_finite(fill) and bounds and not bounds[0] <= fill <= bounds[1]),
        f'the fill of "{feature.name}" is not a number outside its missing range',
    )


def _check_combine(forest: Forest) -> int:
    """Also gives the number of outputs that leaves may add to."""
    n_classes, combine = len(forest.classes or ()), forest.combine
    if combine is None:
        _require(len(forest.trees) == 1, "there must be one tree, or a way to combine several")
        return n_classes or 1
    _require(forest.trees, "there are no trees")
    _require(
        all(map(_is_finite, (*combine.base, combine.divisor, combine.threshold)))
        and combine.divisor > 0,
        "the base, divisor or threshold is not a usable number",
    )
    _require(combine.link in get_args(Link), "the link function is unknown")
    if forest.classes is None:
        fits = len(combine.base) == 1 and combine.link != "softmax"
    elif combine.link == "sigmoid":
        fits = len(combine.base) == 1 and n_classes == 2
    else:
        fits = len(combine.base) == n_classes and combine.link != "exp"
    _require(fits, "the scores and link function do not fit the classes")
    return len(combine.base)


def _check_shape(tree: Tree, n_features: int) -> None:
    n = tree.n_nodes
    per_node = (tree.cut, tree.otherwise, tree.rows, tree.label)
    _require(n > 0 and all(len(each) == n for each in per_node), "the node arrays differ in length")
    _require(len(tree.outputs) == len(tree.values), "the outputs and values differ in length")
    for starts, first, stop in (
        (tree.child_start, 1, n),
        (tree.member_start, 0, len(tree.members)),
        (tree.value_start, 0, len(tree.values)),
    ):
        _require(
            len(starts) == n + 1
            and (starts[0], starts[-1]) == (first, stop)
            and np.all(starts[:-1] <= starts[1:]),
            "the counts of children, members or values do not add up",
        )
    _require(np.all(tree.child_start[:-1] > np.arange(n)), "a node comes before its parent")
    _require(np.all((tree.feature >= LEAF) & (tree.feature < n_features)), "a split has no column")
    _require(np.all(np.isfinite(tree.rows) & (tree.rows >= 0)), "a row count is not usable")


def _check_splits(tree: Tree, is_numeric: Any, n_codes: Any) -> None:
    n_children = np.diff(tree.child_start)
    _require(
        np.all(np.where(n_codes > 0, n_children >= 2, n_children == 2 * is_numeric))
        and np.all((n_children == 0) == (tree.feature == LEAF)),
        "a node has the wrong number of branches for its column",
    )
    _require(not np.any(np.isnan(tree.cut)), "a cut is not a number")
    _require(
        np.all((tree.otherwise >= 0) & (tree.otherwise < np.maximum(n_children, 1))),
        "a split falls back on a branch that it does not have",
    )
    n_members = np.diff(tree.member_start)
    splitter = np.repeat(tree.parent, n_members)
    _require(
        n_members[0] == 0 and np.all((tree.members >= 0) & (tree.members < n_codes[splitter])),
        "a branch lists a category that its column does not have",
    )
    _require(_ascends(tree.members, tree.member_start), "a branch's categories are out of order")
    claims = np.sort(splitter.astype(np.int64) << 32 | tree.members)
    _require(np.all(claims[:-1] != claims[1:]), "two branches claim the same category")
    parents = tree.parent[1:]
    is_case = tree.fallback[parents] != np.arange(1, tree.n_nodes)
    _require(np.all(n_members[1:][is_case & (n_codes[parents] > 0)]), "a branch has no category")


def _check_leaves(tree: Tree, n_outputs: int, votes: bool) -> None:
    is_leaf = tree.feature == LEAF
    n_values = np.diff(tree.value_start)
    _require(not np.any(n_values[~is_leaf]), "a split holds values")
    _require(
        np.all((tree.outputs >= 0) & (tree.outputs < n_outputs))
        and _ascends(tree.outputs, tree.value_start),
        "a leaf names a class or output that the model does not have",
    )
    _require(np.all(np.isfinite(tree.values)), "a leaf's value is not finite")
    if not votes:
        _require(np.all(tree.label == NO_LABEL), "a tree of numbers has labels")
        return
    _require(np.all((tree.label >= 0) & (tree.label < n_outputs)), "a node's label is no class")
    totals = np.bincount(tree.value_owner, tree.values, tree.n_nodes)
    _require(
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
