"""What a tree is set beside: nearest neighbours, which no one can read, and a constant answer."""

import math

import numpy as np

from treecomp.evaluation.metrics import Score, score
from treecomp.evaluation.nearest import Nearest
from treecomp.tables.dataset import Dataset
from treecomp.training.folds import Rows, training_sets

_K = 5
# The search grows as the square of the rows. Past this many cells to compare, the neighbours still
# learn from all the rows, but are tested on a sample.
_MOST_WORK = 10**10
_SMALLEST_SAMPLE = 1000


def score_baselines(
    dataset: Dataset, folds: list[Rows], seed: int, threads: int
) -> dict[str, Score]:
    is_regression = dataset.classes is None
    affordable = max(_MOST_WORK // (dataset.n_rows * len(dataset.columns) + 1), _SMALLEST_SAMPLE)
    per_fold = math.ceil(affordable / len(folds))
    k = min(_K, dataset.n_rows - len(folds[0]))
    rng = np.random.default_rng(seed)
    constant, sampled, near = np.empty_like(dataset.labels), [], []
    for held_out, training in zip(folds, training_sets(dataset, folds), strict=True):
        labels = training.labels
        constant[held_out] = labels.mean() if is_regression else np.bincount(labels).argmax()
        sampled.append(rng.permutation(held_out)[:per_fold])
        nearest = Nearest(training, k, scale=True)
        near.append(nearest.predict(dataset.take(sampled[-1]).columns, threads))
    name = "mean" if is_regression else "majority class"
    truth = dataset.labels[np.concatenate(sampled)]
    return {
        "nearest neighbours": score(truth, np.concatenate(near), is_regression),
        name: score(dataset.labels, constant, is_regression),
    }
