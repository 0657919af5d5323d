"""Changes to a record that would give it another answer, and the search for them in a lone tree."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from treecomp.features import Category, Feature
from treecomp.inspection.axes import Axis, lowest, runs
from treecomp.inspection.conditions import Condition
from treecomp.inspection.digest import Digest
from treecomp.inspection.sieve import Box
from treecomp.support.dates import iso_text
from treecomp.support.phrases import MOST_NAMED, printable, word

MOST_ALTERNATIVES = 3
MOST_EACH_WAY = 2  # of the changes that raise a probability or a number, and of those that lower it


class Given(NamedTuple):
    """One cell of the record that is explained."""

    value: Category | None  # in plain form
    cell: float  # its code, or its number before any fill or missing range

    def place(self, axis: Axis) -> int:
        return axis.place(self.cell) if axis.highs else int(self.cell)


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
    rule: int | None  # None for a forest
    probabilities: dict[Category, float]


def given_cell(feature: Feature, raw: Any) -> Given:
    """For a value that the feature does not refuse."""
    if not feature.is_categorical:
        number = feature.stated_number(raw)
        assert number is not None
        return Given(None if math.isnan(number) else feature.written(number) or number, number)
    if (code := feature.code(raw)) != feature.unseen_code:
        return Given((*feature.categories, None)[code], code)
    raw = raw.item() if isinstance(raw, np.number | np.bool_ | np.str_) else raw
    return Given(raw if isinstance(raw, Category) else iso_text(raw), code)


def change_to(axis: Axis, held: int, old: Given) -> Change:
    new = axis.example(held, near=old.cell if axis.highs else math.nan)
    return Change(axis.name, old.value, new, axis.condition(held))


def distance(axis: Axis, place: int, held: int) -> float:
    """Breaks ties: a small move of a number is best, and wiping out a value is the last resort."""
    if lowest(held) >= axis.missing_place:
        return 1000.0
    if place >= len(axis.highs):
        return 1.0
    gaps = (max(first - place, place + 1 - stop) for first, stop in runs(held & axis.numbers))
    return min(gaps) / len(axis.highs)


def nearest_leaves(digest: Digest, own_leaf: int, places: Mapping[str, int]) -> dict[int, Box]:
    """Leaves with another answer that need the fewest columns changed, and those columns' boxes.

    A record reaches a leaf once each column lies in the leaf's box, so the columns outside it are
    exactly those that must change. They only grow on the way down, which bounds the search.
    """
    sieve, fewest = digest.sieve, len(places)
    # The best found for each set of columns, and each way that the probability moves.
    best: dict[tuple[frozenset[str], bool], tuple[tuple[float, ...], int, Box]] = {}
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
        elif (shift := _shift(digest, own_leaf, node)) is not None:
            if len(changed) < fewest:
                fewest, best = len(changed), {}
            moves = {name: held for name, held in box.items() if name in changed}
            effort = sum(distance(digest.axes[n], places[n], held) for n, held in moves.items())
            found = ((-abs(shift), effort, -digest.rows[node]), node, moves)
            key = changed, shift > 0
            best[key] = min(best.get(key, found), found)
    most = MOST_EACH_WAY if digest.by == "probability" else MOST_ALTERNATIVES
    ways = (sorted(best[key] for key in best if key[1] == rises) for rises in (True, False))
    return {leaf: moves for way in ways for _, leaf, moves in way[:most]}


def _shift(digest: Digest, own_leaf: int, leaf: int) -> float | None:
    """None if a leaf answers as the record's own does. Else how far it moves the probability."""
    is_alike = digest.answers[leaf] == digest.answers[own_leaf]
    if digest.by == "label":
        return None if is_alike else 0.0
    before, after = dict(digest.shares(own_leaf)), dict(digest.shares(leaf))
    watched = int(digest.tree.label[own_leaf]) if digest.watched is None else digest.watched
    shift = after.get(watched, 0.0) - before.get(watched, 0.0)
    return None if is_alike and before == after else shift
