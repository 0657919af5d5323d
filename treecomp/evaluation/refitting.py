"""Cross-validation: trains on each fold's kept rows, and answers for the rows that it holds out."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from treecomp.inspection.importances import importances
from treecomp.scoring.predictor import Predictor
from treecomp.support.errors import TreecompError
from treecomp.support.text import counted
from treecomp.support.threads import thread_count
from treecomp.tables.dataset import Dataset
from treecomp.training.fitting import Progress, fit
from treecomp.training.folds import Fold, deal
from treecomp.training.kernels.records import Array
from treecomp.training.settings import Settings
from treecomp.tree import Forest

_DEFAULT_FOLDS = 5
MOST_PROBABILITIES = 50_000_000  # rows × classes


@dataclass(frozen=True, eq=False)
class Answered:
    truth: Array  # class indices, or numbers
    answers: Array
    shares: Array | None  # [row, class]; None for regression, or if they would be too many
    leaves: float
    importances: dict[str, float]


def answered(forest: Forest, dataset: Dataset, threads: int, n_rows_in_all: int = 0) -> Answered:
    predictor, given = Predictor(forest), (dataset.columns, dataset.n_rows, threads)
    n_shares = (n_rows_in_all or dataset.n_rows) * len(forest.classes or ())
    return Answered(
        dataset.labels,
        predictor.answers(*given),
        predictor.probabilities(*given) if 0 < n_shares <= MOST_PROBABILITIES else None,
        sum(tree.n_leaves for tree in forest.trees),
        importances(forest),
    )


def draw_folds(dataset: Dataset, asked: int | None, seed: int) -> list[Fold]:
    n_folds = asked or min(_DEFAULT_FOLDS, max(dataset.n_rows, 2))
    if n_folds > dataset.n_rows:
        raise TreecompError(
            f"{n_folds} folds need at least as many rows, but there are {dataset.n_rows}"
        )
    folds = deal(dataset, n_folds, np.random.default_rng(seed))
    if asked and len(folds) < asked:
        cause = "groups" if dataset.order is None else "values of order_by"
        raise TreecompError(f"the {cause} are enough for only {counted(len(folds), 'fold')}")
    return folds


def refit(
    dataset: Dataset, folds: list[Fold], settings: Settings, progress: Progress | None = None
) -> Answered:
    """The rows come fold by fold. The leaves and importances are means over the folds."""
    parts: list[Answered] = []

    def advance(share: float) -> None:
        if progress:
            progress((len(parts) + share) / len(folds))

    for fold in folds:
        forest = fit(_for_training(dataset.take(fold.kept)), settings, advance).forest
        threads = thread_count(settings.threads)
        parts.append(answered(forest, dataset.take(fold.held), threads, dataset.n_rows))
    advance(0)
    gains: Counter[str] = Counter()
    for part in parts:
        gains.update(part.importances)
    total, shares = gains.total() or 1.0, [part.shares for part in parts if part.shares is not None]
    return Answered(
        np.concatenate([part.truth for part in parts]),
        np.concatenate([part.answers for part in parts]),
        np.concatenate(shares) if shares else None,
        float(np.mean([part.leaves for part in parts])),
        {name: gain / total for name, gain in gains.most_common()},
    )


def _for_training(kept: Dataset) -> Dataset:
    """The earliest fold may keep one time or one group, which its own validation cannot divide."""
    try:
        if kept.groups is not None or kept.order is not None:
            deal(kept, 2, np.random.default_rng(0))
    except TreecompError:
        return replace(kept, groups=None, order=None)
    return kept
