"""A plan to take one record down many trees at once, with no branch to mispredict.

Each cell becomes a key: an unsigned integer in the order of the numbers. One step is then
`at = first[at] + (keys[cell[at]] > cut[at])`, and a leaf steps to itself. So trees take their
steps side by side, and the processor overlaps their loads.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.codegen.tables import children_by_code
from treecomp.core.flat_forest import FlatForest
from treecomp.tree import LEAF, Floats

_MOST_ROUTES = 2**20
_MOST_BRANCHES = 256  # so that a route is a byte


@dataclass(frozen=True)
class Lockstep:
    # Each key's place in `Forest.used`, and whether a missing number there goes above all cuts.
    keys: list[tuple[int, bool]]
    # By node. No key is above a leaf's cut, whose complement is the leaf's number. Nor is one above
    # the cut of a split on categories, where a row adds `routes[route + code]` in its place.
    cuts: list[int]
    firsts: list[int]
    cells: list[int]
    route_starts: list[int]
    routes: list[int]  # empty where all inputs are numbers
    roots: list[int]


def plan_lockstep(flat: FlatForest) -> Lockstep | None:
    """None where splits on many categories would need too large a table."""
    if flat.n_children.max() > _MOST_BRANCHES or not (routed := _routes(flat)):
        return None
    nodes, numeric, is_leaf = np.arange(len(flat.tree)), flat.numeric_splits, flat.column == LEAF
    cuts = np.full(len(nodes), 2**64 - 1, np.uint64)
    cuts[numeric] = _keys(flat.cut[numeric])
    cuts[is_leaf] = ~np.arange(np.count_nonzero(is_leaf), dtype=np.uint64)
    wanted = 2 * flat.column
    wanted[numeric] += flat.fallback[numeric] != flat.first_child[numeric]
    keys = np.unique(wanted[~is_leaf])
    return Lockstep(
        keys=[(key // 2, bool(key % 2)) for key in keys.tolist()],
        cuts=cuts.tolist(),
        firsts=np.where(is_leaf, nodes, flat.first_child).tolist(),
        cells=np.searchsorted(keys, wanted).tolist(),
        route_starts=routed[0],
        routes=routed[1],
        roots=flat.tree_start[:-1].tolist(),
    )


def _keys(numbers: Floats) -> NDArray[Any]:
    """A negative number's bits are flipped, and any other's sign bit is set."""
    bits = (numbers + 0.0).view(np.uint64)
    return np.where(numbers < 0, ~bits, bits | np.uint64(2**63))


def _routes(flat: FlatForest) -> tuple[list[int], list[int]] | None:
    """Each node's start, and the routes. Nodes that test no category share a run of zeros."""
    starts, routes = [0] * len(flat.tree), [0] * int(flat.n_codes.max(initial=0))
    placed: dict[bytes, int] = {}
    for split in np.flatnonzero(np.append(flat.n_codes, 0)[flat.column]).tolist():
        children = children_by_code(flat, split)
        branches = (children - flat.first_child[split]).astype(np.uint8).tobytes()
        starts[split] = placed.setdefault(branches, len(routes))
        if starts[split] == len(routes):
            routes += branches
        if len(routes) > _MOST_ROUTES:
            return None
    return starts, routes
