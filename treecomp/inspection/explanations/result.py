"""What `explain` finds, and what a tree and a forest share in finding it."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from treecomp.features import Category, Feature
from treecomp.inspection.axes import Axis, lowest, runs
from treecomp.inspection.conditions import Condition
from treecomp.support.dates import iso_text
from treecomp.support.phrases import MOST_NAMED, printable, word
from treecomp.support.results import Result

MOST_ALTERNATIVES = 3
MOST_EACH_WAY = 2  # of the changes that raise a probability or a number, and of those that lower it

Fallback = Literal["missing", "unseen", "unlisted"]  # why a value passes no test
REASONS = {
    "missing": ", which counts as missing",
    "unseen": ", which the model has never seen",
    "unlisted": ", which has no branch here",
}


@dataclass(frozen=True)
class Decision:
    column: str
    value: Category | None
    condition: Condition  # of the branch taken
    fallback: Fallback | None

    def __str__(self) -> str:
        said, taken = fact(self.column, self.value, self.fallback), self.condition
        if self.fallback and (taken.ranges or taken.categories):
            return f"{said}, so it falls back on the branch {taken.text(MOST_NAMED)}"
        if self.fallback:
            return f"{said}, so it takes the fallback branch"
        if self.value is None or taken.categories == (self.value,):
            return said
        return f"{said}, so {taken.text(MOST_NAMED).removesuffix(f' (or {taken.gaps})')}"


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


@dataclass(frozen=True, repr=False, kw_only=True)
class Explanation(Result):
    answer: Category
    probabilities: dict[Category, float]  # as `predict_proba` gives them
    alternatives: tuple[Alternative, ...]  # each with the fewest changes
    text: str
    # Of a lone tree:
    rule: int | None = None
    rows: float | None = None  # the rule's training rows, or their weight
    confidence: float | None = None  # the share of those that have its answer
    counts: dict[Category, float] = field(default_factory=dict)
    steps: tuple[Decision, ...] = ()
    # Of a forest, where the base and the contributions add up to the score:
    score_for: Category | None = None  # a class, or a regression's target
    base: float | None = None
    contributions: dict[str, float] = field(default_factory=dict)  # the largest first
    score: float | None = None
    closest: tuple[Alternative, ...] = ()  # if no one column alters the label: those that do most

    @property
    def changes(self) -> dict[str, Category | None]:
        """The new values of the first alternative, to update the record with."""
        return {each.column: each.new for first in self.alternatives[:1] for each in first.changes}

    def __str__(self) -> str:
        return self.text


class Given(NamedTuple):
    """One cell of the record that is explained."""

    value: Category | None  # in plain form
    cell: float  # its code, or its number before any fill or missing range
    gap: Fallback | None

    def place(self, axis: Axis) -> int:
        return axis.place(self.cell) if axis.highs else int(self.cell)

    def change_to(self, axis: Axis, held: int) -> Change:
        new = axis.example(held, near=self.cell if axis.highs else math.nan)
        return Change(axis.name, self.value, new, axis.condition(held))

    def distance(self, axis: Axis, held: int) -> float:
        """Ranks changes: a small move of a number is best, and wiping out a value is the worst."""
        if lowest(held) >= axis.missing_place:
            return 1000.0
        if (place := self.place(axis)) >= len(axis.highs):
            return 1.0
        gaps = (max(first - place, place + 1 - stop) for first, stop in runs(held & axis.numbers))
        return min(gaps) / len(axis.highs)


def given_cell(feature: Feature, raw: Any) -> Given:
    if not feature.is_categorical:
        gap: Fallback | None = "missing" if math.isnan(feature.number(raw)) else None
        number = feature.stated_number(raw)
        assert number is not None  # or else it was just refused
        return Given(None if math.isnan(number) else feature.written(number) or number, number, gap)
    if (code := feature.code(raw)) < feature.missing_code:
        return Given(feature.categories[code], code, None)
    if code == feature.missing_code:
        return Given(None, code, "missing")
    raw = raw.item() if isinstance(raw, np.number | np.bool_ | np.str_) else raw
    return Given(raw if isinstance(raw, Category) else iso_text(raw), code, "unseen")


def fact(column: str, value: Category | None, fallback: Fallback | None) -> str:
    reason = REASONS[fallback] if fallback and value is not None else ""
    return f"{printable(column)} is {word(value)}{reason}"
