"""Measures answers against the true ones. Every row counts once."""

import math
from dataclasses import dataclass

import numpy as np

from treecomp.evaluation.probabilities import probability_figures
from treecomp.features import Category
from treecomp.training.kernels.records import Array

_Z = 1.959963984540054  # 95% of a normal distribution lies this many deviations from its mean


@dataclass(frozen=True)
class Score:
    """A figure that does not apply is None."""

    rows: int
    accuracy: float | None = None
    interval: tuple[float, float] | None = None  # Wilson's, at 95%
    rmse: float | None = None
    r2: float | None = None  # also None where the true answers are all the same
    auc: float | None = None  # also None where the rows have one class
    average_precision: float | None = None
    log_loss: float | None = None
    brier: float | None = None
    leaves: float | None = None  # the mean over the folds, if there were any


@dataclass(frozen=True)
class ClassScore:
    label: Category
    rows: int
    precision: float | None  # None for a class that is never predicted
    recall: float | None  # None for a class with no rows


def score(truth: Array, answers: Array, is_regression: bool, shares: Array | None = None) -> Score:
    n = len(truth)
    if is_regression:
        unit = math.ldexp(0.5, math.frexp(np.abs(truth).max())[1])  # so that no square overflows
        truth, answers = truth / unit, answers / unit
        error, spread = float(np.mean((truth - answers) ** 2)), float(np.var(truth))
        r2 = 1 - error / spread if spread and np.ptp(truth) else None
        return Score(n, rmse=math.sqrt(error) * unit, r2=r2)
    accuracy = int(np.count_nonzero(truth == answers)) / n
    centre = accuracy + _Z**2 / (2 * n)
    reach = _Z * math.sqrt(accuracy * (1 - accuracy) / n + (_Z / (2 * n)) ** 2)
    low, high = ((centre + side * reach) / (1 + _Z**2 / n) for side in (-1, 1))
    figures = {} if shares is None else probability_figures(truth, shares)
    return Score(n, accuracy, (low if accuracy else 0.0, high if accuracy < 1 else 1.0), **figures)


def class_scores(
    classes: tuple[Category, ...], truth: Array, answers: Array
) -> tuple[ClassScore, ...]:
    actual, predicted, right = (
        np.bincount(each, minlength=len(classes)).tolist()
        for each in (truth, answers, truth[truth == answers])
    )
    return tuple(
        ClassScore(label, rows, hits / guesses if guesses else None, hits / rows if rows else None)
        for label, rows, guesses, hits in zip(classes, actual, predicted, right, strict=True)
    )
