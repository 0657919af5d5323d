"""Makes the finished trees: no branch that nothing takes, and one split for a chain on a column.

All the trees are worked on together, a level at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.core.build import arrange, starts_of
from treecomp.importers.folding import Folded
from treecomp.importers.source import Flags, Indices, Splits, unsupported
from treecomp.tree import LEAF, NO_LABEL, Floats, Tree

MAX_DEPTH = 10_000
_NONE = -1
_MAX_FALLBACK_LIST = 32  # in a forest, a longer list of "the other categories" is only bulk


@dataclass(frozen=True, eq=False)
class _Branches:
    """By node: how it hangs in the finished tree."""

    kept: Flags
    parent: Indices
    is_second: Flags  # of a numeric split's two children
    codes: NDArray[np.object_]  # those that reach it from a categorical split


@dataclass(frozen=True, eq=False)
class _Members:
    """By node: the range of `codes` that leads to it from a categorical split."""

    codes: NDArray[np.int32]
    first: Indices
    size: Indices
    takes_unseen: Flags  # the unseen code is never listed


def finished_trees(splits: Splits, tree_start: Indices, folded: Folded) -> Iterator[Tree]:
    n = len(folded.feature)
    unseen_code = np.array([f.unseen_code * f.is_categorical for f in folded.features] + [0])
    unseen_code = unseen_code[folded.feature]  # above 0 just for a categorical split
    branches = _branches(folded, tree_start[:-1], unseen_code > 0)
    children = np.flatnonzero(branches.kept & (branches.parent != _NONE))
    cases = children[unseen_code[branches.parent[children]] > 0]
    members = _members(branches, cases, unseen_code)
    children = _in_order(branches, children, cases, members)
    n_children = np.bincount(branches.parent[children], minlength=n)
    child_start = starts_of(n_children)
    place = np.zeros(n, np.intp)  # among its siblings
    place[children] = np.arange(len(children)) - child_start[branches.parent[children]]

    fallbacks = _fallbacks(branches, cases, members, splits.rows)
    otherwise = np.where(folded.missing_left, 0, 1)
    otherwise[branches.parent[fallbacks]] = place[fallbacks]
    if len(tree_start) > 2:
        members.size[fallbacks[members.size[fallbacks] > _MAX_FALLBACK_LIST]] = 0

    value_start = starts_of(np.bincount(splits.leaf, minlength=n))
    label = np.full(n, NO_LABEL) if splits.label is None else splits.label
    nodes_by_tree, number = _numbered(branches, tree_start)
    numbered_children, outputs = number[children], splits.output.astype(np.int32)
    for nodes in nodes_by_tree:
        tree, order = arrange(
            feature=folded.feature[nodes],
            cut=folded.cut[nodes] + 0.0,  # never -0.0
            otherwise=otherwise[nodes],
            child_ranges=(child_start[nodes], n_children[nodes]),
            children=numbered_children,
            member_ranges=(members.first[nodes], members.size[nodes]),
            members=members.codes,
            rows=splits.rows[nodes],
            label=label[nodes],
            value_ranges=(value_start[nodes], value_start[nodes + 1] - value_start[nodes]),
            outputs=outputs,
            values=splits.amount,
        )
        leaves = nodes[order][tree.feature == LEAF]
        yield tree if splits.shares is None else replace(tree, probabilities=splits.shares[leaves])


def _members(branches: _Branches, cases: Indices, unseen_code: Indices) -> _Members:
    set_of, set_start, codes = _distinct_sets(branches.codes[cases])
    first, size = np.zeros((2, len(unseen_code)), np.intp)
    first[cases], size[cases] = set_start[set_of], np.diff(set_start)[set_of]
    takes_unseen = np.zeros(len(unseen_code), np.bool_)
    last_code = codes[first[cases] + size[cases] - 1]
    takes_unseen[cases] = last_code == unseen_code[branches.parent[cases]]
    return _Members(codes, first, size - takes_unseen, takes_unseen)


def _in_order(branches: _Branches, children: Indices, cases: Indices, members: _Members) -> Indices:
    """Siblings together: a numeric split's by side, a categorical one's by first category."""
    rank = branches.is_second.astype(np.intp)
    rank[cases] = members.codes[members.first[cases]]
    return children[np.argsort(branches.parent[children] << 32 | rank[children])]


def _fallbacks(branches: _Branches, cases: Indices, members: _Members, rows: Floats) -> Indices:
    """Each categorical split's child that takes unseen values or, if none does, its heaviest."""
    claims = members.size[cases], rows[cases], members.takes_unseen[cases], branches.parent[cases]
    by_claim = cases[np.lexsort(claims)]
    is_last_sibling = np.diff(branches.parent[by_claim], append=_NONE) != 0
    return by_claim[is_last_sibling]  # type: ignore[no-any-return]


