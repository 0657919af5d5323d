"""The kernels of the contributions: path-dependent TreeSHAP, by quadrature.

For a leaf and a column on its path, let `o` be 1 if the row passes all the path's tests of that
column, `z` the share of training rows that do, and f(t) = o·t + z·(1 − t). The leaf gives the
column amount · (o − z) · ∫ Π f dt, over 0 to 1 and the path's other columns. The integrand is a
polynomial, so a few Gauss-Legendre points give the integral exactly.

One walk carries the product of all the f down, and the leaves' sums of it up. Each branch then
credits its column with that sum times (o − z) / f, less what the last branch on the same column
takes for the same leaves. Every step is a loop over a block of rows with no branch in it.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecomp.support.jit import inlined, kernel, subroutine
from treecomp.tree import LEAF, Floats, Ints


def _record(whole: str, real: str, flag: str = "") -> np.dtype[np.void]:
    kinds = (whole, np.int32), (real, np.float64), (flag, np.bool_)
    return np.dtype([(name, kind) for names, kind in kinds for name in names.split()], align=True)


# `share` is of the parent's training rows, and `stop` ends the children.
NODE = _record("column parent first_child stop fallback", "cut share", "is_coded")
# A fork parts the siblings from `first` to `stop` in two halves, so a wide split takes several.
# `side` is the half being walked, 1 or 2, and `z` belongs to it. `earlier` is the depth of the
# last fork on the same column, or 0.
FORK = _record("split first stop side earlier", "z")
# A half has sums from the forks under it, or else is a leaf with an amount, perhaps none.
HALF = _record("", "share amount", "has_sums")


class Terms(NamedTuple):
    """A term is what one tree adds to one output."""

    nodes: NDArray[np.void]
    code_start: Ints  # by node: ranges of the codes that lead to it; none for a fallback
    codes: Ints
    root: Ints
    output: Ints
    points: Ints  # [term, 2]: its range of the quadrature
    start: Ints  # ranges of the next two
    leaves: Ints
    amounts: Floats
    quadrature: Floats  # [point, 2]: its place and weight


class Stack(NamedTuple):
    """The walk's state at each depth."""

    forks: NDArray[np.void]
    halves: NDArray[np.void]  # [depth, side]
    states: Floats  # [depth, row]: its side, or 0 if it failed an earlier test of the column
    products: Floats  # [depth, point, row], with the points' weights
    sums: Floats  # [depth, side, point, row]
    latest: Ints  # by column: the depth of the last fork on it
    amount: Floats  # by node
    is_live: NDArray[np.bool_]  # by node: whether a leaf of the term lies under it
    is_listed: NDArray[np.bool_]  # by code


@kernel
def survey_paths(nodes: Any, reach: Any, n_columns: Any, n_forks: Any) -> None:
    """Each node's share of its tree's rows, and the columns and forks on the path to it."""
    for index in range(len(nodes)):
        split = nodes[index].parent
        reach[index] = 1.0 if split < 0 else reach[split] * nodes[index].share
        if split >= 0 and index > nodes[split].first_child:
            n_columns[index], n_forks[index] = n_columns[index - 1], n_forks[index - 1]
        elif split >= 0:
            above = nodes[split].parent
            while above >= 0 and nodes[above].column != nodes[split].column:
                above = nodes[above].parent
            n_columns[index] = n_columns[split] + (above < 0)
            n_forks[index] = n_forks[split] + math.ceil(math.log2(nodes[split].stop - index))


@subroutine
def _test(terms: Any, stack: Any, depth: int, cells: Any) -> None:
    """Fills the states of the fork at this depth."""
    fork, state = stack.forks[depth], stack.states[depth]
    split, middle = terms.nodes[fork.split], (fork.first + fork.stop) // 2
    before, passing = stack.states[fork.earlier], float(stack.forks[fork.earlier].side)
    misses_high = split.fallback >= middle
    if not split.is_coded:
        cut = split.cut
        for row in range(len(cells)):
            is_high = (cells[row] > cut) | ((cells[row] != cells[row]) & misses_high)
            state[row] = (2.0 if is_high else 1.0) if before[row] == passing else 0.0
        return
    first, stop = (fork.first, middle) if misses_high else (middle, fork.stop)
    codes, is_listed = (
        terms.codes[terms.code_start[first] : terms.code_start[stop]],
        stack.is_listed,
    )
    for code in codes:
        is_listed[code] = True
    last = len(is_listed) - 1.0
    for row in range(len(cells)):
        code = np.uint32(abs(cells[row]) if abs(cells[row]) < last else last)
        state[row] = (1.0 + (is_listed[code] != misses_high)) * (before[row] == passing)
    for code in codes:
        is_listed[code] = False


@inlined
def _factors(t: float, z_before: float, share: float) -> Any:
    """How a branch changes f, and (o − z) / f: for rows that take it, that do not, and that failed
    an earlier test of its column."""
    z = z_before * share
    over_before, f = 1.0 / (t + z_before * (1.0 - t)), t + z * (1.0 - t)
    taken = (1.0 - z_before) * over_before
    ratios = f * over_before, z * (1.0 - t) * over_before, share
    return ratios, ((1.0 - z) / f - taken, -1.0 / (1.0 - t) - taken, 0.0)


