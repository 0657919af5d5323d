"""Puts nodes that were made in any order into the breadth-first arrays of a `Tree`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treecomp.tree import LEAF, NO_LABEL, Ints, Tree

Ranges = tuple[ArrayLike, ArrayLike]  # where each node's entries start, and how many it has


def starts_of(sizes: ArrayLike, first: int = 0) -> Ints:
    """The `*_start` array of ranges with these sizes."""
    return np.concatenate(([first], sizes)).cumsum(dtype=np.int32)


def spans(starts: NDArray[Any], sizes: NDArray[Any]) -> NDArray[np.intp]:
    """Every index in the given ranges, one range after another."""
    ends = np.add.accumulate(sizes, dtype=np.intp)
    places: NDArray[np.intp] = (starts + sizes - ends).repeat(sizes)
    return places + np.arange(len(places))


def groups_of(columns: Ints) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Each column (never LEAF) that occurs, in order, with the places where it does."""
    narrow = columns.astype(np.min_scalar_type(columns.max(initial=0)))  # sorts by radix
    order, start = narrow.argsort(kind="stable"), 0
    for column, size in enumerate(np.bincount(columns).tolist()):
        if size:
            yield column, order[start : start + size]
            start += size


def arrange(
    *,
    feature: ArrayLike,
    cut: ArrayLike,
    otherwise: ArrayLike,
    child_ranges: Ranges,
    children: ArrayLike,
    member_ranges: Ranges,
    members: ArrayLike,
    rows: ArrayLike,
    label: ArrayLike,
    value_ranges: Ranges,
    outputs: ArrayLike,
    values: ArrayLike,
) -> tuple[Tree, NDArray[np.intp]]:
    """Makes a tree from per-node arrays with the root first, and gives each node's old index.

    A node whose feature is LEAF loses its children, and a split its values, so pruning is one
    assignment. Nodes that the root does not reach are dropped. The links must form no cycle.
    """
    feature = np.asarray(feature, np.int32)
    n_children = np.where(feature == LEAF, 0, child_ranges[1])
    order = _breadth_first(np.asarray(children, np.int32), np.asarray(child_ranges[0]), n_children)
    is_leaf = feature[order] == LEAF

    def picked(array: ArrayLike, dtype: type[np.generic] = np.int32) -> NDArray[Any]:
        return np.asarray(array)[order].astype(dtype, copy=False)

    member_first, n_members = map(picked, member_ranges)
    member_start, member_places = starts_of(n_members), spans(member_first, n_members)
    n_values = picked(value_ranges[1]) * is_leaf
    value_start, value_places = starts_of(n_values), spans(picked(value_ranges[0]), n_values)
    del member_first, n_members, n_values  # a tree may have millions of nodes
    tree = Tree(
        feature=feature[order],
        cut=np.where(is_leaf, 0.0, picked(cut, np.float64)),
        otherwise=picked(otherwise) * ~is_leaf,
        child_start=starts_of(n_children[order], first=1),
        member_start=member_start,
        members=np.asarray(members, np.int32)[member_places],
        rows=picked(rows, np.float64),
        label=picked(label),
        value_start=value_start,
        outputs=np.asarray(outputs, np.int32)[value_places],
        values=np.asarray(values, np.float64)[value_places],
    )
    return tree, order


def _breadth_first(children: Ints, first: NDArray[Any], sizes: NDArray[Any]) -> NDArray[np.intp]:
    levels = [np.zeros(1, np.intp)]
    while len(level := levels[-1]):
        levels.append(children[spans(first[level], sizes[level])].astype(np.intp))
    return np.concatenate(levels)


@dataclass(slots=True)
class Node:
    """A node for `build`. The fields mean what `Tree`'s do; `children` index the list of nodes."""

    feature: int = LEAF
    cut: float = 0.0
    otherwise: int = 0
    children: list[int] = field(default_factory=list)
    members: list[int] = field(default_factory=list)
    rows: float = 0.0
    label: int = NO_LABEL
    values: Mapping[int, float] = field(default_factory=dict)


def build(nodes: Sequence[Node]) -> tuple[Tree, NDArray[np.intp]]:
    """`arrange`, for code that makes its nodes one at a time."""

    def ranges(sizes: list[int]) -> Ranges:
        return starts_of(sizes)[:-1], sizes

    held = [pair for node in nodes for pair in sorted(node.values.items())]
    return arrange(
        feature=[node.feature for node in nodes],
        cut=[node.cut for node in nodes],
        otherwise=[node.otherwise for node in nodes],
        child_ranges=ranges([len(node.children) for node in nodes]),
        children=[child for node in nodes for child in node.children],
        member_ranges=ranges([len(node.members) for node in nodes]),
        members=[code for node in nodes for code in sorted(node.members)],
        rows=[node.rows for node in nodes],
        label=[node.label for node in nodes],
        value_ranges=ranges([len(node.values) for node in nodes]),
        outputs=[output for output, _ in held],
        values=[value for _, value in held],
    )
