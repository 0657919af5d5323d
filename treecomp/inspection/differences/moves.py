"""Scores the same rows with two models, and says how each row's answer moves."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecomp.features import Category
from treecomp.inspection.differences.of_columns import classes_of
from treecomp.inspection.differences.result import ROUNDING, Shift
from treecomp.inspection.rows import ByFeature, labelled_answers
from treecomp.scoring.predictor import Predictor
from treecomp.support.threads import thread_count
from treecomp.tree import Floats

Side = tuple[Predictor, ByFeature]  # a model, and the rows as it reads them
_SHARES_AT_ONCE = 1 << 22


class Moves(NamedTuple):
    """An entry for each row."""

    old: NDArray[Any]  # a label or a number
    new: NDArray[Any]
    flips: NDArray[np.bool_]
    sizes: Floats  # of the shift; 0 where it is only rounding
    label: NDArray[Any]  # the class whose probability moves most; None for a regression
    before: Floats  # its probability, or the number
    after: Floats

    def answers(self, row: int) -> tuple[Category, Category]:
        return self.old.item(row), self.new.item(row)

    def shift(self, row: int) -> Shift:
        return Shift(self.label[row], self.before.item(row), self.after.item(row))


def moves_of(sides: list[Side], n_rows: int, tolerance: float) -> Moves:
    one, other = (predictor.forest for predictor, _ in sides)
    old, new = (labelled_answers(*side, n_rows) for side in sides)
    label, before, after = np.full(n_rows, None), np.zeros(n_rows), np.zeros(n_rows)
    if not (one.classes or other.classes):
        with np.errstate(invalid="ignore", over="ignore"):
            sizes = np.where(old == new, 0.0, np.abs(new - old))
        if one.combine or other.combine:
            sizes[sizes < ROUNDING * np.abs(old)] = 0.0
        return Moves(old, new, sizes > tolerance, sizes, label, old, new)
    if one.classes and other.classes:  # a label does not shift to a number
        labels = np.array(classes_of(one, other), object)
        step = max(_SHARES_AT_ONCE // len(labels), 1)
        for first in range(0, n_rows, step):
            rows = slice(first, min(first + step, n_rows))
            was, now = (_probabilities(*side, rows, labels) for side in sides)
            moved = np.abs(now - was).argmax(axis=1) if len(labels) != 2 else np.ones(len(was), int)
            at = np.arange(len(was)), moved
            label[rows], before[rows], after[rows] = labels[moved], was[at], now[at]
    sizes = np.abs(after - before)
    return Moves(old, new, old != new, sizes * (sizes > ROUNDING), label, before, after)


def _probabilities(
    predictor: Predictor, cells: ByFeature, rows: slice, labels: NDArray[Any]
) -> Floats:
    """[row, label], among the labels of both models."""
    part = {index: column[rows] for index, column in cells.items()}
    shares = np.zeros((rows.stop - rows.start, len(labels)))
    place_of = {label: place for place, label in enumerate(labels)}
    own = [place_of[label] for label in predictor.forest.require_classes()]
    shares[:, own] = predictor.probabilities(part, len(shares), thread_count(None))
    return shares
