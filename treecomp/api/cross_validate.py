"""Cross-validation: how well a way of training does on rows that it has not seen."""

from typing import Any

from treecomp.api.train import read_for_training
from treecomp.evaluation.assess import Evaluation, assess
from treecomp.evaluation.baselines import score_baselines
from treecomp.evaluation.evaluate_options import EvaluateOptions
from treecomp.evaluation.refitting import draw_folds, refit
from treecomp.support.options import checked
from treecomp.training.fitting import Progress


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

    folds: 5 by default. `seed` draws them, and each class is spread evenly over them. With
        `group` a fold holds out whole groups, and with `order_by` it learns only from earlier rows.
    baselines: also score boosted trees, nearest neighbours and a constant, on the same folds.
    """
    checked({"folds": folds, "baselines": baselines}, EvaluateOptions)
    dataset, settings = read_for_training(data, target, **options)
    dealt = draw_folds(dataset, folds, settings.seed)
    found = refit(dataset, dealt, settings, progress)
    others = score_baselines(dataset, dealt, settings) if baselines else {}
    return assess(dataset, found, settings.threshold, others, folds=dealt)
