"""Each column's exact Shapley value for each row: path-dependent TreeSHAP, by quadrature.

For a leaf and a column on its path, let `o` be 1 if the row passes all the path's tests of that
column, `z` the share of training rows that do, and f(t) = o·t + z·(1 − t). The leaf gives the
column amount · (o − z) · ∫ Π f dt, over 0 to 1 and the path's other columns. The integrand is a
polynomial, so a few Gauss-Legendre points give the integral exactly.

One walk carries the product of all the f down, and the leaves' sums of it up. Each branch then
credits its column with that sum times (o − z) / f, less what the last branch on the same column
takes for the same leaves. Every step is a loop over a block of rows with no branch in it.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecomp.core.build import starts_of
from treecomp.core.flat_forest import FlatForest, pair
from treecomp.core.totals import branch_shares
from treecomp.scoring.arrays import apply_missing_range
from treecomp.support.jit import inlined, kernel, subroutine
from treecomp.support.threads import map_threads
from treecomp.tree import LEAF, Floats, Forest, Ints

_BLOCK = 256  # rows that go down a tree together
_WORK_BYTES = 1 << 25  # for each thread; a very deep tree takes smaller blocks
_WORK_PER_CALL = 50_000_000  # rows × leaves' amounts, between chances to notice Ctrl-C

_NODE = np.dtype(
    [
        *((name, np.int32) for name in ("column", "parent", "first_child", "stop", "fallback")),
        # The codes that lead to it or, for a fallback, to its siblings. -1 after a numeric split.
        *((name, np.int32) for name in ("first_code", "stop_code")),
        ("cut", np.float64),
        ("share", np.float64),  # of its parent's training rows
    ],
    align=True,
)


class _Terms(NamedTuple):
    """A term is what one tree adds to one output."""

    nodes: NDArray[np.void]
    codes: Ints
    root: Ints
    output: Ints
    points: Ints  # [term, 2]: its range of the quadrature
    start: Ints  # ranges of the next two
    leaves: Ints
    amounts: Floats
    quadrature: Floats  # [point, 2]: its place and weight


class _Stack(NamedTuple):
    """The walk's state at each depth."""

    node: Ints
    next_child: Ints
    earlier: Ints  # the depth of the last branch on the same column, or 0
    share: Floats  # z
    # [depth, row]: 2 if the row passes this test and the earlier ones of its column, 1 if it
    # passes only those, and else 0.
    state: Floats
    products: Floats  # [depth, point, row], with the points' weights
    sums: Floats  # [depth, point, row]
    latest: Ints  # by column: the depth of the last branch on it
    amount: Floats  # by node
    is_live: NDArray[np.bool_]  # by node: whether a leaf of the term lies under it
    is_listed: NDArray[np.bool_]  # by code