@inlined
def _by_state(state: float, choices: Any, may_fail: bool) -> Any:
    low, high, failed = choices
    other = failed if may_fail & (state < 0.5) else low
    return high if state > 1.5 else other


@inlined
def _weights(t: float, z_before: float, half: Any, is_high: bool) -> Any:
    """By state: what a half's row of numbers counts for in its fork's sum, and in the credit."""
    ratios, gains = _factors(t, z_before, half.share)
    a, b, c = ratios[0] * half.amount, ratios[1] * half.amount, ratios[2] * half.amount
    if half.has_sums:
        a = b = c = 1.0
    if is_high:
        return (b, a, c), (b * gains[1], a * gains[0], 0.0)
    return (a, b, c), (a * gains[0], b * gains[1], 0.0)


@inlined
def _join(rows: Any, n: int, low: Any, high: Any, may_fail: bool) -> None:
    state, lows, highs, total, credit = rows
    for row in range(n):
        at, x, y = state[row], lows[row], highs[row]
        total[row] = x * _by_state(at, low[0], may_fail) + y * _by_state(at, high[0], may_fail)
        credit[row] += x * _by_state(at, low[1], may_fail) + y * _by_state(at, high[1], may_fail)


@subroutine
def _open(
    terms: Any, stack: Any, depth: int, first: int, stop: int, numbers: Any, rows: Any
) -> None:
    """Starts a fork between the halves of these siblings."""
    fork = stack.forks[depth]
    fork.split, fork.first, fork.stop, fork.side = terms.nodes[first].parent, first, stop, 0
    column = terms.nodes[fork.split].column
    fork.earlier, stack.latest[column] = stack.latest[column], depth
    middle, total = (first + stop) // 2, 0.0
    for side in range(2):
        half = stack.halves[depth, side]
        half.share, half.amount, half.has_sums = 0.0, 0.0, False
        for node in range(middle if side else first, stop if side else middle):
            half.share += terms.nodes[node].share
            half.has_sums |= stack.is_live[node]
        total += half.share
    for half in stack.halves[depth]:
        half.share = half.share / total if total else 0.5
    _test(terms, stack, depth, numbers[column, rows[0] : rows[1]])


@kernel
def credit_terms(terms: Any, stack: Any, numbers: Any, start: int, n: int, totals: Any) -> None:
    """Adds to `totals` [output, column, row], for `n` rows of `numbers` [column, row]."""
    nodes, forks, products, sums = terms.nodes, stack.forks, stack.products, stack.sums
    for term in range(len(terms.root)):
        root = nodes[terms.root[term]]
        if root.column == LEAF:
            continue
        for entry in range(terms.start[term], terms.start[term + 1]):
            node = terms.leaves[entry]
            stack.amount[node] = terms.amounts[entry]
            while nodes[node].parent >= 0 and not stack.is_live[node]:
                stack.is_live[node], node = True, nodes[node].parent
        points = terms.quadrature[terms.points[term, 0] : terms.points[term, 1]]
        for point in range(len(points)):
            for row in range(n):
                products[1, point, row] = points[point, 1]
        depth = 1
        _open(terms, stack, depth, root.first_child, root.stop, numbers, (start, start + n))
        while depth:
            fork, state = forks[depth], stack.states[depth]
            z_before = forks[fork.earlier].z
            if fork.side < 2:  # go down its next half
                half, middle = stack.halves[depth, fork.side], (fork.first + fork.stop) // 2
                first, stop = (middle, fork.stop) if fork.side else (fork.first, middle)
                fork.side, fork.z = fork.side + 1, z_before * half.share
                if not half.has_sums:
                    continue
                if stop - first == 1:
                    stack.is_live[first] = False
                    if nodes[first].column == LEAF:
                        half.has_sums, half.amount = False, stack.amount[first]
                        continue
                    first, stop = nodes[first].first_child, nodes[first].stop
                for point in range(len(points)):
                    a, b, c = _factors(points[point, 0], z_before, half.share)[0]
                    ratios = (a, b, c) if fork.side == 1 else (b, a, c)
                    above, own = products[depth, point], products[depth + 1, point]
                    for row in range(n):
                        own[row] = above[row] * _by_state(state[row], ratios, True)
                depth += 1
                _open(terms, stack, depth, first, stop, numbers, (start, start + n))
                continue

            column, low, high = (
                nodes[fork.split].column,
                stack.halves[depth, 0],
                stack.halves[depth, 1],
            )
            for point in range(len(points)):
                rows = (
                    state,
                    sums[depth, 0, point] if low.has_sums else products[depth, point],
                    sums[depth, 1, point] if high.has_sums else products[depth, point],
                    sums[depth - 1, forks[depth - 1].side - 1, point],
                    totals[terms.output[term], column],
                )
                of_low = _weights(points[point, 0], z_before, low, False)
                of_high = _weights(points[point, 0], z_before, high, True)
                if fork.earlier:
                    _join(rows, n, of_low, of_high, True)
                else:  # as at most forks; the loop then has half the choices to make
                    _join(rows, n, of_low, of_high, False)
            stack.latest[column], depth = fork.earlier, depth - 1
