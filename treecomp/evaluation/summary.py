"""Says what training read and what it made, how well it did, and what to beware of."""

from collections.abc import Iterator

import numpy as np

from treecomp.evaluation.suspects import warnings
from treecomp.features import Feature
from treecomp.support.phrases import MOST_NAMED, listing, percent
from treecomp.support.text import counted, quoted
from treecomp.tables.dataset import Dataset
from treecomp.training.fitting import Fitted
from treecomp.tree import LEAF

_MOST_LISTED = 60


def summarize(dataset: Dataset, fitted: Fitted, n_rows: int) -> str:
    """The dataset has the weights that training used. It may be a sample of the `n_rows`."""
    forest, features = fitted.forest, dataset.features
    goal = counted(len(dataset.classes), "class", "classes") if dataset.classes else "a number"
    names = [quoted(feature.name)[1:-1] for feature in features[:_MOST_LISTED]]
    width = max(map(len, names), default=0)
    lines = [
        f"Read {counted(n_rows, 'row')}. The target is {quoted(dataset.target)}: {goal}.",
        *(f"  {name:{width}}  {_kind(each)}" for name, each in zip(names, features, strict=False)),
    ]
    if rest := features[_MOST_LISTED:]:
        kinds = [feature.kind for feature in rest]
        tally = ", ".join(f"{kinds.count(kind):,} {kind}" for kind in sorted(set(kinds)))
        lines.append(f"  and {len(rest):,} more: {tally}")
    size = counted(sum(tree.n_leaves for tree in forest.trees), "leaf", "leaves")
    if forest.combine:
        made = f"a sum of {counted(len(forest.trees), 'tree')} with {size} in all"
    else:
        made = f"a tree of {size} and depth {forest.tree.depth}"
    made = f"Made {made}, which reads {len(forest.used):,} of {counted(len(features), 'column')}."
    found = *_figures(dataset, fitted), *_never_given(dataset, fitted), *warnings(dataset, forest)
    return "\n".join([*lines, *dataset.notes, *fitted.notes, made, *found])


def _figures(dataset: Dataset, fitted: Fitted) -> Iterator[str]:
    forest, held_out = fitted.forest, fitted.held_out
    figures, threshold = forest.validation, forest.threshold
    weighted = "" if dataset.weights is None else "weighted "
    if "rmse" in figures:
        yield f"It has {weighted}validation RMSE {figures['rmse']:.5g}."
    if dataset.classes is None:
        return
    totals = np.bincount(dataset.labels, dataset.weights)
    whole = "rows" if dataset.weights is None else "weight"
    majority = (
        f"majority class, {quoted(dataset.classes[totals.argmax()])}, "
        f"has {percent(totals.max() / totals.sum())} of the {whole}."
    )
    if not held_out:
        yield f"The {majority}"
        return
    auc = f" and AUC {figures['auc']:.3f}" if "auc" in figures else ""
    accuracy = percent(figures["accuracy"])
    yield f"It has {weighted}validation accuracy {accuracy}{auc}; the {majority}"
    if threshold is not None:
        rarer = int(np.count_nonzero(dataset.labels) * 2 <= dataset.n_rows)
        is_flagged, is_rarer = held_out.answers == rarer, dataset.labels[held_out.rows] == rarer
        hits = np.count_nonzero(is_flagged & is_rarer)
        precision, recall = (
            percent(hits / n if (n := np.count_nonzero(each)) else None)
            for each in (is_flagged, is_rarer)
        )
        yield (
            f"At the threshold {threshold:g}, {quoted(dataset.classes[rarer])} goes to "
            f"{percent(is_flagged.mean())} of the rows, with precision {precision} and "
            f"recall {recall}."
        )


def _never_given(dataset: Dataset, fitted: Fitted) -> Iterator[str]:
    forest, classes = fitted.forest, dataset.classes or ()
    if len(classes) < 2:
        return
    if not forest.combine:
        given = forest.tree.label[forest.tree.feature == LEAF]
    elif fitted.held_out:
        given = fitted.held_out.answers
    else:
        return
    never = (np.bincount(given, minlength=len(classes)) == 0).nonzero()[0]
    if not len(never):
        return
    named = listing([quoted(classes[each]) for each in never[:MOST_NAMED]], len(never))
    fact = f"Class {named} is" if len(never) == 1 else f"Classes {named} are"
    fact += " never the label" + " in validation" * bool(forest.combine)
    if len(classes) > 2:
        yield (
            f"{fact}. Predict with --proba to rank rows by probability, or train with "
            "--class-weights; --threshold is for two classes."
        )
    elif not forest.used:
        yield f"{fact}, and with no split to rank rows by, --threshold and --proba cannot help."
    else:
        rate = float(np.average(dataset.labels, weights=dataset.weights))
        digits = 1 - int(np.log10(max(min(rate, 1 - rate), 1e-9)) // 1)
        yield (
            f"{fact}. To flag the likeliest rows, set --threshold, such as "
            f"{round(rate, digits):g}; `evaluate` lists others. To rank rows, predict with --proba."
        )


def _kind(feature: Feature) -> str:
    if feature.is_categorical:
        return f"categorical, {counted(len(feature.categories), 'value')}"
    if feature.dates:
        return "dates"
    return "numeric" if feature.kind == "numeric" else "left out"
