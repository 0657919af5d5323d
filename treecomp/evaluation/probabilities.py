"""Measures probabilities against the true classes, as scikit-learn does. Every row counts once."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from treecomp.training.figures import Ranking, ranking
from treecomp.training.kernels.records import Array

_N_BINS = 10
_ROUND_THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
# With a rare class the useful thresholds lie close together, so some follow from shares of rows.
_TAILS = np.array([0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005])


@dataclass(frozen=True)
class CalibrationBin:
    rows: int
    predicted: float  # the mean probability
    actual: float  # the share of rows for which it came true


@dataclass(frozen=True)
class ThresholdScore:
    """What follows if the second class wins above this probability."""

    threshold: float
    flagged: float  # the share of rows that get the second class
    precision: float | None  # None where one would divide by zero
    recall: float | None
    first_precision: float | None  # the same two for the first class
    first_recall: float | None


def probability_figures(truth: Array, shares: Array) -> dict[str, Any]:
    """These fields of `Score`. A class past those of `shares` has probability 0."""
    n_rows, n_classes = shares.shape
    is_known = truth < n_classes
    own = shares[np.arange(n_rows), truth * is_known] * is_known
    tiny = np.finfo(np.float64).eps
    squares = np.einsum("ij,ij->", shares, shares) - 2 * own.sum() + n_rows
    present = np.flatnonzero(np.bincount(truth, minlength=n_classes)[:n_classes]).tolist()
    ranked = [
        ranking(truth == each, shares[:, each]) for each in ([1] if n_classes == 2 else present)
    ]
    return {
        "auc": _mean([each.auc for each in ranked]),
        "average_precision": _mean([each.average_precision for each in ranked]),
        "log_loss": float(-np.log(own.clip(tiny, 1 - tiny)).mean()),
        "brier": max(float(squares), 0.0) / n_rows / (2 if n_classes == 2 else 1),
    }


def _mean(figures: list[float | None]) -> float | None:
    known = [each for each in figures if each is not None]
    return sum(known) / len(known) if known else None


def probability_tables(
    truth: Array, shares: Array, threshold: float | None
) -> tuple[tuple[CalibrationBin, ...], tuple[ThresholdScore, ...]]:
    """Two classes are judged by the second's probability, and more by that of the likeliest."""
    if shares.shape[1] != 2:
        likeliest = shares.argmax(axis=1)
        highest = shares[np.arange(len(truth)), likeliest]
        return _calibration(ranking(truth == likeliest, highest)), ()
    ranked = ranking(truth == 1, shares[:, 1])
    return _calibration(ranked), _thresholds(ranked, threshold)


def _calibration(ranked: Ranking) -> tuple[CalibrationBin, ...]:
    """Tenths of the rows, by rising probability. Rows that have the same one stay together."""
    scores, hits = ranked.scores[::-1], np.diff(ranked.hits, prepend=0)[::-1]
    rows = np.diff(ranked.hits + ranked.false_alarms, prepend=0)[::-1]
    ends = rows.cumsum()
    last_rows = np.arange(1, _N_BINS) * (ends[-1] - 1) // _N_BINS
    place = ends.searchsorted(last_rows, "right").searchsorted(np.arange(len(scores)))
    sums = (np.bincount(place, each).tolist() for each in (rows, rows * scores, hits))
    return tuple(
        CalibrationBin(int(n), total / n, right / n)
        for n, total, right in zip(*sums, strict=True)
        if n
    )


def _thresholds(ranked: Ranking, own: float | None) -> tuple[ThresholdScore, ...]:
    hits, alarms = np.append(0, ranked.hits), np.append(0, ranked.false_alarms)
    n_second, n_first, flagged = hits[-1], alarms[-1], hits + alarms
    tails = _TAILS if n_second <= n_first else 1 - _TAILS
    at_tails = ranked.scores[flagged[1:].searchsorted(tails * flagged[-1])].tolist()
    own = 0.5 if own is None else own
    found: dict[int, ThresholdScore] = {}
    # Of thresholds that flag the same rows, the model's own is listed, or else the roundest.
    for threshold in (own, *_ROUND_THRESHOLDS, *map(_shortened, at_tails)):
        place = int(np.count_nonzero(ranked.scores > threshold))
        if place not in found and (threshold == own or 0 < place < len(ranked.scores)):
            right, left_right = hits[place], n_first - alarms[place]
            found[place] = ThresholdScore(
                threshold,
                float(flagged[place] / flagged[-1]),
                _share(right, flagged[place]),
                _share(right, n_second),
                _share(left_right, flagged[-1] - flagged[place]),
                _share(left_right, n_first),
            )
    return tuple(sorted(found.values(), key=lambda each: each.threshold))


def _shortened(share: float) -> float:
    """Rounded up to two digits of it, or of its distance from 1."""
    decimals = 1 - math.floor(math.log10(max(min(share, 1 - share), 1e-9)))
    return math.ceil(share * 10.0**decimals - 1e-9) / 10.0**decimals


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
