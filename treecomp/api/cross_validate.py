"""Cross-validation: how well a way of training does on rows that it has not seen."""

from collections import Counter
from typing import Any

import numpy as np

from treecomp.api.train import read_for_training
from treecomp.evaluation.assess import Evaluation, assess
from treecomp.evaluation.baselines import score_baselines
from treecomp.evaluation.evaluate_options import EvaluateOptions
from treecomp.inspection.importances import importances
from treecomp.scoring.predictor import Predictor
from treecomp.support.options import checked
from treecomp.support.threads import thread_count
from treecomp.training.fitting import Progress, fit
from treecomp.training.folds import draw_folds, training_sets


def cross_validate(
    data: Any,
    target: Any = None,
    *,
    folds: int | None = None,
    baselines: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Evaluation:
    """Trains as `train` would on all the folds but one, and scores that one, for each in turn.

    folds: 5 by default. `seed` draws them, and each class is spread evenly over them.
    baselines: also score nearest neighbours and a constant answer, on the same folds.
    """
    checked({"folds": folds, "baselines": baselines}, EvaluateOptions)
    dataset, settings = read_for_training(data, target, **options)
    threads = thread_count(settings.threads)
    held_out = draw_folds(dataset, folds, settings.seed)
    answers, leaves = np.empty_like(dataset.labels), []
    shares: Counter[str] = Counter()
    for rows, training in zip(held_out, training_sets(dataset, held_out), strict=True):
        forest = fit(training, settings).forest
        answers[rows] = Predictor(forest).answers(dataset.take(rows).columns, len(rows), threads)
        leaves.append(forest.tree.n_leaves)
        shares.update(importances(forest))
        if progress:
            progress(len(leaves) / len(held_out))
    total = shares.total() or 1.0
    return assess(
        dataset,
        answers,
        leaves=float(np.mean(leaves)),
        shares={name: share / total for name, share in shares.most_common()},
        others=score_baselines(dataset, held_out, settings.seed, threads) if baselines else {},
        notes=[],
        folds=len(held_out),
    )
