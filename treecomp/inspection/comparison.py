"""Scores the same rows with two models, and says how each row's answer moves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.features import Category
from treecomp.inspection.contrasts import ROUNDING, Shift
from treecomp.inspection.placing import ByFeature
from treecomp.scoring.forest.links import Links, apply_links
from treecomp.scoring.predictor import Predictor
from treecomp.support.threads import thread_count
from treecomp.tree import Floats, Forest

Both = tuple[ByFeature, ByFeature]  # the same rows, as the old model and the new one read them
_CELLS_AT_ONCE = 1 << 22
_STEPS = 8  # along the way from the base to a row's scores


@dataclass(frozen=True, eq=False)
class Moves:
    """An entry for each row."""

    old: NDArray[Any]  # a place among the labels of both models, or a number
    new: NDArray[Any]
    flips: NDArray[np.bool_]
    label: NDArray[np.intp]  # the class whose probability moves most
    before: Floats  # its probability, or the number
    after: Floats
    sizes: Floats  # of the move; 0 where it is only rounding


class Scorers:
    """An old model and a new one, with one numbering of their classes."""

    def __init__(self, old: Forest, new: Forest, tolerance: float) -> None:
        self.forests, self.tolerance = (old, new), tolerance
        self._predictors = Predictor(old), Predictor(new)
        self.labels = list(dict.fromkeys([*(old.classes or ()), *(new.classes or ())]))
        place_of = {label: place for place, label in enumerate(self.labels)}
        self._places = [np.array([place_of[k] for k in f.classes or ()], int) for f in (old, new)]
        self._is_mixed = (old.classes is None) != (new.classes is None)
        self._rounding = ROUNDING if old.combine or new.combine or self.labels else 0.0

    def moves(self, cells: Both, n_rows: int) -> Moves:
        threads = thread_count(None)
        old, new = (self._predictors[side].answers(cells[side], n_rows, threads) for side in (0, 1))
        label, before, after = np.zeros(n_rows, np.intp), np.zeros(n_rows), np.zeros(n_rows)
        if not self.labels:
            with np.errstate(invalid="ignore", over="ignore"):
                sizes = np.where(old == new, 0.0, np.abs(new - old))
            sizes[sizes < self._rounding * np.abs(old)] = 0.0
            return Moves(old, new, sizes > self.tolerance, label, old, new, sizes)
        old, new = (
            p[each] if len(p) else each for p, each in zip(self._places, (old, new), strict=True)
        )
        if self._is_mixed:
            flips = np.not_equal(
                *(self._objects(side, each) for side, each in enumerate((old, new)))
            )
            return Moves(old, new, flips, label, before, after, after)
        step = max(_CELLS_AT_ONCE // len(self.labels), 1)
        for first in range(0, n_rows, step):
            rows = np.arange(first, min(first + step, n_rows))
            was, now = (self._probabilities(side, cells[side], rows) for side in (0, 1))
            label[rows] = 1 if len(self.labels) == 2 else np.abs(now - was).argmax(axis=1)
            before[rows], after[rows] = (each[rows - first, label[rows]] for each in (was, now))
        sizes = np.abs(after - before)
        return Moves(old, new, old != new, label, before, after, sizes * (sizes > self._rounding))

    def answers(self, moves: Moves, row: int) -> tuple[Category, Category]:
        old, new = (
            self.labels[each[row]] if forest.classes else float(each[row])
            for forest, each in zip(self.forests, (moves.old, moves.new), strict=True)
        )
        return old, new

    def shift(self, moves: Moves, row: int) -> Shift | None:
        if not moves.sizes[row]:
            return None
        label = self.labels[moves.label[row]] if self.labels else None
        return Shift(label, float(moves.before[row]), float(moves.after[row]))

    def causes(self, cells: Both, moves: Moves, rows: NDArray[np.intp]) -> dict[str, Floats]:
        """How much of each row's shift a column accounts for: the change in its contribution."""
        parts: dict[str, Floats] = {}
        for side, sign in ((0, -1), (1, 1)) if not self._is_mixed else ():
            forest = self.forests[side]
            own_class = np.full(len(self.labels) or 1, -1 if self.labels else 0)
            own_class[self._places[side]] = np.arange(len(self._places[side]))
            picked = {index: column[rows] for index, column in cells[side].items()}
            effects = _effects(self._predictors[side], picked, own_class[moves.label[rows]])
            for index in forest.used:
                name = forest.features[index].name
                parts[name] = parts.get(name, 0.0) + sign * effects[:, index]
        return parts

    def _objects(self, side: int, answers: NDArray[Any]) -> NDArray[Any]:
        return np.array(self.labels, object)[answers] if self.forests[side].classes else answers

    def _probabilities(self, side: int, cells: ByFeature, rows: NDArray[np.intp]) -> Floats:
        part = {index: column[rows[0] : rows[-1] + 1] for index, column in cells.items()}
        shares = np.zeros((len(rows), len(self.labels)))
        own = self._predictors[side].probabilities(part, len(rows), thread_count(None))
        shares[:, self._places[side]] = own
        return shares


def _effects(predictor: Predictor, cells: ByFeature, classes: NDArray[Any]) -> Floats:
    """[row, feature]: contributions to each row's given class, as probability, or to its number.

    Two models' scores may be on unlike scales. So each contribution is taken through the links in
    small steps, on the straight way from the base to the row's scores. A class of -1 gets none.
    """
    forest, rows = predictor.forest, np.arange(len(classes))
    amounts = predictor.contributions(cells, len(rows), thread_count(None))
    amounts = amounts.reshape(len(rows), len(forest.features), -1)
    outputs = classes if amounts.shape[2] > 1 else 0 * classes
    is_first_of_two = (amounts.shape[2] < len(forest.classes or ())) & (classes == 0)
    signs = np.where(is_first_of_two, -1.0, classes >= 0)[:, None]
    if not (forest.combine and forest.combine.links):
        return signs * amounts[rows, :, outputs]
    links, total = Links.of(forest.combine), amounts.sum(axis=1)

    def linked(scores: Floats) -> Floats:
        by_output = np.ascontiguousarray(scores.T)
        apply_links(*links, by_output, len(rows))
        return by_output[outputs, rows]  # type: ignore[no-any-return]

    effects = np.zeros(amounts.shape[:2])
    for step in range(_STEPS):
        middle = predictor.contribution_base + total * (step + 0.5) / _STEPS
        for index in forest.used:
            half = amounts[:, index] / (2 * _STEPS)
            effects[:, index] += linked(middle + half) - linked(middle - half)
    return signs * effects
