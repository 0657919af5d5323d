"""Lays a tree out for the walk in `descent.py`.

Siblings are adjacent, so a step adds the distance to the first child and then the way that the row
goes. A leaf's distance is 0, and its cut is infinite, so it leads to itself. A categorical split
has an infinite cut too, and finds the way in its stretch of the entries:

    last >= 0    an entry for each code, and then entry `last` for all later codes
    last < 0     an entry for any other code, and then -last entries in order of their codes
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.core.cuts import floor_float32
from treecomp.core.totals import fold_up
from treecomp.scoring.lone.chains import shortened
from treecomp.tree import LEAF, Forest, Tree

Array = NDArray[Any]

_TABLE = np.dtype([("start", "u4"), ("last", "i4")])
_ENTRY = np.dtype([("way", "u4"), ("code", "i4")])
_FREE_SLOTS = 1 << 20  # past these, a split may not take many more entries than it lists codes


@dataclass(frozen=True)
class Packed:
    depth: int
    order: Array  # the model's node in each place; the arrays below are by place
    feature: Array
    to_children: Array
    cuts: Array
    nan_ways: Array
    tables: Array | None  # by node; None with no categorical split
    entries: Array
    first_steps: int  # how many steps pass before it pays to look for finished rows

    def nodes(self, dtype: np.dtype[Any], offsets: Array) -> Array:
        """The nodes, for cells of this type at these offsets from the start of their row."""
        feature, distance = self.feature, self.to_children
        # In eight bytes a node, even a large tree stays in the processor's own cache.
        is_small = dtype == np.float32 and max(offsets.max(), distance.max()) < 1 << 16
        whole = np.uint16 if is_small else np.uint32
        nodes = np.empty(len(feature), [("cut", dtype), ("offset", whole), ("to_children", whole)])
        # A leaf reads the root's cell, which cannot be a NaN that has not been met already.
        nodes["offset"] = np.append(offsets, offsets[feature[0]])[feature]
        nodes["to_children"] = distance
        nodes["cut"] = floor_float32(self.cuts) if dtype == np.float32 else self.cuts
        return nodes


def pack(forest: Forest) -> Packed:
    kinds = np.array([each.kind for each in forest.features] + ["leaf"])
    tree, old_index = shortened(forest.tree, (kinds == "numeric")[forest.tree.feature])
    on_codes, on_numbers = ((kinds == each)[tree.feature] for each in ("categorical", "numeric"))
    tables, entries = _category_tables(tree, on_codes)
    place, children_place = _places(tree)
    order = np.argsort(place)
    return Packed(
        tree.depth,
        old_index[order],
        feature=tree.feature[order],
        to_children=((children_place - place) * (tree.feature != LEAF))[order],
        cuts=np.where(on_numbers, tree.cut, np.inf)[order],
        nan_ways=(tree.otherwise * on_numbers).astype(np.uint8)[order],
        tables=tables[order] if on_codes.any() else None,
        entries=entries,
        first_steps=_first_steps(tree),
    )


def _places(tree: Tree) -> tuple[Array, Array]:
    """Where each node and its children lie. Depth first, a path's last steps share cache lines."""
    n_children, parent = np.diff(tree.child_start), tree.parent
    n_below = fold_up(tree, n_children.astype(np.int64))
    first_sibling, before = tree.child_start[parent[1:]], np.cumsum(n_below) - n_below
    children_place = np.append(1, n_children[parent[1:]] + before[1:] - before[first_sibling])
    for level in tree.levels[1:]:
        children_place[level] += children_place[parent[level]]
    place = children_place[parent[1:]] + np.arange(1, tree.n_nodes) - first_sibling
    return np.append(0, place), children_place


def _category_tables(tree: Tree, on_codes: Array) -> tuple[Array, Array]:
    cases = tree.cases
    order = np.lexsort((cases.code, cases.split))
    split, child, code = (each[order].astype(np.int64) for each in cases)
    way = child - tree.child_start[split]
    n_listed = np.bincount(split, minlength=tree.n_nodes)

    size = on_codes.astype(np.int64)
    np.maximum.at(size, split, code + 2)
    is_list = (size > 8 * n_listed + 64) & (np.cumsum(size) > _FREE_SLOTS)
    size[is_list] = 1 + n_listed[is_list]
    start = 1 + np.cumsum(size) - size  # entry 0 serves all the other nodes

    tables, entries = np.zeros(tree.n_nodes, _TABLE), np.zeros(1 + size.sum(), _ENTRY)
    tables["start"] = start * on_codes
    tables["last"] = np.where(is_list, -n_listed, size - on_codes)
    entries["way"][1:] = np.repeat(tree.otherwise, size)
    place_in_list = 1 + np.arange(len(split)) - np.searchsorted(split, split)
    places = start[split] + np.where(is_list[split], place_in_list, code)
    entries["way"][places], entries["code"][places] = way, code
    return tables, entries


def _first_steps(tree: Tree) -> int:
    """The depth by which half of the training rows had reached their leaves."""
    weights = np.where(tree.feature == LEAF, tree.rows if tree.rows[0] else 1.0, 0.0)
    finished = np.cumsum(np.add.reduceat(weights, [level.start for level in tree.levels]))
    return max(1, int(np.searchsorted(finished, 0.5 * finished[-1])))
