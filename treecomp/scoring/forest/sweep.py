"""Finds where each row leaves the top of each tree, by testing every split on every row.

That top is the whole of a tree of up to 256 leaves. A row's place in it is one byte, so one
instruction serves 32 rows. A split's first (or fallback) child keeps its parent's place and each
other child has a new one, which makes a branch a move: "rows at this place that pass this test go
to that place". Each test reads one byte from a lane, which holds a stretch of 255 ranks of a
numeric column, or 7 sets of categories as bits.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy import int8, int32, uint64
from numpy.typing import NDArray

from treecomp.core.build import groups_of, starts_of
from treecomp.core.flat_forest import FlatForest, pair
from treecomp.scoring.forest.ranks import MISSING
from treecomp.support.jit import inlined, kernel
from treecomp.tree import LEAF, Ints

_VECTOR = 64  # bytes in a cache line, and rows in one turn of the unrolled vector loop
_PLACES = 256
_RANKS_PER_LANE = 255
_SETS_PER_LANE = 7  # the eighth bit would be the sign
_LOOKUP_COST = 30  # filling a lane from a table takes as long as this many moves
_MAX_CODES = 4096  # a wider column's lookups could outgrow the model, so its splits are walked
_TILE = 1024  # rows swept at a time, so that the lanes stay in the cache


class Sweep(NamedTuple):
    # A row for each lane: its column, its first rank, and the byte of a missing number.
    number_lanes: Ints
    # A row for each further lane: its column, and its range of `lookups`, a byte for each code.
    category_lanes: Ints
    lookups: NDArray[np.int8]
    move_start: Ints  # each tree's range of moves, parents first; an even number of them
    move_lane: NDArray[np.uint32]
    # A row for each move: from, to, mask and bound. The test is `byte & mask > bound`.
    moves: NDArray[np.int8]

    def places(self, ranks: NDArray[np.uint32], n_rows: int) -> NDArray[np.uint8]:
        """A row for each tree."""
        scratch = np.empty((len(self.number_lanes) + len(self.category_lanes) + 2) * _TILE, np.int8)
        places = np.empty((len(self.move_start) - 1, n_rows | 64), np.uint8)
        _sweep(self, ranks, n_rows, scratch, places)
        return places


@dataclass(frozen=True, eq=False)
class Exits:
    """The nodes at which the sweep leaves rows."""

    start: Ints  # each tree's range of `nodes`
    nodes: Ints  # in the order of their places
    place: NDArray[np.intp]  # by node


def tops(nodes: FlatForest) -> FlatForest:
    """The forest with only the splits to sweep: those that most rows reach, as many as fit."""
    is_wide = np.append(nodes.n_codes > _MAX_CODES, False)[nodes.column]
    if np.bincount(nodes.tree, nodes.column == LEAF).max() <= _PLACES and not is_wide.any():
        return nodes
    # No node may weigh more than its parent, whatever its row count says.
    weight = np.where(is_wide, -1.0, nodes.rows)
    above = np.where(nodes.parent < 0, np.arange(len(weight)), nodes.parent)
    while True:  # pointer jumping, up to the roots
        weight = np.minimum(weight, weight[above])
        if np.all(nodes.parent[above] < 0):
            break
        above = above[above]
    splits = np.flatnonzero((nodes.column != LEAF) & (weight >= 0))
    splits = splits[np.lexsort((-weight[splits], nodes.tree[splits]))]
    tree, taken = nodes.tree[splits], starts_of(nodes.n_children[splits] - 1)
    n_places = 1 + taken[1:] - taken[np.searchsorted(tree, tree)]
    swept = splits[n_places <= _PLACES]
    column = np.full_like(nodes.column, LEAF)
    column[swept] = nodes.column[swept]
    listed = column[nodes.parent[nodes.case]] != LEAF
    return replace(nodes, column=column, case=nodes.case[listed], code=nodes.code[listed])


def plan_sweep(top: FlatForest, cut_rank: Ints) -> tuple[Sweep, Exits]:
    number_lanes, number_moves = _number_tests(top, cut_rank)
    category_lanes, lookups, category_moves = _category_tests(top, len(number_lanes))
    tests = np.concatenate((number_moves, category_moves))
    child, lane, mask, bound = tests[np.argsort(tests[:, 0], kind="stable")].T
    exits = _exits(top, child)
    moves = np.column_stack((exits.place[top.parent[child]], exits.place[child], mask, bound))
    # A move with no mask moves nothing; it makes up a tree's even number.
    starts = np.searchsorted(child, top.tree_start)
    is_odd = np.diff(starts) % 2 == 1
    sweep = Sweep(
        number_lanes=number_lanes,
        category_lanes=category_lanes,
        lookups=lookups,
        move_start=starts_of(np.diff(starts) + is_odd),
        move_lane=np.insert(lane, starts[1:][is_odd], 0).astype(np.uint32),
        moves=np.insert(moves, starts[1:][is_odd], 0, axis=0).astype(np.int8, order="C"),
    )
    return sweep, exits


def _exits(top: FlatForest, moved_to: NDArray[Any]) -> Exits:
    is_root = top.parent < 0
    is_new = is_root.copy()
    is_new[moved_to] = True
    nodes = np.flatnonzero(is_root | (top.column[top.parent] != LEAF))
    # A node that keeps its parent's place has it from the nearest ancestor with a new one. Pointer
    # jumping finds that giver: each round doubles the distance that has been climbed.
    giver = np.where(is_new, np.arange(len(is_new)), top.parent)
    while not is_new[giver[nodes]].all():
        giver[nodes] = giver[giver[nodes]]
    number = np.cumsum(is_new, dtype=np.intp) - 1
    start = np.append(number[top.tree_start[:-1]], number[-1] + 1).astype(np.int32)
    ends = nodes[top.column[nodes] == LEAF]
    in_order = ends[np.argsort(number[giver[ends]])].astype(np.int32)
    return Exits(start, in_order, number[giver] - start[top.tree])


def _number_tests(nodes: FlatForest, cut_rank: Ints) -> tuple[Ints, NDArray[Any]]:
    """The lanes, and a row for each move: child, lane, mask, bound."""
    splits = nodes.numeric_splits
    second = nodes.first_child[splits] + 1
    stretch, bound = np.divmod(cut_rank[splits], _RANKS_PER_LANE)
    missing_moves = nodes.fallback[splits] == second
    keys, lane = np.unique(
        pair(nodes.column[splits], 2 * stretch + missing_moves), return_inverse=True
    )
    lanes = (keys >> 32, keys.astype(np.int32) // 2 * _RANKS_PER_LANE, keys % 2 * 255 - 128)
    moves = (second, lane, np.full(len(splits), -1), bound - 128)
    return np.column_stack(lanes).astype(np.int32), np.column_stack(moves)


def _category_tests(
    nodes: FlatForest, first_lane: int
) -> tuple[Ints, NDArray[np.int8], NDArray[Any]]:
    """The lanes, their lookups, and a row for each move: child, lane, mask, bound."""
    lanes: list[tuple[int, int, int]] = []
    lookups, moves, size = [np.zeros(0, np.int8)], [np.zeros((0, 4), np.int64)], 0
    for column, entries in groups_of(nodes.column[nodes.parent[nodes.case]]):
        case, code, n_codes = nodes.case[entries], nodes.code[entries], int(nodes.n_codes[column])
        # A bit for each category needs few lanes, and a bit for each case few moves.
        lane, bit, keys, move = min(
            (_assign_bits(case, by) for by in (code, case)),
            key=lambda choice: choice[0].max() * _LOOKUP_COST + len(choice[2]),
        )
        n_lanes = int(lane.max()) + 1
        lookup = np.zeros(n_lanes * n_codes, np.int8)
        np.bitwise_or.at(lookup, lane * n_codes + code, bit)
        mask = np.zeros(len(keys), np.int8)
        np.bitwise_or.at(mask, move, bit)
        move_lane = keys.astype(np.int32) + first_lane + len(lanes)
        moves.append(np.column_stack((keys >> 32, move_lane, mask, np.zeros_like(mask))))
        starts = range(size, size + len(lookup), n_codes)
        lanes.extend((column, start, start + n_codes) for start in starts)
        lookups.append(lookup)
        size += len(lookup)
    return np.array(lanes, np.int32).reshape(-1, 3), np.concatenate(lookups), np.concatenate(moves)


def _assign_bits(case: Ints, by: Ints) -> tuple[NDArray[Any], ...]:
    """Each entry's lane and bit; then the moves, as (case, lane) pairs, and each entry's move."""
    lane, position = np.divmod(np.unique(by, return_inverse=True)[1], _SETS_PER_LANE)
    keys, move = np.unique(pair(case, lane), return_inverse=True)
    return lane, (1 << position).astype(np.int8), keys, move


@inlined
def _moved(at: Any, byte: Any, move: Any) -> Any:
    source, target, mask, bound = move
    return target if (at == source) & (int8(byte & mask) > bound) else at


@kernel
def _sweep(sweep: Any, ranks: Any, n_rows: int, scratch: Any, places: Any) -> None:
    number_lanes, category_lanes, lookups, move_start, move_lane, moves = sweep
    # A vector that straddles two cache lines takes two loads. The places being moved come first
    # in the same array as the lanes, which lets the compiler see that the two do not overlap.
    memory = scratch[np.int64(_VECTOR - scratch.ctypes.data % _VECTOR) :]
    lanes = memory[_TILE:]
    for first in range(0, n_rows, _TILE):
        n = min(_TILE, n_rows - first)
        for index in range(len(number_lanes)):
            rank, lane = ranks[number_lanes[index, 0], first:], lanes[index * _TILE :]
            lowest, missing = number_lanes[index, 1], int8(number_lanes[index, 2])
            for row in range(n):
                above = int32(int32(rank[row]) - lowest)
                byte = int8(min(max(above, int32(0)), int32(_RANKS_PER_LANE)) - 128)
                lane[row] = missing if rank[row] == MISSING else byte
        for index in range(len(category_lanes)):
            code = ranks[category_lanes[index, 0], first:]
            lane = lanes[(len(number_lanes) + index) * _TILE :]
            lookup = lookups[category_lanes[index, 1] : category_lanes[index, 2]]
            unseen = np.uint32(len(lookup) - 1)
            for row in range(n):
                lane[row] = lookup[min(code[row], unseen)]

        # Sweeping a few rows of leftover bytes is harmless, and quicker than a scalar tail.
        padded = uint64((n + _VECTOR - 1) // _VECTOR * _VECTOR)
        for tree in range(len(places)):
            for row in range(padded):
                memory[row] = 0
            # Two moves to a pass halve the loads and stores of the places.
            for a in range(uint64(move_start[tree]), uint64(move_start[tree + 1]), uint64(2)):
                b = a + uint64(1)
                lane_a = uint64(_TILE) + uint64(move_lane[a]) * uint64(_TILE)
                lane_b = uint64(_TILE) + uint64(move_lane[b]) * uint64(_TILE)
                move_a = moves[a, 0], moves[a, 1], moves[a, 2], moves[a, 3]
                move_b = moves[b, 0], moves[b, 1], moves[b, 2], moves[b, 3]
                for row in range(padded):
                    at = _moved(memory[row], memory[lane_a + row], move_a)
                    memory[row] = _moved(at, memory[lane_b + row], move_b)
            place = places[tree, first:]
            for index in range(n):
                place[index] = memory[index]
