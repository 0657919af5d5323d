"""Lays a tree out in slots for the walk in `kernels.py`.

A node has a slot for each way out of it, and the splits come before the leaves.

    node                        ways                              first two `cuts`
    numeric split               at most the cut, above it         the cut; 0.5 if NaN goes above
    categorical split           each code, then all later codes   inf; the last way
    the same, as a sorted list  any other code, then each listed  inf; minus the number listed
    leaf                        two, which both lead to itself    inf; 0
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.tree import LEAF, Forest, Tree

Array = NDArray[Any]

_FREE_SLOTS = 1 << 20  # past these, a split may not take many more slots than it lists codes


@dataclass(frozen=True)
class Packed:
    tree: Tree
    first_slot: Array  # of each node
    owner: Array  # the node that each slot belongs to
    target: Array  # the node that each slot leads to
    cuts: Array
    lists: Array | None  # the code in each slot of a sorted list; None with no categorical split
    first_leaf: int  # slot
    first_steps: int  # how many steps pass before it pays to look for finished rows

    def moves(self, offsets: Array) -> tuple[int, Array]:
        """The root's state and the moves, for rows with each feature's cell at these offsets."""
        states = np.append(offsets, 0)[self.tree.feature] << 32 | self.first_slot
        return int(states[0]), (states[self.target] - states[self.owner]).view(np.uint64)

    def cuts_as(self, dtype: np.dtype[Any]) -> Array:
        """Rounding down keeps each test exact for narrower cells."""
        with np.errstate(all="ignore"):
            cuts = self.cuts.astype(dtype)
            return np.where(cuts > self.cuts, np.nextafter(cuts, -np.inf), cuts)


def pack(forest: Forest) -> Packed:
    tree = forest.tree
    nodes, is_leaf = np.arange(tree.n_nodes), tree.feature == LEAF
    on_codes = np.array([each.is_categorical for each in forest.features] + [False])[tree.feature]
    on_numbers = ~on_codes & ~is_leaf
    first_child = tree.child_start[:-1]
    otherwise = first_child + tree.otherwise

    child = np.repeat(nodes, np.diff(tree.member_start))
    is_case = child != otherwise[tree.parent[child]]
    child, code = child[is_case], tree.members[is_case].astype(np.int64)
    order = np.lexsort((code, tree.parent[child]))
    child, code = child[order], code[order]
    split = tree.parent[child]
    n_listed = np.bincount(split, minlength=tree.n_nodes)

    size = np.full(tree.n_nodes, 2)
    np.maximum.at(size, split, code + 2)
    is_list = (size > 8 * n_listed + 64) & (np.cumsum(size) > _FREE_SLOTS)
    size[is_list] = 1 + n_listed[is_list]
    in_order = np.argsort(is_leaf, kind="stable")
    first_slot = np.empty(tree.n_nodes, np.int64)
    first_slot[in_order] = np.cumsum(size[in_order]) - size[in_order]
    owner = np.repeat(in_order, size[in_order])

    target = np.select([on_codes, on_numbers], [otherwise, first_child], nodes)[owner]
    target[first_slot[on_numbers] + 1] += 1
    place_in_list = 1 + np.arange(len(split)) - np.searchsorted(split, split)
    code_slot = first_slot[split] + np.where(is_list[split], place_in_list, code)
    target[code_slot] = child
    lists = np.zeros(len(owner), np.int32)
    lists[code_slot] = code

    cuts = np.zeros(len(owner))
    cuts[first_slot] = np.where(on_numbers, tree.cut, np.inf)
    cuts[first_slot + 1] = np.select([is_list, on_codes], [-n_listed, size - 1], tree.otherwise / 2)
    first_leaf = len(owner) - 2 * tree.n_leaves
    return Packed(
        tree, first_slot, owner, target, cuts, lists if on_codes.any() else None, first_leaf,
        _first_steps(tree),
    )  # fmt: skip


def _first_steps(tree: Tree) -> int:
    """The depth by which two fifths of the training rows had reached their leaves."""
    weights = np.where(tree.feature == LEAF, tree.rows if tree.rows[0] else 1.0, 0.0)
    finished = np.cumsum(np.add.reduceat(weights, [level.start for level in tree.levels]))
    return max(1, int(np.searchsorted(finished, 0.4 * finished[-1])))
