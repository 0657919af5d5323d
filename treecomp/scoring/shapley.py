"""Each column's exact Shapley value for each row. It plans the work of `shapley_walk.py`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.core.build import starts_of
from treecomp.core.flat_forest import FlatForest, pair
from treecomp.core.totals import branch_shares
from treecomp.scoring.arrays import apply_missing_range
from treecomp.scoring.shapley_walk import FORK, HALF, NODE, Stack, Terms, credit_terms, survey_paths
from treecomp.support.alignment import aligned
from treecomp.support.threads import map_threads
from treecomp.tree import Floats, Forest

_BLOCK = 256  # rows that go down a tree together
_WORK_BYTES = 1 << 25  # for each thread; a very deep tree takes smaller blocks
_WORK_PER_CALL = 50_000_000  # rows × leaves' amounts, between chances to notice Ctrl-C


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
        reach, (n_columns, n_forks) = np.empty(len(nodes)), np.zeros((2, len(nodes)), np.int32)
        survey_paths(nodes, reach, n_columns, n_forks)
        expected = np.bincount(flat.output, flat.amount * reach[flat.leaf], len(base))
        self.base: Floats = (base + expected) / divisor

        keys = pair(flat.tree[flat.leaf], flat.output)
        order = keys.argsort(kind="stable")
        terms, first = np.unique(keys[order], return_index=True)
        # A polynomial of degree n − 1 needs half as many points.
        n_points = (np.maximum.reduceat(n_columns, flat.tree_start[:-1]) + 1) // 2
        sizes, size_of = np.unique(np.maximum(n_points, 1), return_inverse=True)
        point_start = starts_of(sizes)
        self._terms = Terms(
            nodes=nodes,
            code_start=starts_of(np.bincount(flat.case, minlength=len(nodes))),
            codes=flat.code,
            root=flat.tree_start[terms >> 32],
            output=terms.astype(np.int32),
            points=np.column_stack((point_start[:-1], point_start[1:]))[size_of[terms >> 32]],
            start=np.append(first, len(keys)).astype(np.int32),
            leaves=flat.leaf[order],
            amounts=flat.amount[order] / divisor,
            quadrature=np.concatenate(list(map(_gauss_legendre, sizes.tolist()))),
        )
        self._depth = int(n_forks.max()) + 1
        self._n_points, self._n_codes = int(sizes.max()), int(flat.n_codes.max(initial=0))

    def values(
        self, cells: NDArray[Any] | Mapping[int, NDArray[Any]], n_rows: int, threads: int
    ) -> Floats:
        """[row, feature, output]; without the last where there is one score."""
        features, used, n_outputs = self._forest.features, self._forest.used, len(self.base)
        result = np.zeros((n_rows, len(features), n_outputs))
        row_bytes = 8 * (3 * self._depth * self._n_points + n_outputs * len(used))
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
            width = (block + 7) // 8 * 8 | 8  # an odd number of cache lines, lest rows compete
            stack, totals = self._stack(width), aligned((n_outputs, len(used), width))
            for start in range(0, numbers.shape[1], block):
                n = min(block, numbers.shape[1] - start)
                totals.fill(0.0)
                credit_terms(self._terms, stack, numbers, start, n, totals)
                result[first + start : first + start + n, used] = totals[:, :, :n].T

        map_threads(fill, range(0, n_rows if used else 0, step), threads)
        return result[:, :, 0] if n_outputs == 1 else result

    def _stack(self, width: int) -> Stack:
        depth, n_nodes = self._depth, len(self._terms.nodes)
        forks, states = np.zeros(depth, FORK), aligned((depth, width))
        forks["side"][0] = forks["z"][0] = states[0] = 1  # every row passes where no test has been
        return Stack(
            forks=forks,
            halves=np.empty((depth, 2), HALF),
            states=states,
            products=aligned((depth, self._n_points, width)),
            sums=aligned((depth, 2, self._n_points, width)),
            latest=np.zeros(len(self._forest.used), np.int32),
            amount=np.empty(n_nodes),
            is_live=np.zeros(n_nodes, np.bool_),
            is_listed=np.zeros(self._n_codes, np.bool_),
        )


def _nodes(flat: FlatForest, shares: Floats) -> NDArray[np.void]:
    nodes = np.empty(len(shares), NODE)
    for name in ("column", "parent", "first_child", "fallback", "cut"):
        nodes[name] = getattr(flat, name)
    nodes["stop"], nodes["share"] = flat.first_child + flat.n_children, shares
    nodes["is_coded"] = np.append(flat.n_codes > 0, False)[flat.column]
    return nodes


@cache
def _gauss_legendre(n_points: int) -> Floats:
    places, weights = np.polynomial.legendre.leggauss(n_points)
    return np.column_stack(((places + 1) / 2, weights / 2))
