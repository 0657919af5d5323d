"""The walk of many rows down one tree.

A dozen rows step down together. They do not wait for each other, so their loads overlap, and no
branch depends on a cell, so none is mispredicted. A row's whole state is one word, which stays in
a register: its node in the lower half and, in the upper, where its cells start in the block.
`packing.py` lays out the nodes.

`nan_ways` and `tables` are None for a walk with no NaN or no categories, and numba then leaves
the code for them out.
"""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import int64, uint32, uint64
from numpy.typing import NDArray

from treecomp.support.jit import inlined, kernel

Array = NDArray[Any]

GROUP = 12  # as many states as the registers can hold
BLOCK = 42 * GROUP
_HALF = uint64(32)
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


def _group_code(context: Any) -> Any:
    """Room for a group's states on the stack, from where the compiler moves them to registers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        room = cgutils.alloca_once(builder, ir.ArrayType(ir.IntType(64), GROUP))
        return builder.bitcast(room, ir.IntType(64).as_pointer())

    return types.CPointer(types.uint64)(), generate


_prefetch, room_for_group = intrinsic(_prefetch_code), intrinsic(_group_code)


@inlined
def _category_way(table: Any, entries: Array, cell: float) -> Any:
    """The child that a code leads to; 0 at a node that is not a categorical split."""
    if table.last >= 0:
        place: Any = int64(abs(cell) if abs(cell) < table.last else table.last)
    else:
        place, high = 1, int64(1 - table.last)
        while place < high:
            middle = (place + high) >> 1
            if entries[uint64(table.start + middle)].code < cell:
                place = middle + 1
            else:
                high = middle
        if place > -table.last or entries[uint64(table.start + place)].code != cell:
            place = 0
    return uint64(entries[uint64(table.start + place)].way)


class DescentPlan(NamedTuple):
    """A tree, laid out for cells of one type and shape."""

    row_stride: int
    nodes: Array
    entries: Array
    depth: int
    first_steps: int  # before the first look for finished rows
    # [group, step, line]: what to fetch of the next block. Its shape sets the size of a block.
    lines: Array


@kernel
def walk(
    plan: DescentPlan,
    nan_ways: Array | None,
    tables: Array | None,
    all_cells: Array,
    answers: Array,
    out: Array,
    all_states: Array,
    all_rows: Array,
) -> int:
    """Writes the answer of each row's leaf, and gives the number of rows done.

    It stops at a block with a NaN that it cannot route. The last two arrays are scratch, for rows
    at the root and below it.
    """
    row_stride, nodes, entries, depth, first_steps, lines = plan
    group = room_for_group()
    block = len(lines) * GROUP
    block_bytes = block * row_stride * all_cells.itemsize
    kept_states, kept_rows = all_states[1], all_rows[1]
    for first in range(0, len(out), block):
        cells, block_out = all_cells[first * row_stride :], out[first:]
        next_block = int64(cells.ctypes.data) + block_bytes
        live: Any = min(block, len(out) - first)
        states, rows = all_states[0], all_rows[0]
        if first == 0:
            for i in range(live):
                states[i], rows[i] = i * row_stride << 32, i
        level, steps, n_bursts = 0, first_steps, lines.shape[1]
        while live:
            for i in range(GROUP - 1):  # repeats fill the last group
                states[uint64(live + i)], rows[uint64(live + i)] = states[0], rows[0]
            if level + steps + 1 >= depth:
                steps = depth - level
            kept = uint64(0)
            for start in range(0, live, GROUP):
                for i in range(GROUP):
                    group[i] = states[uint64(start + i)]
                for step in range(steps):
                    if step < n_bursts:
                        for line in lines[uint64(start // GROUP), step]:
                            _prefetch(next_block + line)
                    for i in range(GROUP):
                        at = uint64(uint32(group[i]))
                        cut, cell = nodes[at].cut, cells[(group[i] >> _HALF) + nodes[at].offset]
                        if nan_ways is not None:
                            way = uint64(cut < cell) | uint64(cell != cell) & uint64(nan_ways[at])
                        elif (cut < cell) | (cut >= cell):
                            way = uint64(not cut >= cell)  # so one comparison serves both lines
                        else:
                            return first
                        if tables is not None:
                            way += _category_way(tables[at], entries, cell)
                        group[i] += nodes[at].to_children + way
                for i in range(GROUP):
                    at, row = uint64(uint32(group[i])), rows[uint64(start + i)]
                    block_out[row] = answers[at]  # a row that goes on gets its own later
                    kept_states[kept], kept_rows[kept] = group[i], row
                    kept += uint64(nodes[at].to_children != 0)
            level, steps, n_bursts = level + steps, _STEPS_BETWEEN_DROPS, 0
            states, rows, live = kept_states, kept_rows, int64(kept)
    return len(out)
