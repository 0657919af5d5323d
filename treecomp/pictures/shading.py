"""The colours of a tree's nodes: each leaf's fill, and each node's bar of classes."""

from collections.abc import Callable

import numpy as np

from treecomp.inspection.digest import Addend, Digest, Entries
from treecomp.inspection.overview import score_names
from treecomp.pictures.colours import FAINT, LOWERS, RAISES, WHITE, class_colour, tint

_LABEL_TINT = 0.18


def fills(tree: Digest | Addend) -> Callable[[int], str]:
    """By class, or deeper as a number, an amount or the one probability rises."""
    values = tree.tree.values
    if isinstance(tree, Addend):
        if tree.output is None:
            return lambda leaf: _of_largest(tree.amounts[leaf])
        largest, numbers = float(np.abs(values).max(initial=0)) or 1.0, tree.numbers
        is_of_many = len(score_names(tree.forest)) > 1
        colours = (FAINT, class_colour(tree.output)) if is_of_many else (LOWERS, RAISES)
        return lambda leaf: _graded(colours[numbers[leaf] > 0], abs(numbers[leaf]) / largest)
    if not tree.forest.classes:
        low, high = float(values.min()) / 2, float(values.max()) / 2  # halves cannot overflow
        span = (high - low) or 1.0
        return lambda leaf: _graded(class_colour(0), (float(tree.answers[leaf]) / 2 - low) / span)
    if tree.by == "label" or (watched := tree.watched) is None:
        return lambda leaf: tint(class_colour(tree.tree.label[leaf]), _LABEL_TINT)
    _, outputs, shares = tree.leaf_shares
    highest = float(shares[outputs == watched].max(initial=0)) or 1.0
    return lambda leaf: _graded(
        class_colour(watched), dict(tree.shares(leaf)).get(watched, 0.0) / highest
    )


def bar(tree: Digest | Addend, node: int) -> Entries:
    """Each class's share of a node. Classes too rare to see are left out."""
    if isinstance(tree, Addend):
        return []
    parts = tree.shares(node) if tree.by == "probability" else tree.counts(node)
    total = sum([part for _, part in parts])
    return [(index, part / total) for index, part in parts if part > total / 200]


def _graded(colour: str, height: float) -> str:
    return tint(colour, round(0.04 + 0.38 * height, 2))


def _of_largest(amounts: Entries) -> str:
    if not amounts:
        return WHITE
    return tint(class_colour(max(amounts, key=lambda each: each[1])[0]), _LABEL_TINT)
