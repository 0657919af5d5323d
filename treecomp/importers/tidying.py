"""Makes the finished trees: no branch that nothing takes, and one split for a chain on a column.

All the trees are worked on together, a level at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.core.build import arrange, starts_of
from treecomp.importers.folding import Folded
from treecomp.importers.source import Flags, Indices, Splits, unsupported
from treecomp.tree import LEAF, NO_LABEL, Tree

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


def finished_trees(
    splits: Splits, tree_start: Indices, folded: Folded, labels: NDArray[Any] | None
) -> Iterator[Tree]:
    n = len(folded.feature)
    unseen_code = np.array([f.unseen_code * f.is_categorical for f in folded.features] + [0])
    unseen_code = unseen_code[folded.feature]  # above 0 just for a categorical split
    branches = _branches(folded, tree_start[:-1], unseen_code > 0)
    children = np.flatnonzero(branches.kept & (branches.parent != _NONE))
    parents = branches.parent[children]
    in_set = unseen_code[parents] > 0
    cases = children[in_set]

    # A categorical split's children go by their first category. The fallback is the one that takes
    # unseen values or, if none does, the heaviest.
    set_of, set_start, codes = _distinct_sets(branches.codes[cases])
    first, size = set_start[set_of], np.diff(set_start)[set_of]
    takes_unseen = codes[first + size - 1] == unseen_code[parents[in_set]]
    place = branches.is_second[children].astype(np.intp)
    place[in_set] = codes[first]
    order = np.argsort(parents << 32 | place)
    n_children = np.bincount(parents, minlength=n)
    child_start = starts_of(n_children)
    place[order] = np.arange(len(order)) - child_start[parents[order]]
    otherwise = np.where(folded.missing_left, 0, 1)
    by_claim = np.lexsort((size, splits.rows[cases], takes_unseen, parents[in_set]))
    best = by_claim[np.diff(parents[in_set][by_claim], append=n) != 0]
    otherwise[parents[in_set][best]] = place[in_set][best]

    size -= takes_unseen
    if len(tree_start) > 2:
        size[best] *= size[best] <= _MAX_FALLBACK_LIST
    member_first, n_members = np.zeros((2, n), np.intp)
    member_first[cases], n_members[cases] = first, size
    value_start = starts_of(np.bincount(splits.leaf, minlength=n))
    label = np.full(n, NO_LABEL) if labels is None else labels

    # Number each tree's kept nodes from 0. A dead root gives way to a node below it.
    kept = np.flatnonzero(branches.kept)
    tree_of = np.searchsorted(tree_start, kept, side="right") - 1
    kept = kept[np.argsort(2 * tree_of + (branches.parent[kept] != _NONE), kind="stable")]
    kept_start = starts_of(np.bincount(tree_of))
    number = np.zeros(n, np.intp)
    number[kept] = np.arange(len(kept)) - kept_start[tree_of]
    numbered_children, outputs = number[children[order]], splits.output.astype(np.int32)
    for start, stop in pairwise(kept_start):
        nodes = kept[start:stop]
        yield arrange(
            feature=folded.feature[nodes],
            cut=folded.cut[nodes] + 0.0,  # never -0.0
            otherwise=otherwise[nodes],
            child_ranges=(child_start[nodes], n_children[nodes]),
            children=numbered_children,
            member_ranges=(member_first[nodes], n_members[nodes]),
            members=codes,
            rows=splits.rows[nodes],
            label=label[nodes],
            value_ranges=(value_start[nodes], value_start[nodes + 1] - value_start[nodes]),
            outputs=outputs,
            values=splits.amount,
        )[0]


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
