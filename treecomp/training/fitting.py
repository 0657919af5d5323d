"""The three algorithms, each a way to set the one grower and to prune what it grows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from threading import Lock

import numpy as np

from treecomp.features import Feature
from treecomp.support.errors import TreecompError, no_such
from treecomp.support.threads import thread_count
from treecomp.tables.dataset import Dataset
from treecomp.training import prune as pruning
from treecomp.training.algorithms import auto as tuning
from treecomp.training.grow import Advance, grow
from treecomp.training.kernels.records import ANY_DEPTH, Rules, Table
from treecomp.training.leaves import skeleton, with_leaves
from treecomp.training.prepare import prepare, threads_for
from treecomp.training.settings import ClassWeights, Settings
from treecomp.tree import Forest

Progress = Callable[[float], None]  # told the share of the work that is done


@dataclass(frozen=True)
class Fitted:
    forest: Forest
    notes: tuple[str, ...]  # what was chosen, and why


def fit(dataset: Dataset, settings: Settings, progress: Progress | None = None) -> Fitted:
    if settings.class_weights is not None:
        dataset = _with_class_weights(dataset, settings.class_weights)
    if dataset.weights is not None and not dataset.weights.max() < 1e290:
        raise TreecompError("the weights are too large to add up; scale them down")
    threads = threads_for(
        dataset, thread_count(settings.threads), 4 if settings.algorithm == "auto" else 1
    )
    algorithm, notes = settings.algorithm, []
    if algorithm == "c4.5" and dataset.classes is None:
        raise TreecompError('algorithm "c4.5" only classifies; to regress, use "auto" or "id3"')
    if algorithm == "auto" and dataset.n_rows < tuning.MIN_ROWS:
        algorithm = "id3"
        notes.append(
            f"Under {tuning.MIN_ROWS} rows there is nothing to validate on, "
            "so this is the plain ID3 tree."
        )

    prepared = prepare(dataset, threads, whole_weights_repeat=algorithm != "auto")
    rules = Rules(
        max_depth=ANY_DEPTH
        if settings.max_depth is None
        else min(int(settings.max_depth), ANY_DEPTH),
        min_leaf=float(min(settings.min_leaf or 0, 2**53)),
    )
    if algorithm == "auto":
        plan = tuning.plan(prepared, rules, settings.max_leaves, settings.seed)
        advance = _advance(progress, plan.rows_to_grow(dataset.n_rows))
        rules, price, note = tuning.choose(prepared, plan, threads, advance)
        notes.append(note)
    else:
        advance = _advance(progress, dataset.n_rows)
    if algorithm == "c4.5":
        rules = _c45_rules(prepared.table, rules)

    draft = grow(prepared, rules, threads, advance)
    if algorithm == "c4.5":
        draft = pruning.by_errors(prepared, draft, settings.confidence or 0.25, threads)
    if algorithm == "auto":
        draft = tuning.pruned(prepared, draft, price, settings.max_leaves)
    elif settings.max_leaves:
        draft = pruning.within_budget(draft, settings.max_leaves)

    parts = skeleton(prepared, draft)
    del prepared, draft  # as large as the tree itself
    forest = Forest(
        features=dataset.features,
        target=dataset.target,
        classes=dataset.classes,
        trees=(with_leaves(dataset, *parts),),
        origin=algorithm,
        weighted=dataset.weights is not None,
        target_position=dataset.target_position,
    )
    return Fitted(forest, tuple(notes))


def _c45_rules(table: Table, limits: Rules) -> Rules:
    too_many = 0.3 * table.weight.sum() / table.unit
    if np.all(table.columns["is_categorical"] & (table.columns["missing"] >= too_many)):
        too_many = np.inf
    return limits._replace(
        min_leaf=limits.min_leaf or 2.0,
        by_ratio=True,
        is_c45=True,
        too_many_to_average=float(too_many),
    )


def _advance(progress: Progress | None, total: int) -> Advance:
    done, lock = 0, Lock()

    def advance(rows: int) -> None:
        nonlocal done
        if progress:
            with lock:
                done += rows
                progress(min(done / total, 1.0))

    return advance


def _with_class_weights(dataset: Dataset, class_weights: ClassWeights) -> Dataset:
    if dataset.classes is None:
        raise TreecompError("class_weights needs classes, and this is a regression")
    n_classes = len(dataset.classes)
    if isinstance(class_weights, str):
        totals = np.bincount(dataset.labels, dataset.weights, n_classes)
        factors = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
    else:
        factors, target = (
            np.ones(n_classes),
            Feature(dataset.target, "categorical", dataset.classes),
        )
        for label, weight in class_weights.items():
            if (code := target.code(label)) >= n_classes:
                raise no_such("class", label, dataset.classes)
            factors[code] = weight
    row_weights = 1.0 if dataset.weights is None else dataset.weights
    return replace(dataset, weights=factors[dataset.labels] * row_weights)
