"""Why one record gets its answer, and the fewest changes that would alter it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from treecomp.features import Category, Feature
from treecomp.inspection.axes import Axis, lowest, runs
from treecomp.inspection.conditions import Condition
from treecomp.inspection.digest import Digest
from treecomp.inspection.sieve import Box
from treecomp.support.phrases import MOST_NAMED, percent, printable, word
from treecomp.support.results import Result
from treecomp.support.text import counted
from treecomp.tree import Forest

Fallback = Literal["missing", "unseen", "unlisted"]

_MOST_ALTERNATIVES = 3
_MOST_STEPS = 40  # the text of a longer path leaves out its middle
_REASONS = {
    "missing": ", which counts as missing",
    "unseen": ", which the model has never seen",
    "unlisted": ", which has no branch here",
}


@dataclass(frozen=True)
class Decision:
    column: str
    value: Category | None
    condition: Condition  # of the branch taken
    fallback: Fallback | None  # why the value passed no test, if it passed none

    def __str__(self) -> str:
        fact = f"{printable(self.column)} is {word(self.value)}"
        if self.fallback and self.value is not None:
            fact += _REASONS[self.fallback]
        test = self.condition.text(MOST_NAMED)
        if self.fallback and (self.condition.ranges or self.condition.categories):
            return f"{fact}, so it falls back on the branch {test}"
        if self.fallback:
            return f"{fact}, so it takes the fallback branch"
        if self.value is None and not self.condition.ranges:
            return fact
        if self.condition.categories == (self.value,):
            return fact
        return f"{fact}, so {test.removesuffix(f' (or {self.condition.gaps})')}"


@dataclass(frozen=True)
class Change:
    column: str
    old: Category | None
    new: Category | None  # one value that will do
    condition: Condition  # all the values that will

    def __str__(self) -> str:
        move = f"{printable(self.column)} from {word(self.old)} to {word(self.new)}"
        allowed = self.condition
        if allowed.ranges or allowed.negated or len(allowed.categories) > 1:
            return f"{move} [{allowed.text(MOST_NAMED)}]"
        return move


@dataclass(frozen=True)
class Alternative:
    """Changes that together give another answer."""

    changes: tuple[Change, ...]
    answer: Category
    rule: int


@dataclass(frozen=True, repr=False)
class Explanation(Result):
    answer: Category
    rule: int
    rows: float  # the rule's training rows, or their weight
    confidence: float | None  # the share of those that have its answer
    counts: dict[Category, float]
    probabilities: dict[Category, float]  # as `predict_proba` gives them
    steps: tuple[Decision, ...]
    alternatives: tuple[Alternative, ...]  # each with the fewest changes; empty if none can exist
    text: str

    @property
    def changes(self) -> dict[str, Category | None]:
        """The new values of the first alternative, to update the record with."""
        return {each.column: each.new for first in self.alternatives[:1] for each in first.changes}

    def __str__(self) -> str:
        return self.text


def explain(forest: Forest, record: Mapping[str, Any]) -> Explanation:
    digest = Digest(forest)
    cells = forest.read(record)
    path = digest.tree.path(forest.features, cells)
    values, places = {}, {}
    for index, cell in cells.items():
        feature, axis = forest.features[index], digest.sieve.axes[index]
        values[axis.name], places[axis.name] = _located(axis, feature, cell, record[axis.name])

    steps: list[Decision] = []
    box: Box = {}
    for split, child in pairwise(path):
        index, name = digest.tree.lists.feature[split], digest.sieve.axis(split).name
        box = digest.sieve.narrowed(box, child)
        fallback = _fallback(digest, child, forest.features[index], cells[index])
        steps.append(Decision(name, values[name], digest.branch(child, box[name]), fallback))

    leaf = path[-1]
    nearest = _nearest_leaves(digest, leaf, places)
    alternatives = [_alternative(digest, other, moves, values) for other, moves in nearest.items()]
    return Explanation(
        answer=digest.answers[leaf],
        rule=digest.rule[leaf],
        rows=digest.rows[leaf],
        confidence=digest.confidence(leaf),
        counts=digest.class_counts(leaf),
        probabilities=dict(zip(forest.classes or (), forest.answer(cells)[1], strict=True)),
        steps=tuple(steps),
        alternatives=tuple(alternatives),
        text=_text(digest, leaf, steps, dict(zip(nearest, alternatives, strict=True))),
    )


def _located(axis: Axis, feature: Feature, cell: float, raw: Any) -> tuple[Category | None, int]:
    """A raw value in plain form, and its place."""
    if not feature.is_categorical:
        number = Feature(feature.name).number(raw)  # before any fill or missing range
        return None if math.isnan(number) else number, axis.place(number)
    if cell != feature.unseen_code:
        return axis.values[int(cell)], int(cell)
    raw = raw.item() if isinstance(raw, np.generic) else raw
    return raw if isinstance(raw, Category) else str(raw), int(cell)


def _fallback(digest: Digest, child: int, feature: Feature, cell: float) -> Fallback | None:
    if not feature.is_categorical:
        return "missing" if math.isnan(cell) else None
    if cell in digest.tree.members_of(child):
        return None
    if cell == feature.missing_code:
        return "missing"
    return "unseen" if cell == feature.unseen_code else "unlisted"


def _nearest_leaves(digest: Digest, own_leaf: int, places: Mapping[str, int]) -> dict[int, Box]:
    """Leaves with another answer that need the fewest columns changed, and those columns' boxes.

    A record reaches a leaf once each column lies in the leaf's box, so the columns outside it are
    exactly those that must change. They only grow on the way down, which bounds the search.
    """
    sieve, answers = digest.sieve, digest.answers
    fewest = len(places)
    # The least effort found for each set of columns.
    best: dict[frozenset[str], tuple[tuple[float, float], int, Box]] = {}
    stack: list[tuple[int, Box, frozenset[str]]] = [(0, {}, frozenset())]
    while stack:
        node, box, changed = stack.pop()
        if node:
            box, name = sieve.narrowed(box, node), sieve.axis(sieve.nodes.parent[node]).name
            changed = changed if (box[name] >> places[name]) & 1 else changed | {name}
        if len(changed) > fewest:
            continue
        if not digest.rule[node]:
            # The record's own branch goes first, so that the bound falls early.
            children, own = sieve.reached(node, box), places[sieve.axis(node).name]
            children.sort(key=lambda child: (sieve.admitted(child) >> own) & 1)
            stack += [(child, box, changed) for child in children]
        elif answers[node] != answers[own_leaf]:
            if len(changed) < fewest:
                fewest, best = len(changed), {}
            moves = {name: held for name, held in box.items() if name in changed}
            distance = sum(_distance(digest.axes[n], places[n], held) for n, held in moves.items())
            found = ((distance, -digest.rows[node]), node, moves)
            best[changed] = min(best.get(changed, found), found)
    return {leaf: moves for _, leaf, moves in sorted(best.values())[:_MOST_ALTERNATIVES]}


def _distance(axis: Axis, place: int, held: int) -> float:
    """Breaks ties: a small move of a number is best, and wiping out a value is the last resort."""
    if lowest(held) >= axis.missing_place:
        return 1000.0
    if place >= len(axis.highs):
        return 1.0
    gaps = (max(first - place, place + 1 - stop) for first, stop in runs(held & axis.numbers))
    return min(gaps) / len(axis.highs)


def _alternative(
    digest: Digest, leaf: int, moves: Box, values: Mapping[str, Category | None]
) -> Alternative:
    changes = []
    for name, held in moves.items():
        axis, old = digest.axes[name], values[name]
        new = axis.example(held, near=old if isinstance(old, float) else math.nan)
        changes.append(Change(name, old, new, axis.condition(held)))
    return Alternative(tuple(changes), digest.answers[leaf], digest.rule[leaf])


def _text(
    digest: Digest, leaf: int, steps: list[Decision], alternatives: Mapping[int, Alternative]
) -> str:
    target = printable(digest.forest.target)
    lines = [f"{target} = {digest.answer_text(leaf)}, by rule {digest.rule[leaf]}"]
    if steps:
        numbered = [f"  {number}. {step}" for number, step in enumerate(steps, 1)]
        if len(steps) > _MOST_STEPS:
            skipped = slice(_MOST_STEPS // 2, 1 - _MOST_STEPS // 2)
            n_fallbacks = sum(bool(step.fallback) for step in steps[skipped])
            fallbacks = f", with {counted(n_fallbacks, 'fallback')}" if n_fallbacks else ""
            numbered[skipped] = [f"  … {len(steps[skipped]):,} more steps{fallbacks}"]
        lines += ["", "Path:", *numbered]
    if digest.rows[leaf]:
        evidence = f"The rule rests on {digest.size_text(leaf)} in training"
        if digest.forest.classes:
            evidence += f": {digest.spread(leaf)}; {percent(digest.confidence(leaf))} agree"
        lines += ["", evidence + "."]
    if not alternatives:
        return "\n".join([*lines, "", "No change to the record alters the answer.", *digest.notes])
    fewest = len(next(iter(alternatives.values())).changes)
    lines += ["", f"The answer changes with {counted(fewest, 'column')} changed, and no fewer:"]
    for other, alternative in alternatives.items():
        changes = " and ".join(map(str, alternative.changes))
        lines.append(f"  {changes} → {digest.answer_text(other)}, by rule {alternative.rule}")
    return "\n".join(lines + digest.notes)
