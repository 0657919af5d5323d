"""Why one record gets its answer: the path through a tree, or what adds up in a forest."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal, Unpack

from treecomp.features import Category, Feature
from treecomp.inspection.changes import Alternative, change_to, given_cell, nearest_leaves
from treecomp.inspection.conditions import Condition
from treecomp.inspection.digest import Digest
from treecomp.inspection.inspect_options import ExplainOptions
from treecomp.inspection.sieve import Box
from treecomp.support.options import checked
from treecomp.support.phrases import MOST_NAMED, percent, printable, word
from treecomp.support.results import Result
from treecomp.support.text import counted
from treecomp.tree import Forest

if TYPE_CHECKING:
    from treecomp.scoring.predictor import Predictor

Fallback = Literal["missing", "unseen", "unlisted"]

_MOST_STEPS = 40  # the text of a longer path leaves out its middle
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
    fallback: Fallback | None  # why the value passed no test, if it passed none

    def __str__(self) -> str:
        fact = f"{printable(self.column)} is {word(self.value)}"
        if self.fallback and self.value is not None:
            fact += REASONS[self.fallback]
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


def explain(
    forest: Forest,
    record: Mapping[str, Any],
    predictor: "Callable[[], Predictor]",
    **options: Unpack[ExplainOptions],
) -> Explanation:
    """A lone tree needs no kernel, so the predictor is asked for only if this is a forest."""
    by = checked(options, ExplainOptions).get("by")
    if not forest.combine:
        return _explain_path(Digest(forest, by), record)
    from treecomp.inspection.forest_reasons import explain_sum

    return explain_sum(predictor(), record, by)


def _explain_path(digest: Digest, record: Mapping[str, Any]) -> Explanation:
    forest = digest.forest
    cells = forest.read(record)
    path = digest.tree.path(forest.features, cells)
    raw = ((forest.features[index], value) for index, value in forest.needed(record).items())
    given = {feature.name: given_cell(feature, value) for feature, value in raw}

    steps: list[Decision] = []
    box: Box = {}
    for split, child in pairwise(path):
        index, name = digest.tree.lists.feature[split], digest.sieve.axis(split).name
        box = digest.sieve.narrowed(box, child)
        fallback = _fallback(digest, child, forest.features[index], cells[index])
        steps.append(Decision(name, given[name].value, digest.branch(child, box[name]), fallback))

    def alternative(other: int, moves: Box) -> Alternative:
        changes = tuple(change_to(digest.axes[n], held, given[n]) for n, held in moves.items())
        changed = forest.read({**record, **{each.column: each.new for each in changes}})
        return Alternative(changes, digest.answers[other], digest.rule[other], chances(changed))

    def chances(read: Mapping[int, float]) -> dict[Category, float]:
        return dict(zip(forest.classes or (), forest.answer(read)[1], strict=True))

    leaf, places = path[-1], {name: each.place(digest.axes[name]) for name, each in given.items()}
    nearest = nearest_leaves(digest, leaf, places)
    alternatives = {other: alternative(other, moves) for other, moves in nearest.items()}
    probabilities = chances(cells)
    lines = _path_lines(digest, leaf, steps, probabilities) + _change_lines(digest, alternatives)
    return Explanation(
        answer=digest.answers[leaf],
        probabilities=probabilities,
        alternatives=tuple(alternatives.values()),
        text="\n".join(lines + digest.notes),
        rule=digest.rule[leaf],
        rows=digest.rows[leaf],
        confidence=digest.confidence(leaf),
        counts=digest.by_class(digest.counts(leaf)),
        steps=tuple(steps),
    )


def _fallback(digest: Digest, child: int, feature: Feature, cell: float) -> Fallback | None:
    if not feature.is_categorical:
        return "missing" if math.isnan(cell) else None
    if cell in digest.tree.members_of(child):
        return None
    if cell == feature.missing_code:
        return "missing"
    return "unseen" if cell == feature.unseen_code else "unlisted"


def _path_lines(
    digest: Digest, leaf: int, steps: list[Decision], probabilities: Mapping[Category, float]
) -> list[str]:
    forest = digest.forest
    head = f"{printable(forest.target)} = {digest.answer_text(leaf)}, by rule {digest.rule[leaf]}"
    # The counts below give the probability, unless it was smoothed or is what the reader is after.
    is_smoothed = forest.tree.probabilities is not None
    if digest.by == "probability" or is_smoothed or forest.threshold is not None:
        head += f"; {digest.chances(list(enumerate(probabilities.values())))}"
    lines = [head]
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
        if forest.classes:
            evidence += f": {digest.spread(leaf)}"
            evidence += f"; {percent(digest.confidence(leaf))} agree" * (digest.by == "label")
        lines += ["", evidence + "."]
    return lines


def _change_lines(digest: Digest, alternatives: Mapping[int, Alternative]) -> list[str]:
    what = "probability" if digest.by == "probability" else "answer"
    if not alternatives:
        return ["", f"No change to the record alters the {what}."]
    fewest = counted(len(next(iter(alternatives.values())).changes), "column")
    lines = ["", f"The {what} changes with {fewest} changed, and no fewer:"]
    for leaf, alternative in alternatives.items():
        changes = " and ".join(map(str, alternative.changes))
        lines.append(f"  {changes} → {digest.verdict(leaf)}, by rule {alternative.rule}")
    return lines
