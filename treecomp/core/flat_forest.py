"""All the nodes of a forest in one set of arrays, so that packing needs no loop over trees."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treecomp.core.build import starts_of
from treecomp.tree import LEAF, Floats, Forest, Ints


@dataclass(frozen=True, eq=False)
class FlatForest:
    """Tree after tree, each breadth first. Nodes are numbered across the whole forest."""

    tree_start: Ints  # ranges of nodes; each begins with its root
    tree: Ints
    column: Ints  # a place in `Forest.used`, or LEAF
    cut: Floats
    rows: Floats
    first_child: Ints
    n_children: Ints
    fallback: Ints  # the `otherwise` child
    parent: Ints  # -1 for a root
    n_codes: Ints  # by column: its categories, with missing and unseen; 0 for numbers
    case: Ints  # with `code`: each category that leads to a child other than the fallback
    code: Ints
    leaf: Ints  # with `output` and `amount`: each thing that a leaf adds to the scores
    output: Ints
    amount: Floats

    @classmethod
    def of(cls, forest: Forest) -> Self:
        def joined(field: str) -> NDArray[Any]:
            return np.concatenate([getattr(tree, field) for tree in forest.trees])

        sizes = [tree.n_nodes for tree in forest.trees]
        tree_start = starts_of(sizes)
        tree = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        nodes = np.arange(len(tree), dtype=np.int32)
        in_starts = nodes + tree  # each tree's `*_start` array has one entry to spare
        first_child = joined("child_start")[in_starts] + tree_start[tree]
        n_children, n_members, n_values = (
            np.diff(joined(field))[in_starts]
            for field in ("child_start", "member_start", "value_start")
        )
        parent = np.full(len(tree), -1, np.int32)
        parent[nodes != tree_start[tree]] = np.repeat(nodes, n_children)
        fallback = first_child + joined("otherwise")
        owner = np.repeat(nodes, n_members)
        is_case = fallback[parent[owner]] != owner  # as `Tree.cases`, for all the trees at once
        places = np.full(len(forest.features) + 1, LEAF, np.int32)
        places[list(forest.used)] = np.arange(len(forest.used))
        used = [forest.features[index] for index in forest.used]
        return cls(
            tree_start=tree_start,
            tree=tree,
            column=places[joined("feature")],
            cut=joined("cut"),
            rows=joined("rows"),
            first_child=first_child,
            n_children=n_children,
            fallback=fallback,
            parent=parent,
            n_codes=np.array([(f.unseen_code + 1) * f.is_categorical for f in used], np.int32),
            case=owner[is_case],
            code=joined("members")[is_case],
            leaf=np.repeat(nodes, n_values),
            output=joined("outputs"),
            amount=joined("values"),
        )

    @property
    def numeric_splits(self) -> NDArray[np.intp]:
        return np.flatnonzero(np.append(self.n_codes == 0, False)[self.column])


def pair(high: NDArray[Any], low: NDArray[Any]) -> NDArray[np.int64]:
    """One sortable key from two numbers."""
    keys: NDArray[np.int64] = high.astype(np.int64) << 32 | low
    return keys
