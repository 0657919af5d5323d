"""The walk of many rows down one tree.

A block of rows moves down one level at a time. The rows do not wait for each other, so their
loads overlap, and no branch depends on a cell, so none is mispredicted. What limits the speed is
then the number of instructions, which is why a row's whole state is one word: its node's slot in
the lower half and, in the upper, where the cell that this node reads lies in the block. A step
adds one of the node's `moves` to that word. `packing.py` lays out the slots.

`missing` and `lists` are None for a walk with no NaN or no categories, and numba then leaves the
code for them out.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy import int64, uint32, uint64
from numpy.typing import NDArray

from treecomp.jit import inlined, kernel, subroutine

Array = NDArray[Any]

BLOCK = 256
GROUP = 8  # steps are unrolled by so many rows
FETCHED_BYTES = 128  # ahead of time, for each group that steps
_HALF, _ONE = uint64(32), uint64(1)
_STEPS_BETWEEN_DROPS = 3


def _prefetch_code(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        for_reading, into_level_2, as_data = number(0), number(2), number(1)
        target = builder.inttoptr(arguments[0], pointer)
        builder.call(prefetch, [target, for_reading, into_level_2, as_data])
        return context.get_dummy_value()

    return types.none(address), generate


_prefetch = intrinsic(_prefetch_code)


@inlined
def _search(lists: Array, slot: Any, n_codes: Any, code: Any) -> Any:
    """A code's place, from 1, among those that a split lists; 0 if it is not there."""
    low, high = 1, n_codes + 1
    while low < high:
        middle = (low + high) >> 1
        if lists[slot + uint64(middle)] < code:
            low = middle + 1
        else:
            high = middle
    return uint64(low if low <= n_codes and lists[slot + uint64(low)] == code else 0)


@subroutine
def _step(
    states: Array,
    live: int,
    cells: Array,
    cuts: Array,
    moves: Array,
    missing: bool | None,
    lists: Array | None,
    next_block: Any,
    lines: Array,
    fetched: int,
) -> int:
    """Moves the live rows down a level. Gives -1 at a NaN that this walk cannot route.

    Meanwhile it fetches more of the next block's `lines`, so that reading and walking overlap,
    and gives how many are fetched.
    """
    for group in range((live + GROUP - 1) // GROUP):
        if fetched < len(lines):
            _prefetch(next_block + lines[uint64(fetched)])
            _prefetch(next_block + lines[uint64(fetched)] + FETCHED_BYTES // 2)
            fetched += 1
        for i in range(GROUP):
            state = states[uint64(GROUP * group + i)]
            slot, cell = uint64(uint32(state)), cells[state >> _HALF]
            cut = cuts[slot]
            if missing is not None:
                way = uint64(cut < cell) | uint64(cell != cell) & uint64(cuts[slot + _ONE] > 0)
            elif (cut < cell) | (cut >= cell):
                way = uint64(not cut >= cell)  # in this form, one comparison serves both lines
            else:
                return -1
            if lists is not None:
                last = cuts[slot + _ONE]
                if last < 0:
                    way = _search(lists, slot, int64(-last), int64(cell))
                else:
                    way += uint64(int64(abs(cell) if abs(cell) < last else last))
            states[uint64(GROUP * group + i)] = state + moves[uint64(uint32(state + way))]
    return fetched


@kernel
def walk(
    all_cells: Array,
    row_stride: int,
    root: int,
    cuts: Array,
    moves: Array,
    lines: Array,
    missing: bool | None,
    lists: Array | None,
    first_leaf: int,
    first_steps: int,
    depth: int,
    answers: Array,
    out: Array,
    states: Array,
    rows: Array,
) -> int:
    """Writes the answer in each row's last slot, and gives the number of rows done.

    `states` and `rows` are scratch for one block.
    """
    block_bytes = BLOCK * row_stride * all_cells.itemsize
    for first in range(0, len(out), BLOCK):
        cells, block_out = all_cells[first * row_stride :], out[first:]
        next_block, fetched = int64(cells.ctypes.data) + block_bytes, 0
        live: Any = min(BLOCK, len(out) - first)
        for i in range(live):
            states[i], rows[i] = root + (i * row_stride << 32), i
        level, steps = 0, first_steps
        while live:
            for i in range(GROUP - 1):  # repeats fill the last group
                states[uint64(live + i)] = states[0]
            if level + steps + 1 >= depth:
                steps = depth - level
            for _ in range(steps):
                fetched = _step(
                    states, live, cells, cuts, moves, missing, lists, next_block, lines, fetched
                )
                if fetched < 0:
                    return first
            level, steps = level + steps, _STEPS_BETWEEN_DROPS
            if level == depth:
                for i in range(live):
                    block_out[rows[i]] = answers[uint64(uint32(states[i]))]
                break
            kept = uint64(0)
            for i in range(live):
                state, row = states[i], rows[i]
                # A row that goes on gets any answer for now, from a line that is in the cache.
                block_out[row] = answers[uint64(max(uint32(state), uint32(first_leaf)))]
                states[kept], rows[kept] = state, row
                kept += uint64(uint32(state) < uint32(first_leaf))
            live = int64(kept)
    return len(out)
