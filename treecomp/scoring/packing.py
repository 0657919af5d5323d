"""Lays a tree out for the walk in `kernels.py`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.building import spans
from treecomp.tree import LEAF, Forest

Array = NDArray[Any]

_FREE_ROUTES = 1 << 22  # beyond these, a split's table may not be much larger than its members


@dataclass(frozen=True)
class Packed:
    """Nodes in the walk's order, with one test for every kind of node: `cell * sign >= bound`.

    A numeric split's `otherwise` child comes first, where a failed test and so NaN leads. At
    other nodes the bound is NaN, so that a leaf leads to itself.
    """

    node: Array  # the tree's own index of each
    feature: Array  # a leaf takes the root's, so that it reads a cell that is there
    sign: Array
    bound: Array
    link: Array  # how far ahead the first child is or, with routes, where the node's start
    last_route: Array  # codes past this take this route; negative for a search among so many
    routes: Array | None  # how far ahead each outcome or code leads; None if no split needs it
    first_steps: int  # how many steps pass before it pays to look for finished rows


def pack(forest: Forest, flags_as_numbers: bool = False) -> Packed:
    """With `flags_as_numbers`, splits on codes 0 and 1 become cuts; see `has_plain_flags`."""
    tree = forest.tree
    is_leaf, first = tree.feature == LEAF, tree.child_start[:-1]
    on_codes = np.array([each.is_categorical for each in forest.features] + [False])[tree.feature]
    cut, is_flipped = tree.cut, tree.otherwise == 1
    is_swapped = is_flipped & ~on_codes
    if flags_as_numbers:
        to_zero, _ = _flag_children(forest, on_codes)
        cut = np.where(on_codes, 0.5, cut)
        is_swapped = is_flipped
        is_flipped = np.where(on_codes, to_zero != first + tree.otherwise, is_flipped)
        on_codes = np.zeros_like(on_codes)
    node = np.arange(tree.n_nodes)
    swapped = first[is_swapped]
    node[swapped], node[swapped + 1] = swapped + 1, swapped  # its own inverse

    above = np.where(cut == np.inf, np.nan, np.nextafter(cut, np.inf))
    bound = np.where(is_leaf | on_codes, np.nan, np.where(is_flipped, -cut, above))
    link = np.where(is_leaf, 0, first - node)
    last_route, routes = np.zeros(tree.n_nodes, np.int64), None
    if on_codes.any():
        link, last_route, routes = _routes(forest, on_codes, node, link)
    return Packed(
        node=node,
        feature=np.where(is_leaf, tree.feature[0], tree.feature)[node],
        sign=np.where(is_flipped & ~on_codes, -1.0, 1.0)[node],
        bound=bound[node],
        link=link[node],
        last_route=last_route[node],
        routes=routes,
        first_steps=_first_steps(forest),
    )


def _routes(
    forest: Forest, on_codes: Array, node: Array, link: Array
) -> tuple[Array, Array, Array]:
    """A table of children for each split or, where that would be mostly empty, a sorted list.

    A list is `[otherwise, code, child, code, child, …]`.
    """
    tree = forest.tree
    child = np.repeat(np.arange(tree.n_nodes), np.diff(tree.member_start))
    otherwise = tree.child_start[:-1] + tree.otherwise
    is_case = child != otherwise[tree.parent[child]]
    child, code = child[is_case], tree.members[is_case]
    split = tree.parent[child]
    ahead = child - node[split]
    n_members = np.bincount(split, minlength=tree.n_nodes)
    size = np.full(tree.n_nodes, 2)
    np.maximum.at(size, split, code + 2)
    is_list = (size > 8 * n_members + 64) & (np.cumsum(size) > _FREE_ROUTES)
    size[is_list] = 1 + 2 * n_members[is_list]
    start = np.cumsum(size) - size

    routes = np.repeat(np.where(on_codes, otherwise - node, link), size).astype(np.uint32)
    routes[start[~on_codes & (tree.feature != LEAF)] + 1] += 1
    listed = is_list[split]
    routes[start[split[~listed]] + code[~listed]] = ahead[~listed]
    order = np.lexsort((code[listed], split[listed]))
    pairs = np.column_stack((code[listed][order], ahead[listed][order]))
    routes[spans(start[is_list] + 1, size[is_list] - 1)] = pairs.ravel()
    return start, np.where(is_list, -n_members, (size - 1) * on_codes), routes


def _flag_children(forest: Forest, on_codes: Array) -> tuple[Array, Array]:
    """The children that codes 0 and 1 lead to from each node."""
    tree = forest.tree
    child = np.repeat(np.arange(tree.n_nodes), np.diff(tree.member_start))
    ways = np.tile(tree.child_start[:-1] + tree.otherwise, (2, 1))
    is_flag = tree.members < 2
    ways[tree.members[is_flag], tree.parent[child[is_flag]]] = child[is_flag]
    return ways[0], ways[1]


def _first_steps(forest: Forest) -> int:
    """The depth by which a third of the training rows had reached their leaves."""
    tree = forest.tree
    weights = np.where(tree.feature == LEAF, tree.rows if tree.rows[0] else 1.0, 0.0)
    finished = np.cumsum(np.add.reduceat(weights, [level.start for level in tree.levels]))
    return max(1, int(np.searchsorted(finished, finished[-1] / 3)))


def node_links(packed: Packed, offsets: Array) -> Array:
    """The walk's `links`, for a row that holds each feature's cell at one of these offsets."""
    return (offsets[packed.feature] << 32 | packed.link).astype(np.uint64)  # type: ignore[no-any-return]


def node_tests(packed: Packed, dtype: np.dtype[Any]) -> Array:
    """The walk's `tests`, for cells of this type."""
    with np.errstate(over="ignore"):
        bound = packed.bound.astype(dtype)
        # Rounding up keeps the test exact for narrower cells.
        bound = np.where(bound < packed.bound, np.nextafter(bound, np.inf), bound)
    fields = [bound, packed.sign] + ([] if packed.routes is None else [packed.last_route])
    return np.column_stack(fields).astype(dtype).ravel()
