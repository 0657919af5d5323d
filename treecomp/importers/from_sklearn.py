"""Reads scikit-learn's trees and its ensembles of them."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.importers.pipeline_steps import column_names, sklearn_name
from treecomp.importers.source import (
    Encoding,
    Flags,
    Indices,
    Outcome,
    Source,
    Splits,
    float32_cuts,
    run_estimator,
    set_bits,
    unsupported,
)
from treecomp.tree import LEAF, Combine, Floats, Link, links_named

_BITSET_SPLIT, _HASH_SPLIT = 1, 2  # a node's `split_kind`, from version 1.10
# For each of its links: ours, and the divisor that goes with it.
_LINKS: dict[str, tuple[str, float]] = {
    "IdentityLink": ("identity", 1.0),
    "LogLink": ("exp", 1.0),
    "LogitLink": ("sigmoid", 1.0),
    "HalfLogitLink": ("sigmoid", 0.5),
    "MultinomialLogit": ("softmax", 1.0),
}
_Parts = tuple[list[Splits], Combine | None]


def read_estimator(estimator: Any) -> Source:
    name, family = type(estimator).__name__, _family(estimator)
    if family not in _FAMILIES:
        raise unsupported(
            name,
            "treecomp reads XGBoost, LightGBM, and scikit-learn's estimators of these kinds: "
            + ", ".join(_FAMILIES),
        )
    if not any(hasattr(estimator, part) for part in ("tree_", "estimators_", "_predictors")):
        raise unsupported(f"a {name} that is not fitted")
    if getattr(estimator, "n_outputs_", 1) > 1:
        raise unsupported(f"a multi-output {name}", "fit one model for each target")
    trees, combine = _FAMILIES[family](estimator)
    lone = None if combine else estimator.tree_
    source = Source(
        trees=trees,
        names=column_names(estimator),
        classes=tuple(estimator.classes_.tolist()) if name.endswith("Classifier") else None,
        combine=combine,
        origin=f"scikit-learn {name}",
        has_names=hasattr(estimator, "feature_names_in_"),
        encodings=lambda _: _encodings(estimator),
        run=run_estimator,
        weighted=bool(lone and np.any(lone.weighted_n_node_samples != lone.n_node_samples)),
    )
    if family != "HistGradientBoosting":  # the only one that takes 64 bits
        source = replace(source, cut_between=_cut_between)
    if name != "IsolationForest":
        return source
    note = "The probability of -1, the outliers, is the anomaly score: minus score_samples."
    threshold = -float(estimator.offset_)
    return replace(source, classes=(1, -1), run=_run_isolation, threshold=threshold, notes=(note,))


def _cut_between(low: Floats, high: Floats) -> Floats:
    return float32_cuts(np.mean([low.astype(np.float32), high.astype(np.float32)], 0, np.float64))


def _family(estimator: Any) -> str:
    return sklearn_name(estimator).removesuffix("Classifier").removesuffix("Regressor")


def _encodings(estimator: Any) -> dict[int, Encoding]:
    """An estimator with categorical splits begins with an ordinal encoder of its own."""
    if getattr(estimator, "is_categorical_", None) is None:
        return {}
    if getattr(estimator, "_preprocessor", None) is None:
        raise unsupported(
            "a tree with categorical splits apart from its forest",
            "convert the forest, and take model.tree(N)",
        )
    encodings = map(Encoding.by_place, estimator._preprocessor.transformers_[0][1].categories_)
    return dict(zip(np.flatnonzero(estimator.is_categorical_).tolist(), encodings, strict=True))


def _lone(estimator: Any) -> _Parts:
    tree = estimator.tree_
    shares = tree.value[:, 0]
    if not hasattr(estimator, "classes_"):
        return [_splits(tree, shares)], None
    counts = shares * tree.weighted_n_node_samples[:, None]  # as a lone tree of ours holds
    whole = np.rint(counts)
    counts = np.where(np.abs(counts - whole) <= 1e-14 * whole, whole, counts)
    return [replace(_splits(tree, counts), label=shares.argmax(axis=1))], None


def _averaged(forest: Any) -> _Parts:
    trees = [member.tree_ for member in forest.estimators_]
    combine = Combine((0.0,) * trees[0].value.shape[2], divisor=float(len(trees)))
    return [_splits(tree, tree.value[:, 0]) for tree in trees], combine


def _bagged(bag: Any) -> _Parts:
    trees = []
    for member, columns in zip(bag.estimators_, bag.estimators_features_, strict=True):
        is_plain = getattr(member, "is_categorical_", None) is None
        if _FAMILIES.get(_family(member)) not in (_lone, _averaged) or not is_plain:
            raise unsupported(
                f"bagging of {type(member).__name__}",
                "treecomp reads bagging of scikit-learn's trees and forests, on numbers",
            )
        if getattr(member, "n_outputs_", 1) > 1:
            raise unsupported("multi-output bagging", "fit one model for each target")
        outputs = getattr(member, "classes_", np.zeros(1)).astype(np.intp)  # those that it met
        for each in getattr(member, "estimators_", [member]):
            tree = _on_columns(_splits(each.tree_, each.tree_.value[:, 0]), columns)
            trees.append(replace(tree, output=outputs[tree.output]))
    return trees, Combine((0.0,) * getattr(bag, "n_classes_", 1), divisor=float(len(trees)))


def _isolating(forest: Any) -> _Parts:
    """The anomaly score is 2 to the power of minus the mean depth, as a share of the usual one."""
    from sklearn.ensemble._iforest import _average_path_length

    trees = []
    for member, columns in zip(forest.estimators_, forest.estimators_features_, strict=True):
        tree = member.tree_
        depths = tree.compute_node_depths() - 1 + _average_path_length(tree.n_node_samples)
        trees.append(_splits(tree, -depths[:, None]))
        if len(columns) < forest.n_features_in_:  # or else it is given them all, in their order
            trees[-1] = _on_columns(trees[-1], columns)
    usual_depth = float(_average_path_length([forest.max_samples_])[0])
    if not usual_depth:
        raise unsupported("an IsolationForest whose trees were each given one row")
    divisor = len(trees) * usual_depth / math.log(2)
    return trees, Combine((0.0,), divisor, (Link("exp"),), math.log(-forest.offset_))


def _run_isolation(model: Any, rows: Any) -> Outcome:
    return model.predict(rows.copy()), -model.score_samples(rows.copy())


def _on_columns(tree: Splits, columns: Indices) -> Splits:
    return replace(tree, column=np.append(columns, LEAF)[tree.column])


def _boosted(model: Any) -> _Parts:
    start = sklearn_name(model.init_)
    is_constant = start == "DummyRegressor" or (
        start == "DummyClassifier" and model.init_.strategy != "stratified"
    )
    if model.init_ != "zero" and not is_constant:
        raise unsupported(f"gradient boosting that starts from init={type(model.init_).__name__}")
    base = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))
    trees = [
        _splits(member.tree_, model.learning_rate * member.tree_.value[:, 0], output)
        for (_, output), member in np.ndenumerate(model.estimators_)
    ]
    # It gives a score of exactly zero to the second class.
    return trees, _combine(model, base, threshold=math.nextafter(0.0, -1.0))


def _histogram_boosted(model: Any) -> _Parts:
    # Its trees see the categorical columns first.
    columns = np.arange(model.n_features_in_)
    if model.is_categorical_ is not None:
        columns = np.argsort(~model.is_categorical_, kind="stable")
    trees = []
    for iteration in model._predictors:
        for output, predictor in enumerate(iteration):
            nodes = predictor.nodes
            on_set = (nodes["is_categorical"] != 0) & (nodes["is_leaf"] == 0)
            bitsets = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][on_set]]
            which, code = np.nonzero(set_bits(bitsets))
            trees.append(
                Splits.of(
                    is_leaf=nodes["is_leaf"] != 0,
                    column=columns[nodes["feature_idx"]],
                    cut=nodes["num_threshold"],
                    left=nodes["left"],
                    right=nodes["right"],
                    missing_left=nodes["missing_go_to_left"],
                    rows=nodes["count"],
                    amounts=nodes["value"][:, None],
                    first_output=output,
                    on_set=on_set,
                    sets=(np.flatnonzero(on_set)[which], code),
                )
            )
    return trees, _combine(model, model._baseline_prediction, threshold=0.0)


def _combine(model: Any, base: Floats, threshold: float) -> Combine:
    name = type(model._loss.link).__name__
    if name not in _LINKS:
        raise unsupported(f"a loss with the link function {name}")
    link, divisor = _LINKS[name]
    threshold = threshold if link == "sigmoid" else 0.0
    return Combine(tuple(base.ravel().tolist()), divisor, links_named(link), threshold)


def _splits(tree: Any, amounts: Floats, first_output: int = 0) -> Splits:
    is_leaf = tree.children_left < 0
    on_set, sets = _category_sets(tree, is_leaf)
    return Splits.of(
        is_leaf=is_leaf,
        column=tree.feature,
        cut=float32_cuts(tree.threshold),
        left=tree.children_left,
        right=tree.children_right,
        missing_left=tree.missing_go_to_left,
        rows=tree.weighted_n_node_samples,
        amounts=amounts,
        first_output=first_output,
        on_set=on_set,
        sets=sets,
    )


def _category_sets(tree: Any, is_leaf: Flags) -> tuple[Flags, tuple[Indices, Indices]]:
    on_set = np.zeros_like(is_leaf)
    if hasattr(tree, "split_kind"):
        on_set = ~is_leaf & np.isin(tree.split_kind, (_BITSET_SPLIT, _HASH_SPLIT))
    nodes = np.flatnonzero(on_set)
    if not len(nodes):
        return on_set, (nodes, nodes)
    words, n_codes = tree._left_cat_bitset[nodes], tree._n_categories[tree.feature[nodes]]
    codes = np.arange(n_codes.max(), dtype=np.uint32)
    if np.all(tree.split_kind[nodes] == _BITSET_SPLIT):
        goes_left = set_bits(words)[:, : len(codes)]
    else:  # the random splitter keeps only a seed, and hashes each code with it
        goes_left = _hash_bit(words[:, :1] ^ codes)
    which, code = np.nonzero(goes_left & (codes < n_codes[:, None]))
    return on_set, (nodes[which], code)


def _hash_bit(keys: NDArray[np.uint32]) -> Flags:
    """The lowest bit of Chris Wellons' lowbias32 hash."""
    for shift, multiplier in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
        keys = (keys ^ keys >> shift) * np.uint32(multiplier)
    return (keys & 1).astype(np.bool_)


_FAMILIES: dict[str, Callable[[Any], _Parts]] = {
    "DecisionTree": _lone,
    "ExtraTree": _lone,
    "RandomForest": _averaged,
    "ExtraTrees": _averaged,
    "Bagging": _bagged,
    "IsolationForest": _isolating,
    "GradientBoosting": _boosted,
    "HistGradientBoosting": _histogram_boosted,
}
