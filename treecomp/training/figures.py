"""How well scores rank, and what validation found."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from treecomp.tables.dataset import Dataset
from treecomp.training.kernels.records import Array


@dataclass(frozen=True, eq=False)
class Ranking:
    """The distinct scores, falling, and the rows of each kind that score as much or more."""

    scores: Array
    hits: Array
    false_alarms: Array

    @property
    def auc(self) -> float | None:
        """The chance that a row of the class outscores another row, a tie counting half."""
        pairs = self.hits[-1] * self.false_alarms[-1]
        heights = self.hits - np.diff(self.hits, prepend=0) / 2
        return float(np.diff(self.false_alarms, prepend=0) @ heights / pairs) if pairs else None

    @property
    def average_precision(self) -> float | None:
        precision, n_hits = self.hits / (self.hits + self.false_alarms), self.hits[-1]
        return float(np.diff(self.hits, prepend=0) @ precision / n_hits) if n_hits else None


def ranking(is_class: Array, scores: Array, weights: Array | None = None) -> Ranking:
    if weights is not None:
        distinct, place = np.unique(-scores, return_inverse=True)
        sums = (np.bincount(place, weights * each).cumsum() for each in (is_class, ~is_class))
        return Ranking(-distinct, *sums)
    # Two plain sorts take a fraction of the time of one argsort.
    every, own = np.sort(scores), np.sort(scores[is_class])
    firsts = np.flatnonzero(np.concatenate(([True], every[1:] != every[:-1])))
    hits = (len(own) - own.searchsorted(every[firsts])).astype(np.float64)
    return Ranking(every[firsts][::-1], hits[::-1], (len(every) - firsts - hits)[::-1])


@dataclass(frozen=True, eq=False)
class HeldOut:
    """What models like the final one answered on rows that they had not seen."""

    rows: Array
    answers: Array  # class indices, or numbers
    second: Array | None = None  # for two classes: the probability of the second

    def at(self, threshold: float | None) -> Self:
        if threshold is None or self.second is None:
            return self
        return replace(self, answers=(self.second > threshold).astype(np.int32))


def validation_figures(dataset: Dataset, held_out: HeldOut) -> dict[str, float]:
    truth = dataset.labels[held_out.rows]
    weights = None if dataset.weights is None else dataset.weights[held_out.rows]
    weights = None if weights is None else weights / weights.max()
    if dataset.classes is None:
        halves = truth / 2 - held_out.answers / 2
        scale = float(np.abs(halves).max()) or 1.0  # so that no square overflows
        rmse = math.sqrt(np.average((halves / scale) ** 2, weights=weights)) * scale * 2
        return {"rmse": rmse} if math.isfinite(rmse) else {}
    figures = {"accuracy": float(np.average(truth == held_out.answers, weights=weights))}
    if held_out.second is not None:
        auc = ranking(truth == 1, held_out.second, weights).auc
        figures |= {} if auc is None else {"auc": auc}
    return figures