def _numbered(branches: _Branches, tree_start: Indices) -> tuple[list[Indices], Indices]:
    """Each tree's kept nodes, and their numbers in it. A dead root gives way to a node below."""
    kept = np.flatnonzero(branches.kept)
    tree_of = np.searchsorted(tree_start, kept, side="right") - 1
    kept = kept[np.lexsort((branches.parent[kept] != _NONE, tree_of))]  # each root first
    kept_start = starts_of(np.bincount(tree_of))
    number = np.zeros(len(branches.kept), np.intp)
    number[kept] = np.arange(len(kept)) - kept_start[tree_of]
    return np.split(kept, kept_start[1:-1]), number


def _distinct_sets(sets: NDArray[np.object_]) -> tuple[Indices, NDArray[Any], NDArray[np.int32]]:
    """Which distinct set each one is, and the distinct sets as ranges of ascending codes."""
    numbers: dict[int, int] = {}
    set_of = np.array([numbers.setdefault(each, len(numbers)) for each in sets], np.intp)
    packed = [each.to_bytes((each.bit_length() + 7) // 8, "little") for each in numbers]
    octets = np.frombuffer(b"".join(packed), np.uint8)
    lengths = np.array([len(each) for each in packed], np.intp)
    filled = np.flatnonzero(octets)
    which, bit = np.nonzero(np.unpackbits(octets[filled, None], axis=1, bitorder="little"))
    owner = np.searchsorted(np.cumsum(lengths), filled, side="right")
    octet = filled - starts_of(lengths)[owner]
    sizes = np.bincount(owner[which], minlength=len(packed))
    return set_of, starts_of(sizes), (8 * octet[which] + bit).astype(np.int32)


def _levels(folded: Folded, roots: Indices) -> tuple[list[Indices], Indices]:
    """The splits at each depth, and each node's parent."""
    levels: list[Indices] = []
    parent, level = np.full(len(folded.feature), _NONE), roots
    while len(level := level[folded.feature[level] != LEAF]):
        if len(levels) == MAX_DEPTH:
            raise unsupported(f"a tree more than {MAX_DEPTH:,} levels deep")
        levels.append(level)
        parent[folded.left[level]] = parent[folded.right[level]] = level
        level = np.concatenate((folded.left[level], folded.right[level]))
    return levels, parent


def _last_tests(feature: Indices, parent: Indices) -> Indices:
    """For each split, the nearest node on its path that a test of the same feature led to."""
    found = np.full(len(feature), _NONE)
    split = at = np.flatnonzero(feature != LEAF)
    while len(split):
        above = parent[at]
        has_parent = above != _NONE
        same = has_parent & (feature[above] == feature[split])
        found[split[same]] = at[same]
        climbing = has_parent & ~same
        split, at = split[climbing], above[climbing]
    return found


def _branches(folded: Folded, roots: Indices, is_categorical: Flags) -> _Branches:
    n, feature = len(folded.feature), folded.feature
    levels, source_parent = _levels(folded, roots)
    last_test = _last_tests(feature, source_parent)
    # What can reach each node, of the feature that its source parent tests. The spare last entry
    # serves _NONE, where anything can.
    least, most = np.full(n + 1, -np.inf), np.full(n + 1, np.inf)
    may_miss, codes = np.ones(n + 1, np.bool_), np.zeros(n + 1, object)
    branches = _Branches(
        np.zeros(n, np.bool_), np.full(n, _NONE), np.zeros(n, np.bool_), np.zeros(n, object)
    )
    kept, parent = branches.kept, branches.parent
    kept[roots] = True
    for level in levels:
        split = level[kept[level]]
        left, right, last = folded.left[split], folded.right[split], last_test[split]
        cut, missing_left = folded.cut[split], folded.missing_left[split]
        least[left], most[left] = least[last], np.minimum(most[last], cut)
        above = np.where(cut == np.inf, np.nan, np.nextafter(cut, np.inf))
        least[right], most[right] = np.maximum(least[last], above), most[last]
        may_miss[left], may_miss[right] = may_miss[last] & [missing_left, ~missing_left]
        pair = np.array([left, right])
        is_taken = may_miss[pair] | (least[pair] <= most[pair])

        on_set = is_categorical[split]
        arriving = np.where(
            last[on_set] == _NONE, folded.accepted[feature[split[on_set]]], codes[last[on_set]]
        )
        codes[left[on_set]] = arriving & folded.left_codes[split[on_set]]
        codes[right[on_set]] = arriving ^ codes[left[on_set]]
        is_taken[:, on_set] = codes[pair[:, on_set]] != 0
        is_taken[0] |= ~is_taken[1]  # the source may refuse every value

        # A split with a dead branch gives its own place to the other. A link in a chain of tests
        # on one categorical column hands both its branches to the head of the chain.
        is_dead = ~is_taken.all(axis=0)
        is_link = on_set & (parent[split] != _NONE) & (feature[parent[split]] == feature[split])
        kept[pair], kept[split] = is_taken, ~(is_dead | is_link)
        parent[pair] = np.where(kept[split], split, parent[split])
        branches.is_second[pair] = np.where(is_dead, branches.is_second[split], [[False], [True]])
        branches.codes[pair] = np.where(is_dead, branches.codes[split], codes[pair])
    return branches
