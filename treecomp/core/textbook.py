"""The textbook's form of a tree: {column: {value: subtree or label}}.

A numeric split has the keys "<= cut" and "> cut". A branch for several categories has a tuple of
them as its key. None is the key of a missing category.
"""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from treecomp.core.build import Node, build
from treecomp.core.validate import check_forest
from treecomp.features import Category, Feature, is_missing, spelled_number
from treecomp.support.errors import TreecompError
from treecomp.tree import LEAF, Forest

_OR_MISSING = " or missing"
_CUT_KEY = re.compile(rf"(<=|>) (\S+)({_OR_MISSING})?")


def to_nested(forest: Forest) -> Any:
    tree = forest.tree
    built: list[Any] = [None] * tree.n_nodes
    for node in reversed(range(tree.n_nodes)):
        if tree.feature[node] == LEAF:
            classes = forest.classes
            built[node] = classes[tree.label[node]] if classes else tree.values_of(node)[0]
            continue
        feature, children = forest.features[tree.feature[node]], tree.children(node)
        keys: list[Any]
        if feature.is_categorical:
            values = (*feature.categories, None)
            groups = [tuple(values[code] for code in tree.members_of(child)) for child in children]
            keys = [group[0] if len(group) == 1 else group for group in groups]
        else:
            keys = [f"{sign} {float(tree.cut[node])!r}" for sign in ("<=", ">")]
            keys[tree.otherwise[node]] += _OR_MISSING
        built[node] = {
            feature.name: {key: built[child] for key, child in zip(keys, children, strict=True)}
        }
    return built[0]


def from_nested(nested: Any, target: str) -> Forest:
    """Each leaf counts as one row, and an unlisted value takes the branch with the most leaves."""
    nodes, sources = [Node()], [nested]
    groups: dict[int, list[Any]] = {}  # by node: the categories that lead to it
    columns: dict[str, int] = {}
    categories: dict[str, set[Any]] = {}
    numeric: set[str] = set()
    marked: set[int] = set()  # numeric splits that say where missing values go
    depths, met = [0], set()
    for index, node in enumerate(nodes):  # grows as splits are met
        if not isinstance(sources[index], Mapping):
            continue
        met.add(id(sources[index]))
        if depths[index] >= len(met):  # deeper than there are dicts, so one is met twice
            raise TreecompError("the tree contains itself")
        name, branches = _split_of(sources[index])
        node.feature = columns.setdefault(name, len(columns))
        if cut := _cut_of(branches):
            node.cut, keys, side = cut
            numeric.add(name)
            if side is not None:
                node.otherwise = side
                marked.add(index)
        else:
            keys = list(branches)
            for child, key in enumerate(keys, len(nodes)):
                groups[child] = [
                    _scalar(each) for each in (key if isinstance(key, tuple) else [key])
                ]
                categories.setdefault(name, set()).update(groups[child])
        node.children = list(range(len(nodes), len(nodes) + len(keys)))
        nodes.extend(Node() for _ in keys)
        depths.extend([depths[index] + 1] * len(keys))
        sources.extend(branches[key] for key in keys)
    if both := numeric & categories.keys():
        raise TreecompError(f'column "{min(both)}" is tested both as a number and as a category')

    features = tuple(
        Feature(name)
        if name in numeric
        else Feature(name, "categorical", _sorted(categories[name]))
        for name in columns
    )
    labels = {i: _scalar(sources[i]) for i, node in enumerate(nodes) if node.feature == LEAF}
    if None in labels.values():
        raise TreecompError("a leaf of the tree has no label")
    classes = Feature(target, "categorical", _sorted(set(labels.values())))
    _count_leaves(nodes, {index: _code(classes, label) for index, label in labels.items()}, marked)
    for node in nodes:
        for child in node.children:
            nodes[child].members = [
                _code(features[node.feature], each) for each in groups.get(child, ())
            ]
    for node in reversed(nodes):
        if len(node.children) == 1:  # a lone branch takes every row, so it is no split
            only = nodes[node.children[0]]
            node.feature, node.cut, node.otherwise = only.feature, only.cut, only.otherwise
            node.children = only.children
    forest = Forest(features, target, classes.categories, (build(nodes)[0],), origin="from_dict")
    check_forest(forest)
    return forest


def _split_of(subtree: Mapping[Any, Any]) -> tuple[str, Mapping[Any, Any]]:
    if len(subtree) != 1:
        raise TreecompError(f"a subtree must name one column, but one names {list(subtree)!r}")
    ((name, branches),) = subtree.items()
    if not isinstance(branches, Mapping) or not branches:
        raise TreecompError(f'column "{name}" must map each of its values to a subtree or a label')
    return str(name), branches


def _cut_of(branches: Mapping[Any, Any]) -> tuple[float, list[str], int | None] | None:
    """For the two keys of a numeric split: the cut, the keys in order, and the missing side."""
    found = [match for key in branches if (match := _CUT_KEY.fullmatch(str(key)))]
    if len(branches) != 2 or sorted(match[1] for match in found) != ["<=", ">"]:
        return None
    low, high = sorted(found, key=lambda match: match[1])
    cut = spelled_number(low[2])
    if cut is None or low[2] != high[2]:
        return None
    return float(cut), [low[0], high[0]], 0 if low[3] else 1 if high[3] else None


def _scalar(value: Any) -> Category | None:
    value = value.item() if isinstance(value, np.generic) else value
    if is_missing(value):
        return None
    if not isinstance(value, str | int | float):
        raise TreecompError(f"a value or label must be text or a number, not {value!r}")
    return value


def _sorted(values: set[Any]) -> tuple[Category, ...]:
    """Numbers among text become text, as in a table."""
    present = values - {None}
    is_text = any(isinstance(value, str) for value in present)
    return tuple(sorted(set(map(str, present)) if is_text else present))


def _code(feature: Feature, value: Category | None) -> int:
    return feature.code(value if value is None or feature.is_numbered else str(value))


def _count_leaves(nodes: list[Node], labels: dict[int, int], marked: set[int]) -> None:
    for index, node in reversed(list(enumerate(nodes))):
        votes = Counter({labels[index]: 1.0} if index in labels else {})
        for child in node.children:
            votes.update(nodes[child].values)
        node.values, node.rows = votes, sum(votes.values())
        node.label = min(votes, key=lambda label: (-votes[label], label))
        if node.children and index not in marked:
            # Among the heaviest branches, one that agrees with the majority.
            ranks = [
                (nodes[child].rows, nodes[child].label == node.label) for child in node.children
            ]
            node.otherwise = ranks.index(max(ranks))