class Shapley:
    """Built once for a model. It explains a forest's scores, and a lone tree's own answers."""

    def __init__(self, forest: Forest) -> None:
        self._forest = forest
        if forest.combine:
            base, divisor = np.array(forest.combine.base), forest.combine.divisor
        else:
            base, divisor = np.zeros(len(forest.classes or "1")), 1.0
        if forest.classes and not forest.combine:
            starts, outputs, values = forest.tree.shares
            tree = replace(forest.tree, value_start=starts, outputs=outputs, values=values)
            forest = replace(forest, trees=(tree,))
        flat = FlatForest.of(forest)
        nodes = _nodes(flat, np.concatenate(list(map(branch_shares, forest.trees))))
        reach, n_columns = np.empty(len(nodes)), np.zeros(len(nodes), np.int32)
        _survey(nodes, reach, n_columns)
        expected = np.bincount(flat.output, flat.amount * reach[flat.leaf], len(base))
        self.base: Floats = (base + expected) / divisor

        keys = pair(flat.tree[flat.leaf], flat.output)
        order = keys.argsort(kind="stable")
        terms, first = np.unique(keys[order], return_index=True)
        # A polynomial of degree n − 1 needs half as many points; the kernel takes them in pairs.
        n_pairs = (np.maximum.reduceat(n_columns, flat.tree_start[:-1]) + 3) // 4
        sizes, size_of = np.unique(2 * np.maximum(n_pairs, 1), return_inverse=True)
        point_start = starts_of(sizes)
        self._terms = _Terms(
            nodes=nodes,
            codes=flat.code,
            root=flat.tree_start[terms >> 32],
            output=terms.astype(np.int32),
            points=np.column_stack((point_start[:-1], point_start[1:]))[size_of[terms >> 32]],
            start=np.append(first, len(keys)).astype(np.int32),
            leaves=flat.leaf[order],
            amounts=flat.amount[order] / divisor,
            quadrature=np.concatenate(list(map(_gauss_legendre, sizes.tolist()))),
        )
        self._depth = max(tree.depth for tree in forest.trees) + 1
        self._n_points, self._n_codes = int(sizes.max()), int(flat.n_codes.max(initial=0))

    def values(
        self, cells: NDArray[Any] | Mapping[int, NDArray[Any]], n_rows: int, threads: int
    ) -> Floats:
        """[row, feature, output]; without the last where there is one score."""
        features, used, n_outputs = self._forest.features, self._forest.used, len(self.base)
        result = np.zeros((n_rows, len(features), n_outputs))
        row_bytes = 8 * (2 * self._depth * self._n_points + n_outputs * len(used))
        block = max(min(_BLOCK, _WORK_BYTES // row_bytes, -(-n_rows // threads)), 1)
        n_blocks = min(_WORK_PER_CALL // (block * len(self._terms.leaves) + 1), 16)
        step = block * max(min(n_blocks, n_rows // (block * threads)), 1)

        def fill(first: int) -> None:
            rows = slice(first, min(first + step, n_rows))
            numbers = np.empty((len(used), rows.stop - first))
            for place, index in enumerate(used):
                is_matrix = isinstance(cells, np.ndarray)
                numbers[place] = cells[rows, index] if is_matrix else cells[index][rows]  # type: ignore[index]
                apply_missing_range(features[index], numbers[place])
            stack, totals = self._stack(block), np.empty((n_outputs, len(used), block))
            for start in range(0, numbers.shape[1], block):
                n = min(block, numbers.shape[1] - start)
                totals.fill(0.0)
                _credit_terms(self._terms, stack, numbers, start, n, totals)
                result[first + start : first + start + n, used] = totals[:, :, :n].T

        map_threads(fill, range(0, n_rows if used else 0, step), threads)
        return result[:, :, 0] if n_outputs == 1 else result

    def _stack(self, block: int) -> _Stack:
        depth, n_nodes = self._depth, len(self._terms.nodes)
        width = block + 8  # with a power of two between them, rows would compete for the cache
        node, next_child, earlier = np.empty((3, depth), np.int32)
        products, sums = np.empty((2, depth, self._n_points, width))
        return _Stack(
            node,
            next_child,
            earlier,
            share=np.ones(depth),
            state=np.full((depth, width), 2.0),
            products=products,
            sums=sums,
            latest=np.zeros(len(self._forest.used), np.int32),
            amount=np.empty(n_nodes),
            is_live=np.zeros(n_nodes, np.bool_),
            is_listed=np.zeros(self._n_codes, np.bool_),
        )


def _nodes(flat: FlatForest, shares: Floats) -> NDArray[np.void]:
    nodes = np.empty(len(shares), _NODE)
    for name in ("column", "parent", "first_child", "fallback", "cut"):
        nodes[name] = getattr(flat, name)
    nodes["stop"], nodes["share"] = flat.first_child + flat.n_children, shares
    own, above = np.arange(len(nodes)), nodes[flat.parent]
    is_fallback = above["fallback"] == own
    is_coded = np.append(flat.n_codes > 0, False)[above["column"]]
    first, stop = np.where(is_fallback, (above["first_child"], above["stop"]), (own, own + 1))
    nodes["first_code"] = np.where(is_coded, flat.case.searchsorted(first), -1)
    nodes["stop_code"] = flat.case.searchsorted(stop)
    return nodes


@cache
def _gauss_legendre(n_points: int) -> Floats:
    places, weights = np.polynomial.legendre.leggauss(n_points)
    return np.column_stack(((places + 1) / 2, weights / 2))


@kernel
def _survey(nodes: Any, reach: Any, n_columns: Any) -> None:
    """Each node's share of its tree's rows, and the number of columns on the path to it."""
    for index in range(len(nodes)):
        split = nodes[index].parent
        reach[index] = 1.0 if split < 0 else reach[split] * nodes[index].share
        if split >= 0 and index > nodes[split].first_child:
            n_columns[index] = n_columns[index - 1]
        elif split >= 0:
            above = nodes[split].parent
            while above >= 0 and nodes[above].column != nodes[split].column:
                above = nodes[above].parent
            n_columns[index] = n_columns[split] + (above < 0)


@subroutine
def _test(terms: Any, stack: Any, child: int, cells: Any, before: Any, state: Any) -> None:
    node, split = terms.nodes[child], terms.nodes[terms.nodes[child].parent]
    is_fallback = split.fallback == child
    if node.first_code < 0:
        cut, is_second = split.cut, child != split.first_child
        for row in range(len(cells)):
            passes = (cells[row] > cut) == is_second if cells[row] == cells[row] else is_fallback
            state[row] = (2.0 if passes else 1.0) if before[row] == 2.0 else 0.0
        return
    codes, is_listed = terms.codes[node.first_code : node.stop_code], stack.is_listed
    for code in codes:
        is_listed[code] = True
    last = len(is_listed) - 1.0
    for row in range(len(cells)):
        code = np.uint32(abs(cells[row]) if abs(cells[row]) < last else last)
        state[row] = (1.0 + (is_listed[code] != is_fallback)) * (before[row] == 2.0)
    for code in codes:
        is_listed[code] = False


@inlined
def _factors(t: float, z_before: float, share: float) -> Any:
    """For the states 2, 1 and 0: the change in f. For 2 and 1: the change in (o − z) / f."""
    z = z_before * share
    over_before, f = 1.0 / (t + z_before * (1.0 - t)), t + z * (1.0 - t)
    taken = (1.0 - z_before) * over_before
    ratios = f * over_before, (f - t) * over_before, share
    return ratios, ((1.0 - z) / f - taken, -1.0 / (1.0 - t) - taken, 0.0)


@inlined
def _by_state(state: float, choices: Any) -> Any:
    return choices[0] if state == 2.0 else choices[1] if state == 1.0 else choices[2]


@kernel
def _credit_terms(terms: Any, stack: Any, numbers: Any, first: int, n: int, totals: Any) -> None:
    """Adds to `totals` [output, column, row], for `n` rows of `numbers` [column, row]."""
    nodes, products, sums, is_live = terms.nodes, stack.products, stack.sums, stack.is_live
    for term in range(len(terms.root)):
        for entry in range(terms.start[term], terms.start[term + 1]):
            node = terms.leaves[entry]
            stack.amount[node] = terms.amounts[entry]
            while nodes[node].parent >= 0 and not is_live[node]:
                is_live[node], node = True, nodes[node].parent
        points = terms.quadrature[terms.points[term, 0] : terms.points[term, 1]]
        for point in range(len(points)):
            for row in range(n):
                products[0, point, row], sums[0, point, row] = points[point, 1], 0.0
        depth, stack.node[0] = 0, terms.root[term]
        stack.next_child[0] = nodes[terms.root[term]].first_child
        while True:
            child = stack.next_child[depth]
            is_done = child == nodes[stack.node[depth]].stop
            if is_done and depth == 0:
                break
            if is_done:
                child, depth = stack.node[depth], depth - 1
            else:
                stack.next_child[depth] += 1
                if not is_live[child]:
                    continue
                is_live[child] = False
            column, below, share = nodes[stack.node[depth]].column, depth + 1, nodes[child].share
            state, credit = stack.state[below], totals[terms.output[term], column]
            if not is_done:
                stack.earlier[below] = stack.latest[column]
                cells = numbers[column, first : first + n]
                _test(terms, stack, child, cells, stack.state[stack.earlier[below]], state)
            z_before, is_leaf = stack.share[stack.earlier[below]], nodes[child].column == LEAF

            # Two points to a pass halve the loads of the states and the credits.
            for a in range(0, len(points), 2):
                b = a + 1
                ratio_a, gain_a = _factors(points[a, 0], z_before, share)
                ratio_b, gain_b = _factors(points[b, 0], z_before, share)
                above_a, above_b = products[depth, a], products[depth, b]
                sum_a, sum_b = sums[depth, a], sums[depth, b]
                if is_leaf:
                    amount = stack.amount[child]
                    ratio_a = ratio_a[0] * amount, ratio_a[1] * amount, share * amount
                    ratio_b = ratio_b[0] * amount, ratio_b[1] * amount, share * amount
                    for row in range(n):
                        at = state[row]
                        x = above_a[row] * _by_state(at, ratio_a)
                        y = above_b[row] * _by_state(at, ratio_b)
                        sum_a[row] += x
                        sum_b[row] += y
                        credit[row] += x * _by_state(at, gain_a) + y * _by_state(at, gain_b)
                elif is_done:
                    own_a, own_b = sums[below, a], sums[below, b]
                    for row in range(n):
                        at, x, y = state[row], own_a[row], own_b[row]
                        sum_a[row] += x
                        sum_b[row] += y
                        credit[row] += x * _by_state(at, gain_a) + y * _by_state(at, gain_b)
                else:
                    own_a, own_b = products[below, a], products[below, b]
                    for row in range(n):
                        own_a[row] = above_a[row] * _by_state(state[row], ratio_a)
                        own_b[row] = above_b[row] * _by_state(state[row], ratio_b)
                    own_a, own_b = sums[below, a], sums[below, b]
                    for row in range(n):
                        own_a[row] = own_b[row] = 0.0
            if is_done:
                stack.latest[column] = stack.earlier[below]
            elif not is_leaf:
                stack.node[below], stack.next_child[below] = child, nodes[child].first_child
                stack.latest[column], stack.share[below], depth = below, z_before * share, below
