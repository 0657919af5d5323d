"""Hands a dataset to the algorithm that was asked for, and holds what all of them share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from threading import Lock

import numpy as np

from treecomp.core.threshold import with_threshold
from treecomp.features import Feature
from treecomp.support.errors import TreecompError, no_such
from treecomp.support.text import counted
from treecomp.tables.dataset import Dataset
from treecomp.training.algorithms import ALGORITHMS
from treecomp.training.figures import HeldOut, validation_figures
from treecomp.training.grow import Advance
from treecomp.training.kernels.records import ANY_DEPTH, Array, Growth
from treecomp.training.settings import ClassWeights, Settings
from treecomp.tree import LEAF, Forest

Progress = Callable[[float], None]  # told the share of the work that is done


@dataclass(frozen=True)
class Fitted:
    forest: Forest
    notes: tuple[str, ...] = ()  # what was chosen, and why
    held_out: HeldOut | None = None


def fit(dataset: Dataset, settings: Settings, progress: Progress | None = None) -> Fitted:
    check_threshold(dataset, settings.threshold)
    dataset = with_class_weights(dataset, settings.class_weights)
    if dataset.weights is not None and not dataset.weights.max() < 1e290:
        raise TreecompError("the weights are too large to add up; scale them down")
    module = import_module(f"treecomp.training.algorithms.{ALGORITHMS[settings.algorithm][0]}")
    return finished(dataset, module.learn(dataset, settings, progress), settings.threshold)


def check_threshold(dataset: Dataset, threshold: float | None) -> None:
    """Refuses before the work what `with_threshold` would refuse after it."""
    if threshold is not None and len(dataset.classes or ()) != 2:
        has = counted(len(dataset.classes), "class", "classes") if dataset.classes else "numbers"
        raise TreecompError(f"a threshold needs two classes, and the target has {has}")


def finished(dataset: Dataset, fitted: Fitted, threshold: float | None) -> Fitted:
    """With the threshold applied, and the validation figures that follow from it."""
    forest, held_out = fitted.forest, fitted.held_out
    if threshold is not None:
        forest = with_threshold(forest, threshold)
    if held_out:
        held_out = held_out.at(threshold)
        forest = replace(forest, validation=validation_figures(dataset, _as_for(forest, held_out)))
    return Fitted(forest, fitted.notes, held_out)


def _as_for(forest: Forest, held_out: HeldOut) -> HeldOut:
    """A tree that has one label, or one leaf, does as a constant does, whatever the folds' did."""
    if forest.combine or not forest.classes:
        return held_out
    labels, second = forest.tree.label[forest.tree.feature == LEAF], held_out.second
    if labels.min() < labels.max():
        return held_out
    second = np.zeros_like(second) if second is not None and len(labels) == 1 else second
    return HeldOut(held_out.rows, np.full_like(held_out.answers, labels[0]), second)


def limits_of(settings: Settings) -> Growth:
    """ID3's way of growing, within the user's limits."""
    depth = ANY_DEPTH if settings.max_depth is None else min(settings.max_depth, ANY_DEPTH)
    return Growth(max_depth=depth, min_leaf=float(min(settings.min_leaf or 0, 2**53)))


def advancing(progress: Progress | None, total: int) -> Advance:
    """Turns counts of finished rows, from any thread, into shares of `total`."""
    done, lock = 0, Lock()

    def advance(rows: int) -> None:
        nonlocal done
        if progress:
            with lock:
                done += rows
                progress(min(done / total, 1.0))

    return advance


def with_class_weights(dataset: Dataset, class_weights: ClassWeights | None) -> Dataset:
    if class_weights is None:
        return dataset
    totals = np.bincount(dataset.labels, dataset.weights) if dataset.classes else np.zeros(0)
    return weighed(dataset, class_factors(dataset, class_weights, totals))


def weighed(dataset: Dataset, factors: Array | None) -> Dataset:
    if factors is None:
        return dataset
    own = 1.0 if dataset.weights is None else dataset.weights
    return replace(dataset, weights=factors[dataset.labels] * own)


def class_factors(dataset: Dataset, class_weights: ClassWeights, totals: Array) -> Array:
    """What each class's rows are multiplied by. `totals` is the weight that the classes have."""
    if dataset.classes is None:
        raise TreecompError("class_weights needs classes, and this is a regression")
    if isinstance(class_weights, str):
        return np.asarray(totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1))
    factors = np.ones(len(dataset.classes))
    target = Feature(dataset.target, "categorical", dataset.classes)
    for label, weight in class_weights.items():
        if (code := target.code(label)) >= len(factors):
            raise no_such("class", label, dataset.classes)
        factors[code] = weight
    return factors
