"""Explains a forest's answer by its contributions, and tries each value of each column in turn."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.core.build import groups_of, spans
from treecomp.core.flat_forest import FlatForest
from treecomp.features import Category, Feature
from treecomp.inspection.axes import Axis, below, runs
from treecomp.inspection.explanations.result import (
    MOST_ALTERNATIVES,
    MOST_EACH_WAY,
    Alternative,
    Explanation,
    Given,
    fact,
    given_cell,
)
from treecomp.inspection.overview import answer_notes, chances_text, reading_notes, score_names
from treecomp.inspection.rows import labelled_answers
from treecomp.scoring.predictor import Predictor
from treecomp.support.options import By
from treecomp.support.phrases import printable, rounded, signed, word
from treecomp.support.text import counted
from treecomp.support.threads import thread_count
from treecomp.tree import LEAF, Floats, Forest, Ints

_MOST_CONTRIBUTIONS = 8  # in the text
_DIGITS = 3


@dataclass(frozen=True, eq=False)
class _Sweep:
    """The record's answers at each place of one column."""

    feature: Feature
    axis: Axis
    given: Given
    answers: NDArray[Any]  # labels, or numbers
    probabilities: dict[Category, Floats]

    def nearest(self, is_wanted: NDArray[np.bool_]) -> int:
        """The nearest of these places, and those about it that answer as it does."""
        axis, own = self.axis, self.given.place(self.axis)
        wanted = np.flatnonzero(is_wanted)
        ordinary = wanted[wanted < axis.missing_place]
        place = int(ordinary[np.abs(ordinary - own).argmin()] if len(ordinary) else wanted[0])
        is_alike = is_wanted & (self.answers == self.answers[place])
        held = int.from_bytes(np.packbits(is_alike, bitorder="little").tobytes(), "little")
        for first, stop in runs(held & axis.numbers):
            if not first <= place < stop:
                held ^= below(stop) ^ below(first)
        return held

    def alternative(self, held: int) -> Alternative:
        change = self.given.change_to(self.axis, held)
        place = given_cell(self.feature, change.new).place(self.axis)
        shares = {label: each.item(place) for label, each in self.probabilities.items()}
        return Alternative((change,), self.answers.item(place), None, shares)


def explain_sum(predictor: Predictor, record: Mapping[str, Any], by: By | None) -> Explanation:
    forest = predictor.forest
    classes = forest.require_classes() if by == "probability" else forest.classes
    given = {i: given_cell(forest.features[i], raw) for i, raw in forest.needed(record).items()}
    row = np.zeros((1, len(forest.features)))
    row[0, list(given)] = [each.cell for each in given.values()]
    scores = predictor.scores(row, 1, 1)[0].tolist()
    answer, shares = forest.prediction(scores), forest.probabilities(scores) if classes else []
    output = classes.index(answer) if classes and len(scores) > 1 else 0
    amounts = predictor.contributions(row, 1, 1).reshape(len(forest.features), -1)[:, output]
    ranked = sorted(given, key=lambda index: -abs(amounts[index]))

    sweeps = list(_sweeps(predictor, row, given, forest.read(record)))
    closest: list[Alternative] = []
    if classes and by != "probability":
        alternatives = _other_labels(sweeps, answer)
        heading = "A change to one column alters the answer:"
        if not alternatives:
            closest = _furthest(sweeps, answer, -1)[:MOST_ALTERNATIVES]
            heading = "No change to one column alters the answer."
            heading += " These come closest:" if closest else ""
    else:
        watched = classes[1] if classes and len(classes) == 2 else answer
        ways = (_furthest(sweeps, watched, sign)[:MOST_EACH_WAY] for sign in (1, -1))
        alternatives = [each for way in ways for each in way]
        what = "probability" if classes else "answer"
        heading = f"The changes to one column that move the {what} most:"
        heading = heading if alternatives else f"No change to one column alters the {what}."

    base, name = float(predictor.contribution_base[output]), score_names(forest)[output]
    names = {index: forest.features[index].name for index in ranked}
    terms = [(fact(names[i], given[i].value, given[i].gap), float(amounts[i])) for i in ranked]
    probabilities = dict(zip(classes or (), shares, strict=True))
    lines = [f"{printable(forest.target)} = {_outcome(forest, answer, probabilities)}", ""]
    lines += [f"The score for {word(name)}:", *_sum_lines(base, terms, scores[output])]
    lines += [*answer_notes(forest), "", heading]
    for each in alternatives or closest:
        lines.append(f"  {each.changes[0]} → {_outcome(forest, each.answer, each.probabilities)}")
    return Explanation(
        answer=answer,
        probabilities=probabilities,
        alternatives=tuple(alternatives),
        text="\n".join(lines + reading_notes(forest)),
        score_for=name,
        base=base,
        contributions={names[index]: float(amounts[index]) for index in ranked},
        score=scores[output],
        closest=tuple(closest),
    )


