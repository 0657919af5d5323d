"""The colours of a tree's nodes: each leaf's fill, and each node's bar of classes."""

from collections.abc import Callable

from treecomp.inspection.overview import score_names
from treecomp.inspection.views import LoneView, MemberView, View
from treecomp.pictures.colours import FAINT, LOWERS, RAISES, WHITE, class_colour, tint

_LABEL_TINT = 0.18


def heights(view: LoneView) -> tuple[str, dict[int, float]]:
    """The figure that ranks a tree's leaves: its name, and each leaf's."""
    leaves = [node for node, rule in enumerate(view.rule) if rule]
    if not view.forest.classes:
        return "answer", {leaf: float(view.answers[leaf]) for leaf in leaves}
    if view.by == "label" or view.watched is None:
        return "confidence", {leaf: view.confidence(leaf) or 0.0 for leaf in leaves}
    return "probability", {leaf: view.shares(leaf).get(view.watched, 0.0) for leaf in leaves}


def fills(view: View) -> Callable[[int], str]:
    """By class, or deeper as a number, an amount or the one probability rises."""
    if isinstance(view, MemberView):
        if view.output is None:
            return lambda leaf: _of_largest(view.amounts[leaf])
        numbers, largest = view.numbers, max(map(abs, view.numbers)) or 1.0
        is_of_many = len(score_names(view.forest)) > 1
        colours = (FAINT, class_colour(view.output)) if is_of_many else (LOWERS, RAISES)
        return lambda leaf: _graded(colours[numbers[leaf] > 0], abs(numbers[leaf]) / largest)
    if view.forest.classes and (view.by == "label" or view.watched is None):
        return lambda leaf: tint(class_colour(view.labels[leaf]), _LABEL_TINT)
    halves = {leaf: height / 2 for leaf, height in heights(view)[1].items()}  # they cannot overflow
    low = 0.0 if view.forest.classes else min(halves.values())
    span, colour = (max(halves.values()) - low) or 1.0, class_colour(view.watched or 0)
    return lambda leaf: _graded(colour, (halves[leaf] - low) / span)


def bar(view: View, node: int) -> list[tuple[int, float]]:
    """Each class's share of a node. Classes too rare to see are left out."""
    if isinstance(view, MemberView):
        return []
    parts = view.shares(node) if view.by == "probability" else view.counts[node]
    total = sum(parts.values())
    return [(index, part / total) for index, part in parts.items() if part > total / 200]


def _graded(colour: str, height: float) -> str:
    return tint(colour, round(4 + 38 * height) / 100)


def _of_largest(amounts: dict[int, float]) -> str:
    if not amounts:
        return WHITE
    return tint(class_colour(max(amounts, key=amounts.__getitem__)), _LABEL_TINT)
