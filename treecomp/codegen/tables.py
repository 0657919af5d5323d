"""Lays trees out as tables, for models too large to compile as nested ifs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from treecomp.codegen.literals import starts
from treecomp.core.flat_forest import FlatForest
from treecomp.tree import LEAF, Ints, Link

_SPARSEST = 4  # places in a row for each amount that it holds


class NumberList(NamedTuple):
    """An array of the generated file."""

    name: str  # in snake case
    values: list[Any]
    is_float: bool = False
    about: str = ""


@dataclass(frozen=True)
class Tables:
    """Splits and leaves are numbered apart, over all the trees.

    A link is a split's number, or for a leaf, -1 minus its number.
    """

    roots: list[int]  # a link for each tree
    # By split. For a number, `lows` and `highs` are the links for `x <= cut` and `x > cut`. For a
    # category, they bound the split's routes.
    places: list[int]  # of its input among the file's
    cuts: list[float]
    lows: list[int]
    highs: list[int]
    otherwise: list[int]
    # By route. Codes ascend within a split.
    route_codes: list[int]
    route_links: list[int]

    @classmethod
    def of(cls, flat: FlatForest, places: Sequence[int]) -> Self:
        """`places` gives each of the forest's columns its place among the file's inputs."""
        is_leaf = flat.column == LEAF
        link = np.where(is_leaf, -np.cumsum(is_leaf), np.cumsum(~is_leaf) - 1)
        splits, split_of_case = np.flatnonzero(~is_leaf), flat.parent[flat.case]
        order = np.lexsort((flat.code, split_of_case))
        first, columns = flat.first_child[splits], flat.column[splits]
        bounds = np.searchsorted(split_of_case, (splits, splits + 1))
        children = link[first], link[first + 1]
        lows, highs = np.where(flat.n_codes[columns], bounds, children).tolist()
        return cls(
            roots=link[flat.tree_start[:-1]].tolist(),
            places=np.array(places, np.intp)[columns].tolist(),
            cuts=(flat.cut[splits] + 0.0).tolist(),
            lows=lows,
            highs=highs,
            otherwise=link[flat.fallback[splits]].tolist(),
            route_codes=flat.code[order].tolist(),
            route_links=link[flat.case[order]].tolist(),
        )

    @property
    def largest(self) -> int:
        """A bound on the size of any link or route number."""
        return len(self.cuts) + len(self.route_links) + len(self.roots)


@dataclass(frozen=True)
class LeafAmounts:
    """What the leaves of `Tables` add to the outputs, which are scores or probabilities."""

    width: int  # the amounts in each leaf's row: 1, or one for each output. 0 for no rows
    amounts: list[float]
    # Without rows, leaf `i` adds the amounts from `starts[i]` up to `starts[i + 1]`, each to its
    # output. With rows of one amount, and several outputs, each tree has its output.
    starts: list[int]
    outputs: list[int]

    @classmethod
    def listed(cls, flat: FlatForest) -> Self:
        bounds = np.searchsorted(flat.leaf, np.flatnonzero(np.append(flat.column == LEAF, True)))
        return cls(0, (flat.amount + 0.0).tolist(), bounds.tolist(), flat.output.tolist())

    @classmethod
    def in_rows(cls, flat: FlatForest, n_outputs: int, is_sum: bool) -> Self:
        """Rows spare a loop its bounds. Where they would be mostly zeros, amounts are listed."""
        leaves, trees = np.flatnonzero(flat.column == LEAF), flat.tree[flat.leaf]
        outputs = np.zeros(len(flat.tree_start) - 1, np.intp)
        outputs[trees] = flat.output
        width = 1 if is_sum and np.array_equal(outputs[trees], flat.output) else n_outputs
        if width > 1 and len(leaves) * width > _SPARSEST * len(flat.amount):
            return cls.listed(flat)
        rows = np.zeros((len(leaves), width))
        rows[np.searchsorted(leaves, flat.leaf), flat.output % width] = flat.amount + 0.0
        return cls(width, rows.ravel().tolist(), [], outputs.tolist() if width < n_outputs else [])

    @property
    def go_by_tree(self) -> bool:
        return bool(self.width and self.outputs)

    @property
    def lists(self) -> list[NumberList]:
        amounts = NumberList("amounts", self.amounts, True, "What each leaf adds.")
        if not self.width:
            ranges = NumberList("amount_starts", self.starts, about="Each leaf's range of those.")
            return [amounts, ranges, NumberList("outputs", self.outputs)]
        outputs = NumberList("outputs", self.outputs, about="The score that each tree adds to.")
        return [amounts, outputs] if self.go_by_tree else [amounts]


def link_lists(links: Sequence[Link]) -> list[NumberList]:
    """Each name ends in its link's number, from 1."""
    found = []
    for number, link in enumerate(links, 1):
        if link.kind == "affine":
            found.append(NumberList(f"scales{number}", [*link.scale], True))
            found.append(NumberList(f"shifts{number}", [*link.shift], True))
        elif link.kind == "piecewise":
            found.append(NumberList(f"knots{number}", starts(link.xs), about="Each score's range."))
            found.append(NumberList(f"xs{number}", [*chain(*link.xs)], True))
            found.append(NumberList(f"ys{number}", [*chain(*link.ys)], True))
    return found


def children_by_code(flat: FlatForest, split: int) -> Ints:
    first = flat.first_child[split]
    own = slice(*np.searchsorted(flat.case, (first, first + flat.n_children[split])))
    children = np.full(flat.n_codes[flat.column[split]], flat.fallback[split], np.int32)
    children[flat.code[own]] = flat.case[own]
    return children
