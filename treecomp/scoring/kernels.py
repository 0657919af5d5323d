"""The walk of many rows down one tree.

A block of rows moves down one level at a time. The rows do not wait for each other, so their
loads overlap, and no branch depends on a cell, so none is mispredicted. What limits the speed is
then the number of loads, which is why a row's whole state is one word:

    bits 32-63  where the row starts among the block's cells
    bits 24-31  which row of the block it is
    bits 0-23   its node

A node's `links` word has the offset of its cell in the upper half and, in the lower, how far
ahead its first child is or, if there are `routes`, where its own start. Its `tests` row is the
bound, the sign and, with routes, the last of them; `packing.py` explains those.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy import int64, uint32, uint64
from numpy.typing import NDArray

from treecomp.jit import inlined, kernel

Array = NDArray[Any]

BLOCK = 256
MAX_NODES = 1 << 24
_NODE, _HALF, _ONE = uint64(MAX_NODES - 1), uint64(32), uint64(1)
_STEPS_BETWEEN_DROPS = 1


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
def _search(routes: Array, start: int, n_pairs: int, code: int) -> Any:
    low, high = 0, n_pairs
    while low < high:
        middle = (low + high) >> 1
        if routes[start + 1 + 2 * middle] < code:
            low = middle + 1
        else:
            high = middle
    is_listed = low < n_pairs and routes[start + 1 + 2 * low] == code
    return routes[start + 2 + 2 * low] if is_listed else routes[start]


@inlined
def _step(state: Any, cells: Array, links: Array, tests: Array, routes: Array | None) -> Any:
    node = state & _NODE
    link, test = links[node], node * uint64(2 if routes is None else 3)
    cell = cells[(state >> _HALF) + (link >> _HALF)]
    passes = uint64(cell * tests[test + _ONE] >= tests[test])
    if routes is None:
        return state + uint64(uint32(link)) + passes
    last = tests[test + uint64(2)]
    if last < 0:
        return state + uint64(_search(routes, int64(uint32(link)), int64(-last), int64(cell)))
    code = uint64(int64(abs(cell) if abs(cell) < last else last))
    return state + uint64(routes[uint64(uint32(link)) + passes + code])


@kernel
def walk(
    all_cells: Array,
    row_stride: int,
    links: Array,
    tests: Array,
    routes: Array | None,
    first_steps: int,
    depth: int,
    answers: Array,
    out: Array,
    states: Array,
    finished: Array,
) -> None:
    """Writes the answer of each row's leaf. `states` and `finished` are scratch for one block."""
    next_row = uint64(row_stride) << _HALF | uint64(MAX_NODES)
    block_bytes = BLOCK * row_stride * all_cells.itemsize
    for first in range(0, len(out), BLOCK):
        cells, block_out = all_cells[first * row_stride :], out[first:]
        # The next block is fetched a line at a time between steps, so that reading and walking
        # overlap.
        ahead = int64(cells.ctypes.data) + block_bytes
        ahead_end = ahead + block_bytes
        n_rows = live = min(BLOCK, len(out) - first)
        for i in range(live):
            states[i] = _step(uint64(i) * next_row & ~_NODE, cells, links, tests, routes)
        level, steps = 1, first_steps - 1
        while live:
            if level + steps + 1 >= depth:
                steps = depth - level
            for _ in range(steps):
                done = 0
                while ahead < ahead_end and done + 4 <= live:
                    _prefetch(ahead)
                    for i in range(4):
                        at = uint64(done + i)
                        states[at] = _step(states[at], cells, links, tests, routes)
                    ahead, done = ahead + 64, done + 4
                for i in range(done, live):
                    states[uint64(i)] = _step(states[uint64(i)], cells, links, tests, routes)
            level += steps
            if level >= depth:
                break
            kept, n_finished = uint64(0), uint64(n_rows - live)
            for i in range(live):
                state = states[i]
                following = _step(state, cells, links, tests, routes)
                states[kept], finished[n_finished + uint64(i) - kept] = following, state
                kept += uint64(following != state)
            live, level, steps = int64(kept), level + 1, _STEPS_BETWEEN_DROPS
        for i in range(live):
            block_out[uint64(uint32(states[i])) >> uint64(24)] = answers[states[i] & _NODE]
        for i in range(n_rows - live):
            block_out[uint64(uint32(finished[i])) >> uint64(24)] = answers[finished[i] & _NODE]