def _sweeps(
    predictor: Predictor, row: Floats, given: Mapping[int, Given], cells: Mapping[int, float]
) -> Iterator[_Sweep]:
    """The model itself scores each place, so that sums round as they do in scoring."""
    forest, flat = predictor.forest, FlatForest.of(predictor.forest)
    splits = _splits_in_reach(flat, np.array([cells[index] for index in forest.used], np.float64))
    for column, group in groups_of(flat.column[splits]):
        index = forest.used[column]
        feature = forest.features[index]
        axis = Axis([feature], flat.cut[splits[group]])
        rows = row.repeat(axis.size, axis=0)
        rows[:, index] = axis.stated_cells(feature)
        answers, shares = labelled_answers(predictor, rows, axis.size), {}
        if forest.classes:
            by_class = predictor.probabilities(rows, axis.size, thread_count(None)).T
            shares = dict(zip(forest.classes, by_class, strict=True))
        yield _Sweep(feature, axis, given[index], answers, shares)


def _splits_in_reach(flat: FlatForest, cells: Floats) -> Ints:
    """The splits that a record meets, on a column, as that column alone takes every value."""
    # The child that the record itself goes on to, from each split.
    taken, numeric = flat.fallback.copy(), flat.numeric_splits
    numeric = numeric[~np.isnan(cells[flat.column[numeric]])]
    taken[numeric] = flat.first_child[numeric] + (cells[flat.column[numeric]] > flat.cut[numeric])
    cases = flat.case[flat.code == cells[flat.column[flat.parent[flat.case]]]]
    taken[flat.parent[cases]] = cases

    unchanged, found = -1, [flat.tree_start[:0]]
    nodes = flat.tree_start[:-1]
    changed = np.full(len(nodes), unchanged)  # the column that has to change to get to each node
    while len(nodes):
        is_split = flat.column[nodes] != LEAF
        nodes, changed = nodes[is_split], changed[is_split]
        is_free = (changed == unchanged) | (changed == flat.column[nodes])
        free = nodes[is_free]
        found.append(free)
        others = spans(flat.first_child[free], flat.n_children[free])
        others = others[others != taken[flat.parent[others]]]
        nodes = np.concatenate((taken[nodes], others))
        changed = np.concatenate((changed, flat.column[flat.parent[others]]))
    return np.concatenate(found)


def _other_labels(sweeps: list[_Sweep], label: Category) -> list[Alternative]:
    """The nearest changes of label."""
    flipping = (each for each in sweeps if np.any(each.answers != label))
    found = [(each, each.nearest(each.answers != label)) for each in flipping]
    found.sort(key=lambda pair: pair[0].given.distance(pair[0].axis, pair[1]))
    return [sweep.alternative(held) for sweep, held in found[:MOST_ALTERNATIVES]]


def _furthest(sweeps: list[_Sweep], watched: Category, sign: int) -> list[Alternative]:
    """The columns that move a class's probability, or the number, furthest up or down."""
    found = []
    for sweep in sweeps:
        values = sign * sweep.probabilities.get(watched, sweep.answers)
        own, ordinary = values[sweep.given.place(sweep.axis)], values[: sweep.axis.missing_place]
        peak = ordinary.max() if np.any(ordinary > own) else values.max()
        if peak > own:
            found.append((own - peak, sweep.alternative(sweep.nearest(values == peak))))
    return [alternative for _, alternative in sorted(found, key=lambda each: each[0])]


def _sum_lines(base: float, terms: list[tuple[str, float]], score: float) -> list[str]:
    terms = [each for each in terms if each[1]]
    if len(terms) > _MOST_CONTRIBUTIONS + 1:
        rest = [amount for _, amount in terms[_MOST_CONTRIBUTIONS:]]
        terms[_MOST_CONTRIBUTIONS:] = [(counted(len(rest), "other column"), sum(rest))]
    rows = [(rounded(base, _DIGITS + 1), "the base: the mean score in training")]
    rows += [(signed(amount, _DIGITS), fact) for fact, amount in terms]
    rows.append((rounded(score, _DIGITS + 1), "the score"))
    width = max(len(number) for number, _ in rows)
    return [f"  {number:<{width}}  {words}" for number, words in rows]


def _outcome(forest: Forest, answer: Category, probabilities: Mapping[Category, float]) -> str:
    if not forest.classes:
        return rounded(float(answer))
    return f"{word(answer)}; {chances_text(forest, dict(enumerate(probabilities.values())))}"
