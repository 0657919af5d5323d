"""Reads scikit-learn's trees, forests and gradient boosting."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.importers.column_steps import Encode
from treecomp.importers.pipelines import column_names, ordinal_encodings, sklearn_name
from treecomp.importers.source import (
    Flags,
    Indices,
    Source,
    Splits,
    float32_cuts,
    set_bits,
    unsupported,
)
from treecomp.tree import Combine, Floats, Link

_BITSET_SPLIT, _HASH_SPLIT = 1, 2  # a node's `split_kind`, from version 1.10
# For each of its links: ours, and the divisor that goes with it.
_LINKS: dict[str, tuple[Link, float]] = {
    "IdentityLink": ("identity", 1.0),
    "LogLink": ("exp", 1.0),
    "LogitLink": ("sigmoid", 1.0),
    "HalfLogitLink": ("sigmoid", 0.5),
    "MultinomialLogit": ("softmax", 1.0),
}
_Parts = tuple[list[Splits], Combine | None]


def read_estimator(estimator: Any) -> Source:
    name = type(estimator).__name__
    family = sklearn_name(estimator).removesuffix("Classifier").removesuffix("Regressor")
    if family not in _FAMILIES:
        raise unsupported(
            name,
            "treecomp reads XGBoost, LightGBM, and scikit-learn's classifiers and regressors of "
            f"these kinds: {', '.join(_FAMILIES)}",
        )
    if not any(hasattr(estimator, part) for part in ("tree_", "estimators_", "_predictors")):
        raise unsupported(f"a {name} that is not fitted")
    if getattr(estimator, "n_outputs_", 1) > 1:
        raise unsupported(f"a multi-output {name}", "fit one model for each target")
    trees, combine = _FAMILIES[family](estimator)
    classes = tuple(estimator.classes_.tolist()) if name.endswith("Classifier") else None
    lone = None if combine else estimator.tree_
    return Source(
        trees=trees,
        names=column_names(estimator),
        classes=classes,
        combine=combine,
        origin=f"scikit-learn {name}",
        encodings=_encodings(estimator),
        labels=lone.value[:, 0].argmax(axis=1) if lone and classes else None,
        weighted=bool(lone and np.any(lone.weighted_n_node_samples != lone.n_node_samples)),
    )


def _encodings(estimator: Any) -> dict[int, Encode]:
    """An estimator with categorical splits begins with an ordinal encoder of its own."""
    if getattr(estimator, "is_categorical_", None) is None:
        return {}
    if getattr(estimator, "_preprocessor", None) is None:
        raise unsupported(
            "a tree with categorical splits apart from its forest",
            "convert the forest, and take model.tree(N)",
        )
    encodings = ordinal_encodings(estimator._preprocessor.transformers_[0][1])
    return dict(zip(np.flatnonzero(estimator.is_categorical_).tolist(), encodings, strict=True))


def _lone(estimator: Any) -> _Parts:
    tree = estimator.tree_
    amounts = tree.value[:, 0]
    if hasattr(estimator, "classes_"):  # it holds shares, and a lone tree of ours holds counts
        counts = amounts * tree.weighted_n_node_samples[:, None]
        whole = np.rint(counts)
        amounts = np.where(np.abs(counts - whole) <= 1e-14 * whole, whole, counts)
    return [_splits(tree, amounts)], None


def _bagged(forest: Any) -> _Parts:
    trees = [member.tree_ for member in forest.estimators_]
    combine = Combine((0.0,) * trees[0].value.shape[2], divisor=float(len(trees)))
    return [_splits(tree, tree.value[:, 0]) for tree in trees], combine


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
    return Combine(
        tuple(base.ravel().tolist()), divisor, link, threshold if link == "sigmoid" else 0.0
    )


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
    "RandomForest": _bagged,
    "ExtraTrees": _bagged,
    "GradientBoosting": _boosted,
    "HistGradientBoosting": _histogram_boosted,
}
