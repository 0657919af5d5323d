"""Searches the pieces into which two trees together cut up the input."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from itertools import count

import numpy as np

from treecomp.core.totals import fold_up
from treecomp.features import Category
from treecomp.inspection.contrasts import Shift
from treecomp.inspection.digest import Digest
from treecomp.inspection.sieve import Box, Sieve
from treecomp.tree import LEAF, Floats

Pair = tuple[int, int]  # a node of the old tree, and one of the new
# From a piece's worth, its parts, and which tree made them: each part's worth.
Appraisal = Callable[[float, list[Pair], int], list[float]]
_MOST_BOUNDED = 64  # classes that each get bounds of their own at every node


def overlaps(
    old: Sieve, new: Sieve, appraise: Appraisal | None = None
) -> Iterator[tuple[float, Pair, Box]]:
    """Each pair of leaves that some record reaches, with its worth and their overlap.

    Trees that are alike cost no more than one. The piece of most worth goes next: by default the
    likeliest to hold a training row, so that the broadest come first.
    """
    trees, rows, ties = (old, new), (old.tree.rows.tolist(), new.tree.rows.tolist()), count()

    def breadths(share: float, parts: list[Pair], side: int) -> list[float]:
        weights = [rows[side][pair[side]] or 1.0 for pair in parts]
        scale = share / sum(weights)
        return [scale * weight for weight in weights]

    # A piece waits as its parent's box, and the tree that cut it: a wide split's own boxes would
    # fill memory.
    pieces: list[tuple[float, int, Pair, Box, int | None]] = [(-1.0, 0, (0, 0), {}, None)]
    while pieces:
        key, _, pair, box, side = heapq.heappop(pieces)
        if side is not None:
            box = trees[side].narrowed(box, pair[side])
        here, old_parts = old.descend(pair[0], box)
        there, new_parts = new.descend(pair[1], box)
        if not old_parts and not new_parts:
            yield -key, (here, there), box
            continue
        side = 1 if new_parts and (rows[1][there] > rows[0][here] or not old_parts) else 0
        parts = [(here, each) for each in new_parts] if side else [(e, there) for e in old_parts]
        for pair, worth in zip(parts, (appraise or breadths)(-key, parts, side), strict=True):
            heapq.heappush(pieces, (-worth, -next(ties), pair, box, side))


def largest_shift(old: Digest, new: Digest, floor: float) -> tuple[Shift, Pair, Box] | None:
    """The pair of leaves whose probabilities or numbers lie furthest apart, if beyond the floor.

    A piece is worth the most that its two subtrees could differ by, so few are ever opened.
    """
    labels = list(dict.fromkeys([*(old.forest.classes or ()), *(new.forest.classes or ())]))
    if len(labels) == 2 and old.watched is not None:
        labels = [labels[old.watched]]
    (old_lows, old_highs), (new_lows, new_highs) = _bounds(old, labels), _bounds(new, labels)

    def furthest(_: float, parts: list[Pair], _side: int) -> list[float]:
        return [
            max(
                *map(float.__sub__, old_highs[here], new_lows[there]),
                *map(float.__sub__, new_highs[there], old_lows[here]),
            )
            for here, there in parts
        ]

    def shift_of(here: int, there: int) -> Shift:
        if not labels:
            return Shift(None, float(old.answers[here]), float(new.answers[there]))
        before, after = old.by_class(old.shares(here)), new.by_class(new.shares(there))
        named = labels if len(labels) == 1 else before | after
        shifts = (Shift(each, before.get(each, 0.0), after.get(each, 0.0)) for each in named)
        return max(shifts, key=lambda shift: shift.size)

    best = None
    for bound, pair, box in overlaps(old.sieve, new.sieve, furthest):
        if (shift := shift_of(*pair)).size > floor:
            best, floor = (shift, pair, box), shift.size
        if bound <= floor:
            break
    return best


def _bounds(digest: Digest, labels: Sequence[Category]) -> tuple[list[list[float]], ...]:
    """The least and greatest of each label's probability, or of the number, under each node."""
    tree, is_lumped = digest.tree, len(labels) > _MOST_BOUNDED
    values: Floats = np.zeros((tree.n_nodes, 1 if is_lumped else len(labels) or 1))
    if labels:
        starts, outputs, shares = digest.leaf_shares
        place_of = {label: place * (not is_lumped) for place, label in enumerate(labels)}
        places = np.array([place_of.get(each, -1) for each in digest.forest.classes or ()])[outputs]
        owners, is_kept = np.repeat(np.arange(tree.n_nodes), np.diff(starts)), places >= 0
        np.maximum.at(values, (owners[is_kept], places[is_kept]), shares[is_kept])
    else:
        values[:, 0] = digest.answers
    is_leaf = (tree.feature == LEAF)[:, None]
    lows = fold_up(tree, np.where(is_leaf, 0.0 if is_lumped else values, np.inf), np.minimum)
    return lows.tolist(), fold_up(tree, np.where(is_leaf, values, -np.inf), np.maximum).tolist()
