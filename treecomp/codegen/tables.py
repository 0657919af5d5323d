"""Lays trees out as tables, for models too large to compile as nested ifs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from treecomp.codegen.spelling import Spelling
from treecomp.tree import LEAF, Ints, Tree


@dataclass(frozen=True)
class Tables:
    """Splits and leaves are numbered apart, over all the trees.

    A link is a split's number, or for a leaf, -1 minus its number.
    """

    roots: list[int] = field(default_factory=list)  # a link for each tree
    # By split. For a number, `lows` and `highs` are the links for `x <= cut` and `x > cut`. For a
    # category, they bound the split's routes.
    places: list[int] = field(default_factory=list)  # of its input among the file's
    cuts: list[float] = field(default_factory=list)
    lows: list[int] = field(default_factory=list)
    highs: list[int] = field(default_factory=list)
    otherwise: list[int] = field(default_factory=list)
    # By route. Codes ascend within a split.
    route_codes: list[int] = field(default_factory=list)
    route_links: list[int] = field(default_factory=list)

    @property
    def largest(self) -> int:
        """A bound on the size of any link or route number."""
        return len(self.cuts) + len(self.route_links) + len(self.roots)


def pack(trees: Sequence[Tree], spelling: Spelling) -> Tables:
    tables = Tables()
    place, by_category = np.zeros((2, max(spelling.inputs, default=0) + 1), np.intp)
    for index, column in spelling.inputs.items():
        place[index], by_category[index] = column.place, column.feature.is_categorical
    n_leaves = 0
    for tree in trees:
        is_leaf = tree.feature == LEAF
        link = np.where(
            is_leaf, -n_leaves - np.cumsum(is_leaf), len(tables.cuts) + np.cumsum(~is_leaf) - 1
        )
        n_leaves += tree.n_leaves
        tables.roots.append(int(link[0]))

        parent, child, codes = routes_of(tree)
        order = np.lexsort((codes, parent))

        splits = np.flatnonzero(~is_leaf)
        first, features = tree.child_start[splits], tree.feature[splits]
        bounds = len(tables.route_codes) + np.searchsorted(parent, (splits, splits + 1))
        low, high = np.where(by_category[features], bounds, (link[first], link[first + 1])).tolist()
        tables.places.extend(place[features].tolist())
        tables.cuts.extend((tree.cut[splits] + 0.0).tolist())
        tables.lows.extend(low)
        tables.highs.extend(high)
        tables.otherwise.extend(link[first + tree.otherwise[splits]].tolist())
        tables.route_codes.extend(codes[order].tolist())
        tables.route_links.extend(link[child[order]].tolist())
    return tables


def routes_of(tree: Tree) -> tuple[Ints, Ints, Ints]:
    """The split, branch and code of each category that is tested for, as `otherwise`'s are not."""
    child = np.repeat(np.arange(tree.n_nodes, dtype=np.int32), np.diff(tree.member_start))
    parent = tree.parent[child]
    is_case = child != tree.child_start[parent] + tree.otherwise[parent]
    return parent[is_case], child[is_case], tree.members[is_case]
