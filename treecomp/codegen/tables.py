"""Lays trees out as tables, for models too large to compile as nested ifs."""

from dataclasses import dataclass

import numpy as np

from treecomp.codegen.spelling import Spelling
from treecomp.core.flat_forest import FlatForest
from treecomp.tree import LEAF, Forest, Ints

_SPARSEST = 4  # places in a row for each amount that it holds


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
    # Leaf `i` adds the entries from `starts[i]` up to `starts[i + 1]`: scores, or probabilities.
    starts: list[int]
    outputs: list[int]
    amounts: list[float]

    @property
    def largest(self) -> int:
        """A bound on the size of any link or route number."""
        return len(self.cuts) + len(self.route_links) + len(self.roots)


def pack(forest: Forest, spelling: Spelling) -> Tables:
    flat = FlatForest.of(forest)
    is_leaf = flat.column == LEAF
    link = np.where(is_leaf, -np.cumsum(is_leaf), np.cumsum(~is_leaf) - 1)
    splits, split_of_case = np.flatnonzero(~is_leaf), flat.parent[flat.case]
    order = np.lexsort((flat.code, split_of_case))
    first, columns = flat.first_child[splits], flat.column[splits]
    bounds = np.searchsorted(split_of_case, (splits, splits + 1))
    lows, highs = np.where(flat.n_codes[columns], bounds, (link[first], link[first + 1])).tolist()
    place = np.array([spelling.inputs[index].place for index in forest.used], np.intp)
    return Tables(
        roots=link[flat.tree_start[:-1]].tolist(),
        places=place[columns].tolist(),
        cuts=(flat.cut[splits] + 0.0).tolist(),
        lows=lows,
        highs=highs,
        otherwise=link[flat.fallback[splits]].tolist(),
        route_codes=flat.code[order].tolist(),
        route_links=link[flat.case[order]].tolist(),
        starts=np.searchsorted(flat.leaf, np.flatnonzero(np.append(is_leaf, True))).tolist(),
        outputs=flat.output.tolist(),
        amounts=(flat.amount + 0.0).tolist(),
    )


@dataclass(frozen=True)
class LeafRows:
    """A row of amounts for each leaf, in the order of `Tables`, which spares a loop its bounds."""

    width: int  # 1, or the number of outputs
    amounts: list[float]
    outputs: list[int]  # by tree, where rows of one amount go to several outputs


def leaf_rows(forest: Forest, n_outputs: int) -> LeafRows | None:
    """None where the rows would be mostly zeros."""
    flat = FlatForest.of(forest)
    leaves, tree = np.flatnonzero(flat.column == LEAF), flat.tree[flat.leaf]
    outputs = np.zeros(len(forest.trees), np.intp)
    outputs[tree] = flat.output
    width = 1 if np.array_equal(outputs[tree], flat.output) and forest.combine else n_outputs
    if len(leaves) * width > _SPARSEST * len(flat.amount) and width > 1:
        return None
    rows = np.zeros((len(leaves), width))
    rows[np.searchsorted(leaves, flat.leaf), flat.output % width] = flat.amount
    return LeafRows(width, (rows.ravel() + 0.0).tolist(), outputs.tolist() * (width < n_outputs))


def children_by_code(flat: FlatForest, split: int) -> Ints:
    first = flat.first_child[split]
    own = slice(*np.searchsorted(flat.case, (first, first + flat.n_children[split])))
    children = np.full(flat.n_codes[flat.column[split]], flat.fallback[split], np.int32)
    children[flat.code[own]] = flat.case[own]
    return children
