"""Splits rows for validation: by class, by whole groups, or by time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from treecomp.support.errors import TreecompError
from treecomp.support.text import counted
from treecomp.tables.dataset import Dataset

Rows = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Fold:
    held: Rows  # ascending
    kept: NDArray[np.bool_]  # by row: whether to train on it. In an ordered table, earlier rows.

    @property
    def n_kept(self) -> int:
        return int(np.count_nonzero(self.kept))


def deal(
    dataset: Dataset, n_folds: int, random: np.random.Generator, n_wanted: int | None = None
) -> list[Fold]:
    """The first `n_wanted` folds, or all. Few groups or few distinct times make fewer."""
    if dataset.order is not None:
        return _later_rows(dataset, dataset.order, n_folds, n_wanted)
    if dataset.groups is not None:
        fold_of = _group_folds(dataset, dataset.groups, n_folds, random)
        n_folds = int(fold_of.max()) + 1
    else:
        order = random.permutation(dataset.n_rows)
        if dataset.classes:  # each fold gets its share of every class
            narrow = dataset.labels.astype(np.min_scalar_type(len(dataset.classes)))  # for a radix
            order = order[np.argsort(narrow[order], kind="stable")]
        fold_of = np.empty(dataset.n_rows, np.int32)
        fold_of[order] = np.arange(dataset.n_rows, dtype=np.int32) % n_folds
    return [
        Fold(np.flatnonzero(fold_of == fold), fold_of != fold)
        for fold in range(min(n_wanted or n_folds, n_folds))
    ]


def _group_folds(
    dataset: Dataset, groups: NDArray[np.integer], n_folds: int, random: np.random.Generator
) -> Rows:
    """Groups are lined up by their rarest class and their size, and dealt in turn."""
    sizes = np.bincount(groups)
    rarest = np.zeros(len(sizes), np.intp)
    if dataset.classes:
        rarity = (-np.bincount(dataset.labels)).argsort(kind="stable").argsort()
        np.maximum.at(rarest, groups, rarity[dataset.labels])
    order = random.permutation(np.flatnonzero(sizes))
    if len(order) < 2:
        raise TreecompError("all the rows are in one group, so none can be held out to validate on")
    order = order[np.lexsort((np.frexp(sizes[order])[1], rarest[order]))]
    fold_of = np.zeros(len(sizes), np.intp)
    fold_of[order] = np.arange(len(order)) % n_folds
    return fold_of.take(groups)


def _later_rows(
    dataset: Dataset, times: NDArray[np.number], n_folds: int, n_wanted: int | None
) -> list[Fold]:
    """Cuts the rows into one stretch more than there are folds. The latest is the first fold.

    Rows of one time stay together. So do groups, each in the stretch where it begins.
    """
    begins = times
    if dataset.groups is not None:
        earliest = np.full(dataset.groups.max() + 1, times.max())
        np.minimum.at(earliest, dataset.groups, times)
        begins = earliest[dataset.groups]
    ordered = np.sort(begins)
    second = ordered.searchsorted(ordered[0], "right")  # so that each fold has rows to learn from
    if second == len(ordered):
        what = "row has" if dataset.groups is None else "group begins at"
        raise TreecompError(f"every {what} the same value of order_by, so none comes later")
    places = np.maximum(np.arange(1, n_folds + 1) * len(ordered) // (n_folds + 1), second)
    starts = np.unique(ordered[places])
    stretch = starts.searchsorted(begins, "right") - 1
    return [
        Fold(np.flatnonzero(stretch == place), times < starts[place])
        for place in range(len(starts))[::-1][:n_wanted]
    ]


def method(dataset: Dataset, folds: list[Fold]) -> str:
    """Such as "5-fold cross-validation". Folds that were dealt again do not count twice."""
    n_held = sum(len(fold.held) for fold in folds)
    groups = "" if dataset.groups is None else " in whole groups"
    if n_held < dataset.n_rows:
        which = "held-out" if dataset.order is None else "later"
        return f"validation on {counted(n_held, f'{which} row')}{groups}"
    return f"{len(folds) * dataset.n_rows // n_held}-fold cross-validation{groups}"
