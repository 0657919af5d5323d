"""Makes the finished trees, by following what can reach each node.

A branch that nothing takes is dropped, and a chain of tests on one categorical column becomes one
split. A test with several cuts becomes a chain, whose links repeat the branches that they share.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import chain, pairwise
from typing import Any

import numpy as np

from treecomp.core.build import spans, starts_of
from treecomp.core.totals import fold_up
from treecomp.importers.folding import Folded
from treecomp.importers.source import Indices, Splits, unsupported
from treecomp.tree import LEAF, NO_LABEL, Tree

MAX_DEPTH = 10_000
MAX_NODES = 4_000_000  # of a forest whose branches repeat
_MAX_FALLBACK_LIST = 32  # in a forest, a longer list of "the other categories" is only bulk

# What the tests above a node let through, from the last up: a feature, its values, and the rest.
# The values are codes, as bits; or the least and greatest number, and whether a missing one.
_Reach = tuple[int, Any, Any]
_ANYTHING: _Reach = LEAF, None, None
_Way = tuple[int, _Reach]  # a node of the source, and what reaches it
_Stop = tuple[int, int, float, int, tuple[_Way, ...]]  # node, feature, cut, otherwise and ways on
_Codes = tuple[int, ...]


def finished_trees(splits: Splits, tree_start: Indices, folded: Folded) -> Iterator[Tree]:
    walker = _Walker(splits, folded, is_forest=len(tree_start) > 2)
    value_start = starts_of(np.bincount(splits.leaf, minlength=len(splits.rows)))
    labels = np.full(len(splits.rows), NO_LABEL) if splits.label is None else splits.label
    for first, stop in pairwise(tree_start.tolist()):
        made, members = walker.tree(first, stop)
        nodes, features, cuts, otherwise, n_children = zip(*made, strict=True)
        origin, is_leaf = np.array(nodes), np.array(features) == LEAF
        n_values = value_start[origin + 1] - value_start[origin]
        held = spans(value_start[origin], n_values)
        tree = Tree(
            feature=np.array(features, np.int32),
            cut=np.array(cuts) + 0.0,  # never -0.0
            otherwise=np.array(otherwise, np.int32),
            child_start=starts_of(n_children, first=1),
            member_start=starts_of(list(map(len, members))),
            members=np.fromiter(chain.from_iterable(members), np.int32),
            rows=splits.rows[origin],
            label=labels[origin].astype(np.int32),
            value_start=starts_of(n_values),
            outputs=splits.output[held].astype(np.int32),
            values=splits.amount[held],
            probabilities=None if splits.shares is None else splits.shares[origin[is_leaf]],
        )
        if folded.further_cuts:  # the copies of a leaf share its rows evenly
            share = is_leaf / np.bincount(origin - first)[origin - first]
            values = tree.values if splits.label is None else tree.values * share[tree.value_owner]
            tree = replace(tree, rows=fold_up(tree, tree.rows * share), values=values)
        yield tree


class _Walker:
    """Works in plain tuples, since a forest may have millions of nodes."""

    def __init__(self, splits: Splits, folded: Folded, is_forest: bool) -> None:
        self.rows, self.folded, self.is_forest = splits.rows, folded, is_forest
        sides = splits.left, splits.right
        self.children = np.where(folded.is_swapped, sides[::-1], sides)
        self.n_made = 0
        self.unseen_codes = [each.unseen_code * each.is_categorical for each in folded.features]
        self.codes_in = cache(_codes_in)

    def tree(self, first: int, stop: int) -> tuple[list[tuple[Any, ...]], list[_Codes]]:
        """Breadth first: each node's stop, with its number of children; and its members."""
        own = self.folded
        arrays = own.feature, own.cut, *self.children, own.missing_left, own.left_codes
        tests = zip(*(each[first:stop].tolist() for each in arrays), strict=True)
        self.tests = dict(enumerate(tests, first))
        # A forest that grows at twice the pace that the limit allows is refused early.
        room = MAX_NODES * min(2 * stop / len(self.rows) + 1 / 16, 1)
        level, made = [self._stop(first, _ANYTHING)], []
        members: list[_Codes] = [()]
        for _ in range(MAX_DEPTH + 1):
            below: list[_Stop] = []
            for node, index, cut, otherwise, ways in level:
                n_earlier = len(below)
                if ways and self.unseen_codes[index]:
                    cases, codes, otherwise = self._cases(index, ways)
                    below += cases
                    members += codes
                elif ways:
                    below += self._stop(*ways[0]), self._stop(*ways[1])
                    members += (), ()
                made.append((node, index, cut, otherwise, len(below) - n_earlier))
            level, self.n_made = below, self.n_made + len(level)
            if not level:
                return made, members
            if own.further_cuts and self.n_made + len(level) > room:
                name = own.features[own.feature[min(own.further_cuts)]].name
                raise unsupported(
                    f'a model whose tests on "{name}" and the like need several cuts each, so '
                    f"that its trees would grow past {MAX_NODES:,} nodes",
                    'refit with KBinsDiscretizer(encode="ordinal"), or with sparse_threshold=0',
                )
        raise unsupported(f"a tree more than {MAX_DEPTH:,} levels deep")

    def _stop(self, node: int, reach: _Reach) -> _Stop:
        """The first leaf from here down, or the first split that sends values both ways."""
        while True:
            index, cut, left, right, missing_left, left_codes = self.tests[node]
            if index == LEAF:
                return node, LEAF, 0.0, 0, ()
            last = reach
            while last[0] != index and last is not _ANYTHING:
                last = last[2]
            if self.unseen_codes[index]:
                codes = self.folded.accepted[index] if last is _ANYTHING else last[1]
                to_left = has_left = codes & left_codes
                to_right = has_right = codes ^ to_left
            else:
                least, most, may_miss = last[1] or (-math.inf, math.inf, True)
                if further := self.folded.further_cuts.get(node):
                    # Numbers change sides at each cut. Those above this one come here again.
                    n_passed = bisect_left([cut, *further[:-1]], least)
                    if n_passed % 2:
                        left, right, missing_left = right, left, not missing_left
                    cut, right = [cut, *further][n_passed], node if further[n_passed:] else right
                above = math.nextafter(cut, math.inf)
                to_left = least, min(most, cut), may_miss and missing_left
                most = most if above > cut else -math.inf  # nothing is above infinity
                to_right = max(least, above), most, may_miss and not missing_left
                has_left = to_left[0] <= to_left[1] or to_left[2]
                has_right = to_right[0] <= to_right[1] or to_right[2]
            ways = (left, (index, to_left, reach)), (right, (index, to_right, reach))
            if has_left and has_right:
                return node, index, cut, 0 if missing_left else 1, ways
            node, reach = ways[1 if has_right else 0]

    def _cases(self, index: int, ways: tuple[_Way, ...]) -> tuple[list[_Stop], list[_Codes], int]:
        """The ends of a chain of tests on categories, their members, and the fallback's place."""
        pending, cases = list(ways), []
        while pending:
            node, reach = pending.pop()
            if (stop := self._stop(node, reach))[1] == index:
                pending += stop[-1]
            else:
                cases.append((self.codes_in(reach[1]), stop))
        cases.sort()
        members, unseen = [codes for codes, _ in cases], self.unseen_codes[index]
        # Unseen values go where the source sends them or, if it refuses them, with the most rows.
        claims = [(c[-1] == unseen, self.rows[stop[0]], len(c), stop[0]) for c, stop in cases]
        fallback = claims.index(max(claims))
        listed = members[fallback][:-1] if members[fallback][-1] == unseen else members[fallback]
        members[fallback] = () if self.is_forest and len(listed) > _MAX_FALLBACK_LIST else listed
        return [stop for _, stop in cases], members, fallback


def _codes_in(bits: int) -> _Codes:
    octets = np.frombuffer(bits.to_bytes(bits.bit_length() // 8 + 1, "little"), np.uint8)
    return tuple(np.flatnonzero(np.unpackbits(octets, bitorder="little")).tolist())
