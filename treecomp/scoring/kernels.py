"""The walk of many rows down one tree.

A block of rows moves down one level at a time. The rows do not wait for each other, so their
loads overlap, and no branch depends on a cell, so none is mispredicted.
"""

from typing import Any

from numpy import uint32, uint64
from numpy.typing import NDArray

from treecomp.jit import inlined, kernel

Array = NDArray[Any]

BLOCK = 256
_STEPS_BETWEEN_DROPS = 3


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
def _step(cells: Array, row_start: Any, node: Any, routes: Array | None) -> Any:
    cell = cells[row_start + uint64(node.offset)]
    link = uint64(node.link) + uint64(cell * node.sign >= node.bound)
    if routes is None:
        return link
    if node.last_route < 0:
        return uint64(_search(routes, int(node.link), int(-node.last_route), int(cell)))
    code = cell if cell < node.last_route else node.last_route
    return uint64(routes[link + uint64(uint32(int(code if code > 0 else 0)))])


@kernel
def walk(
    cells: Array,
    row_stride: int,
    nodes: Array,
    routes: Array | None,
    first_steps: int,
    depth: int,
    answers: Array,
    out: Array,
    at: Array,
    rows: Array,
) -> None:
    """Writes the answer of each row's leaf. `at` and `rows` are scratch for one block."""
    stride = uint64(row_stride)
    for first in range(0, len(out), BLOCK):
        live = min(BLOCK, len(out) - first)
        for i in range(live):
            rows[i] = first + i
            at[i] = _step(cells, uint64(first + i) * stride, nodes[0], routes)
        level, steps = 1, first_steps - 1
        while live:
            if level + steps + 2 >= depth:
                steps = depth - level
            for _ in range(steps):
                for i in range(live):
                    at[i] = _step(cells, rows[i] * stride, nodes[at[i]], routes)
            level += steps
            if level >= depth:
                for i in range(live):
                    out[rows[i]] = answers[at[i]]
                break
            kept = uint64(0)
            for i in range(live):
                row, node = rows[i], at[i]
                following = _step(cells, row * stride, nodes[node], routes)
                out[row] = answers[node]
                rows[kept], at[kept] = row, following
                kept += uint64(following != node)
            live, level, steps = int(kept), level + 1, _STEPS_BETWEEN_DROPS - 1
