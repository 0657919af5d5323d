"""Scores small trees by testing every split on every row, 32 rows to an instruction.

A row's place in a tree is one byte. A split's first (or fallback) child keeps its parent's place
and each other child has a new one, so a tree has as many places as leaves, and a branch is a move:
"rows at this place that pass this test go to that place". Each test reads one byte from a lane,
which holds a stretch of 255 ranks of a numeric column, or 7 sets of categories as bits.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecomp.building import starts_of
from treecomp.jit import inlined, kernel
from treecomp.scoring.forest_nodes import Nodes, groups_of
from treecomp.scoring.forest_ranks import MISSING
from treecomp.tree import LEAF, Floats, Ints

_PLACES = 256
_RANKS_PER_LANE = 255
_SETS_PER_LANE = 7  # the eighth bit would be the sign
_LOOKUP_COST = 30  # filling a lane from a table takes as long as this many moves
_MAX_LOOKUP_BYTES = 1 << 25
_MAX_PADDING = 16  # table entries for each value that a leaf really holds
_TILE = 512  # rows swept at a time, so that the lanes stay in the nearest cache
_VECTOR = 128  # rows in one turn of the unrolled vector loop


class Sweep(NamedTuple):
    # A row for each lane: its column, its first rank, and the byte of a missing number.
    number_lanes: Ints
    # A row for each further lane: its column, and its range of `lookups`, a byte for each code.
    category_lanes: Ints
    lookups: NDArray[np.int8]
    move_start: Ints  # each tree's range of moves, parents first
    move_lane: NDArray[np.uint32]
    # A row for each move: from, to, mask and bound. The test is `byte & mask > bound`.
    moves: NDArray[np.int8]
    term_start: Ints  # each tree's range of terms, one for each output that it adds to
    term_output: Ints
    amount_start: Ints  # each term's range of `amounts`, one for each place
    amounts: Floats

    @property
    def chunk_rows(self) -> int:
        return 4 * _TILE

    def add(self, ranks: NDArray[np.uint32], n_rows: int, scores: Floats) -> None:
        size = (len(self.number_lanes) + len(self.category_lanes) + 1) * _TILE
        memory = np.empty(size + 64, np.int8)
        skip = -memory.ctypes.data % 64  # a vector that straddles cache lines loads twice
        _sweep(self, ranks, n_rows, memory[skip : skip + size].reshape(-1, _TILE), scores)


def plan_sweep(nodes: Nodes, cut_rank: Ints) -> Sweep | None:
    """None where the trees are too large for a byte, or the tables would be out of proportion."""
    leaves = np.flatnonzero(nodes.column == LEAF)
    n_leaves = np.bincount(nodes.tree[leaves])
    if n_leaves.max() > _PLACES:
        return None
    terms, term_of = np.unique(_pair(nodes.tree[nodes.leaf], nodes.output), return_inverse=True)
    term_sizes = n_leaves[terms >> 32]
    if term_sizes.sum() > _MAX_PADDING * len(leaves) + _MAX_PADDING * len(nodes.amount):
        return None

    number_lanes, number_moves = _number_tests(nodes, cut_rank)
    category_tests = _category_tests(nodes, len(number_lanes))
    if category_tests is None:
        return None
    category_lanes, lookups, category_moves = category_tests
    moves = np.concatenate((number_moves, category_moves))
    child, lane, mask, bound = moves[np.argsort(moves[:, 0], kind="stable")].T
    place = _places(nodes, child)

    amount_start = starts_of(term_sizes)
    amounts = np.zeros(amount_start[-1])
    amounts[amount_start[term_of] + place[nodes.leaf]] = nodes.amount
    return Sweep(
        number_lanes=number_lanes,
        category_lanes=category_lanes,
        lookups=lookups,
        move_start=np.searchsorted(child, nodes.tree_start).astype(np.int32),
        move_lane=lane.astype(np.uint32),
        moves=np.column_stack((place[nodes.parent[child]], place[child], mask, bound)).astype(
            np.int8
        ),
        term_start=starts_of(np.bincount(terms >> 32, minlength=len(n_leaves))),
        term_output=terms.astype(np.int32),
        amount_start=amount_start,
        amounts=amounts,
    )


def _pair(high: NDArray[Any], low: NDArray[Any]) -> NDArray[np.int64]:
    """One sortable key from two numbers."""
    return high.astype(np.int64) << 32 | low


def _places(nodes: Nodes, moved_to: NDArray[Any]) -> NDArray[np.intp]:
    is_new = nodes.parent < 0
    is_new[moved_to] = True
    giver = np.where(is_new, np.arange(len(is_new)), nodes.parent)
    while not is_new[giver].all():
        giver = giver[giver]
    count = np.cumsum(is_new, dtype=np.intp)
    return count[giver] - count[nodes.tree_start[nodes.tree]]


def _number_tests(nodes: Nodes, cut_rank: Ints) -> tuple[Ints, NDArray[Any]]:
    """The lanes, and a row for each move: child, lane, mask, bound."""
    splits = nodes.numeric_splits
    second = nodes.first_child[splits] + 1
    stretch, bound = np.divmod(cut_rank[splits], _RANKS_PER_LANE)
    missing_moves = nodes.fallback[splits] == second
    keys, lane = np.unique(
        _pair(nodes.column[splits], 2 * stretch + missing_moves), return_inverse=True
    )
    lanes = (keys >> 32, keys.astype(np.int32) // 2 * _RANKS_PER_LANE, keys % 2 * 255 - 128)
    moves = (second, lane, np.full(len(splits), -1), bound - 128)
    return np.column_stack(lanes).astype(np.int32), np.column_stack(moves)


def _category_tests(
    nodes: Nodes, first_lane: int
) -> tuple[Ints, NDArray[np.int8], NDArray[Any]] | None:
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
        if size + n_lanes * n_codes > _MAX_LOOKUP_BYTES:
            return None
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
    keys, move = np.unique(_pair(case, lane), return_inverse=True)
    return lane, (1 << position).astype(np.int8), keys, move


@inlined
def _fill_lanes(plan: Any, ranks: Any, first: int, n: int, lanes: Any) -> None:
    n_number_lanes = len(plan.number_lanes)
    for index in range(n_number_lanes):
        rank, lane = ranks[plan.number_lanes[index, 0], first:], lanes[index]
        lowest, missing = plan.number_lanes[index, 1], np.int8(plan.number_lanes[index, 2])
        for row in range(n):
            above = np.int32(np.int32(rank[row]) - lowest)
            byte = np.int8(min(max(above, np.int32(0)), np.int32(_RANKS_PER_LANE)) - 128)
            lane[row] = missing if rank[row] == MISSING else byte
    for index in range(len(plan.category_lanes)):
        code, lane = ranks[plan.category_lanes[index, 0], first:], lanes[n_number_lanes + index]
        lookup = plan.lookups[plan.category_lanes[index, 1] : plan.category_lanes[index, 2]]
        unseen = np.uint32(len(lookup) - 1)
        for row in range(n):
            lane[row] = lookup[min(code[row], unseen)]


@kernel
def _sweep(plan: Any, ranks: Any, n_rows: int, lanes: Any, scores: Any) -> None:
    at = lanes[-1]
    for first in range(0, n_rows, _TILE):
        n = min(_TILE, n_rows - first)
        _fill_lanes(plan, ranks, first, n, lanes)
        # Sweeping a few rows of leftover bytes is harmless, and quicker than a scalar tail.
        padded = (n + _VECTOR - 1) // _VECTOR * _VECTOR
        for tree in range(len(plan.move_start) - 1):
            for row in range(padded):
                at[row] = 0
            for move in range(np.uint64(plan.move_start[tree]), np.uint64(plan.move_start[tree + 1])):
                lane = lanes[plan.move_lane[move]]
                source, target = plan.moves[move, 0], plan.moves[move, 1]
                mask, bound = plan.moves[move, 2], plan.moves[move, 3]
                for row in range(padded):
                    passes = (at[row] == source) & (np.int8(lane[row] & mask) > bound)
                    at[row] = target if passes else at[row]
            for term in range(plan.term_start[tree], plan.term_start[tree + 1]):
                amounts = plan.amounts[plan.amount_start[term] :]
                score = scores[plan.term_output[term], first:]
                for row in range(n):
                    score[row] += amounts[np.uint8(at[row])]
