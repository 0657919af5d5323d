"""Compares two lone trees exactly, on the pieces into which they together cut up the input."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, count, islice
from operator import sub

import numpy as np

from treecomp.features import Category
from treecomp.inspection.axes import Box, conditions_of, shared_axes
from treecomp.inspection.differences.of_columns import classes_of
from treecomp.inspection.differences.result import (
    ROUNDING,
    Criteria,
    OnData,
    Outcome,
    Region,
    Shift,
)
from treecomp.inspection.sieve import Sieve
from treecomp.inspection.views import LoneView, extremes
from treecomp.tree import Forest

Pair = tuple[int, int]  # a node of the old tree, and one of the new
# From a piece's worth, its parts, and which tree made them: each part's worth.
Appraisal = Callable[[float, list[Pair], int], list[float]]
_MOST_BOUNDED = 64  # classes that each get bounds of their own at every node


def compare_trees(before: Forest, after: Forest, found: OnData, criteria: Criteria) -> Outcome:
    """It lists one region more than the limit, if there are so many."""
    axes = shared_axes([before, after])
    old, new = LoneView(before, None, axes), LoneView(after, None, axes)
    any_record = {name: axis.example(axis.everything) for name, axis in axes.items()}

    def region(pair: Pair, box: Box, rows: int | None = None) -> Region:
        here, there = pair
        example = any_record | {axis.name: axis.example(held) for axis, held in box.items()}
        answers = old.answers[here], new.answers[there]
        return Region(old.rule[here], new.rule[there], *answers, conditions_of(box), example, rows)

    old_leaf, new_leaf = ({n: leaf for leaf, n in enumerate(view.rule)} for view in (old, new))
    rows = {(old_leaf[f.old_rule or 0], new_leaf[f.new_rule or 0]): f.rows for f in found.flips}
    # Rows name their regions directly, so the search only has to find those that no row is in.
    pieces = chain(
        ((pair, new.sieve.box(pair[1], within=old.sieve.box(pair[0]))) for pair in rows),
        (each for each in _differing(old, new, criteria.tolerance) if each[0] not in rows),
    )
    inhabited = ((pair, box) for pair, box in pieces if all(box.values()))
    regions = [
        region(pair, box, None if found.rows is None else rows.get(pair, 0))
        for pair, box in islice(inhabited, criteria.limit + 1 if criteria.limit else None)
    ]
    if criteria.labels_only or bool(before.classes) != bool(after.classes):
        return Outcome(None, regions)
    finest = [LoneView(f, "probability", axes) for f in (before, after) if f.classes] or [old, new]
    floor = max(criteria.tolerance, ROUNDING if before.classes else 0.0)
    if (largest := _largest_shift(finest[0], finest[1], floor)) is None:
        return Outcome(None, regions)
    shift, box = largest
    # The rules that it cites are those that `rules` lists unasked.
    pair = old.sieve.descend(0, box)[0], new.sieve.descend(0, box)[0]
    return Outcome(None, regions, shift, region(pair, box))


def overlaps(old: Sieve, new: Sieve, appraise: Appraisal) -> Iterator[tuple[float, Pair, Box]]:
    """Each pair of leaves that some record reaches, with its worth and their overlap.

    Trees that are alike cost no more than one. The piece of most worth goes next.
    """
    old_rows, new_rows, ties = old.tree.rows.tolist(), new.tree.rows.tolist(), count()
    # A piece waits as its parent's box, and the tree that cut it: a wide split's own boxes would
    # fill memory.
    pieces: list[tuple[float, int, Pair, Box, int | None]] = [(-1.0, 0, (0, 0), {}, None)]
    while pieces:
        key, _, pair, box, side = heapq.heappop(pieces)
        if side is not None:
            box = (old, new)[side].narrowed(box, pair[side])
        here, old_parts = old.descend(pair[0], box)
        there, new_parts = new.descend(pair[1], box)
        if not old_parts and not new_parts:
            yield -key, (here, there), box
            continue
        side = 1 if new_parts and (new_rows[there] > old_rows[here] or not old_parts) else 0
        parts = [(here, each) for each in new_parts] if side else [(e, there) for e in old_parts]
        for pair, worth in zip(parts, appraise(-key, parts, side), strict=True):
            heapq.heappush(pieces, (-worth, -next(ties), pair, box, side))


def _differing(old: LoneView, new: LoneView, tolerance: float) -> Iterator[tuple[Pair, Box]]:
    """The pieces with unlike answers: the broadest first, which likeliest hold a training row."""

    def breadths(share: float, parts: list[Pair], side: int) -> list[float]:
        weights = [(old, new)[side].rows[pair[side]] or 1.0 for pair in parts]
        scale = share / sum(weights)
        return [scale * weight for weight in weights]

    if old.only_label is not None and old.only_label == new.only_label:
        return  # however many pieces their probabilities make
    has_labels = old.forest.classes or new.forest.classes
    for _, pair, box in overlaps(old.sieve, new.sieve, breadths):
        was, now = old.answers[pair[0]], new.answers[pair[1]]
        if was != now and (has_labels or abs(float(was) - float(now)) > tolerance):
            yield pair, box


def _largest_shift(old: LoneView, new: LoneView, floor: float) -> tuple[Shift, Box] | None:
    """The piece whose probabilities or numbers lie furthest apart, if beyond the floor.

    A piece is worth the most that its two subtrees could differ by, so few are ever opened.
    """
    labels = classes_of(old.forest, new.forest)
    if len(labels) == 2 and old.watched is not None:
        labels = [labels[old.watched]]
    (old_lows, old_highs), (new_lows, new_highs) = _bounds(old, labels), _bounds(new, labels)

    def furthest(_: float, parts: list[Pair], _side: int) -> list[float]:
        return [
            max(*map(sub, old_highs[a], new_lows[b]), *map(sub, new_highs[b], old_lows[a]))
            for a, b in parts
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
            best, floor = (shift, box), shift.size
        if bound <= floor:
            break
    return best


def _bounds(view: LoneView, labels: Sequence[Category]) -> tuple[list[list[float]], ...]:
    """The least and greatest of each label's probability, or of the number, under each node."""
    if not labels:
        return extremes(view.tree, np.array(view.answers)[:, None])
    n_nodes, (starts, outputs, shares) = len(view.rule), view.leaf_shares
    leaves = np.repeat(np.arange(n_nodes), np.diff(starts))
    if len(labels) > _MOST_BOUNDED:  # one bound for all: from 0 to the likeliest class's
        likeliest = np.zeros((n_nodes, 1))
        np.maximum.at(likeliest[:, 0], leaves, shares)
        return [[0.0]] * n_nodes, extremes(view.tree, likeliest)[1]
    places = np.array([[*labels, each].index(each) for each in view.forest.require_classes()])
    table = np.zeros((n_nodes, len(labels) + 1))  # the last column takes the class that is left out
    table[leaves, places[outputs]] = shares
    return extremes(view.tree, table[:, :-1])
