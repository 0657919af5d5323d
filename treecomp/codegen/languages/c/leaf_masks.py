"""A plan to find one record's leaves without walking: each cell rules some leaves out.

A tree is a field of bits, one for each leaf, and a group of trees is a row of eight words. For each
group, a cell's code or its rank among the cuts picks the row of the leaves that it allows. ANDing
the rows of all the cells leaves one bit in each field.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.codegen.cut_ranks import CutRanks
from treecomp.codegen.tables import children_by_code
from treecomp.core.flat_forest import FlatForest
from treecomp.tree import LEAF

_WORDS = 8  # a cache line
_MOST_BYTES = 3_000_000


@dataclass(frozen=True)
class LeafMasks:
    width: int  # of a tree's field, in bits; a word's first tree has its lowest
    rows: list[list[int]]
    picks: list[int]  # [group, slot]: a place among the rows
    first_leaves: list[int]  # by tree, as `Tables` numbers them

    @property
    def group(self) -> int:
        return _WORDS * 64 // self.width


def plan_leaf_masks(flat: FlatForest, ranks: CutRanks) -> LeafMasks | None:
    """None where a tree has more leaves than a word has bits, or the tables would be too large."""
    leaves = np.flatnonzero(flat.column == LEAF)
    first_leaves = np.searchsorted(leaves, flat.tree_start)
    width = max(8, 1 << int(np.diff(first_leaves).max() - 1).bit_length())
    if width > 64:
        return None
    group_size, n_slots = _WORDS * 64 // width, ranks.slot_starts[-1]
    n_groups = int(flat.tree[-1]) // group_size + 1
    if 8 * _WORDS * len(leaves) + 2 * n_groups * n_slots > _MOST_BYTES:
        return None

    word, field = np.divmod(flat.tree % group_size, 64 // width)
    below = np.zeros(len(flat.tree), np.uint64)  # the bits of the leaves under each node
    bit = field[leaves] * width + np.arange(len(leaves)) - first_leaves[flat.tree[leaves]]
    nodes, bits = leaves, np.uint64(1) << bit.astype(np.uint64)
    while len(nodes):
        np.bitwise_or.at(below, nodes, bits)
        climbs = flat.parent[nodes] >= 0
        nodes, bits = flat.parent[nodes[climbs]].astype(np.intp), bits[climbs]

    places: dict[bytes, int] = {}
    picks: list[int] = []
    for first in range(0, len(flat.tree_start) - 1, group_size):
        starts = flat.tree_start[first : first + group_size + 1]
        allowed = np.zeros((n_slots, _WORDS), "<u8")
        np.bitwise_or.at(allowed[0], word[starts[:-1]], below[starts[:-1]])
        allowed[1:] = allowed[0]
        for split in starts[0] + np.flatnonzero(flat.column[starts[0] : starts[-1]] != LEAF):
            start, stop = ranks.slot_starts[flat.column[split] : flat.column[split] + 2]
            taken = _children_by_slot(flat, ranks, split)
            allowed[start:stop, word[split]] &= ~below[split] | below[taken]
        rows = allowed.view(f"V{8 * _WORDS}").ravel().tolist()
        picks += (places.setdefault(row, len(places)) for row in rows)
    words = np.frombuffer(b"".join(places), "<u8").reshape(-1, _WORDS).tolist()
    return LeafMasks(width, words, picks, first_leaves[:-1].tolist())


def _children_by_slot(flat: FlatForest, ranks: CutRanks, split: int) -> NDArray[Any]:
    column = flat.column[split]
    if flat.n_codes[column]:
        return children_by_code(flat, split)
    is_above = ranks.cuts[column] >= flat.cut[split]  # as a cell that is above that cut is
    first = flat.first_child[split]
    return np.concatenate(([first], first + is_above, [flat.fallback[split]]))
