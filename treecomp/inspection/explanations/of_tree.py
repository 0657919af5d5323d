"""Explains a lone tree's answer by its path, and searches for the fewest changes that alter it."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from treecomp.features import Category
from treecomp.inspection.axes import Axis, Box
from treecomp.inspection.explanations.result import (
    MOST_ALTERNATIVES,
    MOST_EACH_WAY,
    Alternative,
    Change,
    Decision,
    Explanation,
    Given,
    given_cell,
)
from treecomp.inspection.overview import chances_text
from treecomp.inspection.views import LoneView
from treecomp.support.options import By
from treecomp.support.phrases import percent, printable
from treecomp.support.text import counted
from treecomp.tree import Forest

_MOST_STEPS = 40  # the text of a longer path leaves out its middle


def explain_path(forest: Forest, record: Mapping[str, Any], by: By | None) -> Explanation:
    view = LoneView(forest, by)
    path = view.tree.path(forest.features, forest.read(record))
    raw = ((forest.features[index], value) for index, value in forest.needed(record).items())
    given = {view.axes[feature.name]: given_cell(feature, value) for feature, value in raw}

    steps: list[Decision] = []
    box: Box = {}
    for split, child in pairwise(path):
        axis, box = view.sieve.axis(split), view.sieve.narrowed(box, child)
        value, cell, gap = given[axis]
        if not axis.highs:  # a category, even a missing one, passes the test that lists it
            gap = None if cell in view.tree.members_of(child) else gap or "unlisted"
        steps.append(Decision(axis.name, value, view.branch(child, box), gap))

    def probabilities(*changes: Change) -> dict[Category, float]:
        changed = forest.read({**record, **{each.column: each.new for each in changes}})
        return dict(zip(forest.classes or (), forest.answer(changed)[1], strict=True))

    leaf, alternatives = path[-1], {}
    for other, moves in _nearest_leaves(view, leaf, given).items():
        changes = tuple(given[axis].change_to(axis, held) for axis, held in moves.items())
        answer, rule = view.answers[other], view.rule[other]
        alternatives[other] = Alternative(changes, answer, rule, probabilities(*changes))
    shares = probabilities()
    lines = _path_lines(view, leaf, steps, shares) + _change_lines(view, alternatives)
    return Explanation(
        answer=view.answers[leaf],
        probabilities=shares,
        alternatives=tuple(alternatives.values()),
        text="\n".join(lines + view.notes),
        rule=view.rule[leaf],
        rows=view.rows[leaf],
        confidence=view.confidence(leaf),
        counts=view.by_class(view.counts[leaf]),
        steps=tuple(steps),
    )


def _nearest_leaves(view: LoneView, own_leaf: int, given: Mapping[Axis, Given]) -> dict[int, Box]:
    """Leaves with another answer that need the fewest columns changed, and those columns' boxes.

    A record reaches a leaf once each column lies in the leaf's box, so the columns outside it are
    exactly those that must change. They only grow on the way down, which bounds the search.
    """
    sieve, fewest = view.sieve, len(given)
    own = {axis: 1 << cell.place(axis) for axis, cell in given.items()}
    # The best found for each set of columns, and each way that the probability moves.
    best: dict[tuple[frozenset[Axis], bool], tuple[tuple[float, ...], int, Box]] = {}
    stack: list[tuple[int, Box, frozenset[Axis]]] = [(0, {}, frozenset())]
    while stack:
        node, box, changed = stack.pop()
        if node:
            box, axis = sieve.narrowed(box, node), sieve.axis(sieve.nodes.parent[node])
            changed = changed if box[axis] & own[axis] else changed | {axis}
        if len(changed) > fewest:
            continue
        if not view.rule[node]:
            # The record's own branch goes first, so that the bound falls early.
            children, place = sieve.reached(node, box), own[sieve.axis(node)]
            children.sort(key=lambda child: sieve.admitted(child) & place)
            stack += [(child, box, changed) for child in children]
        elif (shift := _shift(view, own_leaf, node)) is not None:
            if len(changed) < fewest:
                fewest, best = len(changed), {}
            moves = {axis: held for axis, held in box.items() if axis in changed}
            effort = sum(given[axis].distance(axis, held) for axis, held in moves.items())
            found, key = (
                ((-abs(shift), effort, -view.rows[node]), node, moves),
                (changed, shift > 0),
            )
            best[key] = min(best.get(key, found), found)
    most = MOST_EACH_WAY if view.by == "probability" else MOST_ALTERNATIVES
    ways = (sorted(best[key] for key in best if key[1] == rises) for rises in (True, False))
    return {leaf: moves for way in ways for _, leaf, moves in way[:most]}


def _shift(view: LoneView, own_leaf: int, leaf: int) -> float | None:
    """None if a leaf answers as the record's own does. Else how far it moves the probability."""
    is_alike = view.answers[leaf] == view.answers[own_leaf]
    if view.by == "label":
        return None if is_alike else 0.0
    before, after = view.shares(own_leaf), view.shares(leaf)
    watched = view.labels[own_leaf] if view.watched is None else view.watched
    shift = after.get(watched, 0.0) - before.get(watched, 0.0)
    return None if is_alike and before == after else shift


def _path_lines(
    view: LoneView, leaf: int, steps: list[Decision], shares: Mapping[Category, float]
) -> list[str]:
    forest = view.forest
    lines = [f"{printable(forest.target)} = {view.answer_text(leaf)}, by rule {view.rule[leaf]}"]
    # The counts below give the probability, unless it was smoothed or is what the reader is after.
    is_smoothed = forest.tree.probabilities is not None
    if view.by == "probability" or is_smoothed or forest.threshold is not None:
        lines[0] += f"; {chances_text(forest, dict(enumerate(shares.values())), view.watched or 0)}"
    if steps:
        numbered = [f"  {number}. {step}" for number, step in enumerate(steps, 1)]
        if len(steps) > _MOST_STEPS:
            skipped = slice(_MOST_STEPS // 2, 1 - _MOST_STEPS // 2)
            n_fallbacks = sum(bool(step.fallback) for step in steps[skipped])
            fallbacks = f", with {counted(n_fallbacks, 'fallback')}" if n_fallbacks else ""
            numbered[skipped] = [f"  … {len(steps[skipped]):,} more steps{fallbacks}"]
        lines += ["", "Path:", *numbered]
    if view.rows[leaf]:
        evidence = f"The rule rests on {view.size_text(leaf)} in training"
        if forest.classes:
            evidence += f": {view.spread(leaf)}"
        if forest.classes and view.by == "label":
            evidence += f"; {percent(view.confidence(leaf))} agree"
        lines += ["", evidence + "."]
    return lines


def _change_lines(view: LoneView, alternatives: Mapping[int, Alternative]) -> list[str]:
    what = "probability" if view.by == "probability" else "answer"
    if not alternatives:
        return ["", f"No change to the record alters the {what}."]
    fewest = counted(len(next(iter(alternatives.values())).changes), "column")
    lines = ["", f"The {what} changes with {fewest} changed, and no fewer:"]
    for leaf, alternative in alternatives.items():
        changes = " and ".join(map(str, alternative.changes))
        lines.append(f"  {changes} → {view.verdict(leaf)}, by rule {alternative.rule}")
    return lines
