"""What a model is set beside: boosted trees or one tree, nearest neighbours, and a constant."""

import math
from dataclasses import replace

import numpy as np

from treecomp.evaluation.metrics import Score, score
from treecomp.evaluation.nearest import Nearest
from treecomp.evaluation.refitting import refit
from treecomp.support.threads import thread_count
from treecomp.tables.dataset import Dataset
from treecomp.training.folds import Fold
from treecomp.training.settings import Settings

_K = 5
# The search grows as the square of the rows. Past this many cells to compare, the neighbours still
# learn from all the rows, but are tested on a sample.
_MOST_WORK = 10**10
_SMALLEST_SAMPLE = 1000
_MOST_BOOSTED_CLASSES = 100  # each of its leaves holds them all


def score_baselines(dataset: Dataset, folds: list[Fold], settings: Settings) -> dict[str, Score]:
    """`settings` are the model's. Its rival keeps only those that say what a good answer is."""
    is_regression, scores = dataset.classes is None, {}
    rival = "auto" if settings.algorithm == "boosted" else "boosted"
    if rival == "auto" or len(dataset.classes or ()) <= _MOST_BOOSTED_CLASSES:
        shared = ("class_weights", "threshold", "threads", "seed")
        kept = Settings(rival, **{each: getattr(settings, each) for each in shared})
        found = refit(_as_trained(dataset), folds, kept)
        figures = score(found.truth, found.answers, is_regression, found.shares)
        scores["one tree" if rival == "auto" else rival] = replace(figures, leaves=found.leaves)

    affordable = max(_MOST_WORK // (dataset.n_rows * len(dataset.columns) + 1), _SMALLEST_SAMPLE)
    k = min(_K, *(fold.n_kept for fold in folds))
    random, threads = np.random.default_rng(settings.seed), thread_count(settings.threads)
    constant, sampled, near = [], [], []
    for fold in folds:
        training = dataset.take(fold.kept)
        answer = training.labels.mean() if is_regression else np.bincount(training.labels).argmax()
        constant.append(np.full(len(fold.held), answer))
        sampled.append(random.permutation(fold.held)[: math.ceil(affordable / len(folds))])
        nearest = Nearest(training, k, scale=True)
        near.append(nearest.predict(dataset.take(sampled[-1]).columns, threads))
    for name, rows, answers in (
        ("nearest neighbours", sampled, near),
        ("mean" if is_regression else "majority class", [fold.held for fold in folds], constant),
    ):
        truth = dataset.labels[np.concatenate(rows)]
        scores[name] = score(truth, np.concatenate(answers), is_regression)
    return scores


def _as_trained(dataset: Dataset) -> Dataset:
    """Rows that were read for a given model may hold unseen categories. They count as missing."""
    columns = dict(dataset.columns)
    for index, cells in columns.items():
        if (feature := dataset.features[index]).is_categorical:
            columns[index] = np.minimum(cells, feature.missing_code)
    return replace(dataset, columns=columns)
