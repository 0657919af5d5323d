"""Reads XGBoost's JSON model."""

import copy
import json
import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from treecomp.core.build import spans
from treecomp.importers.convert_options import ConvertOptions
from treecomp.importers.source import (
    Outcome,
    Source,
    Splits,
    even_odds,
    float32_cuts,
    listed_codes,
    run_estimator,
    unsupported,
)
from treecomp.importers.xgboost_categories import encodings_of, named_categories
from treecomp.support.errors import TreecompError
from treecomp.tree import Combine, Floats, links_named

MAX_COLUMNS = 100_000
MAX_CLASSES = 10_000
_OBJECTIVES: dict[str, tuple[str, ...]] = {
    "identity": (
        "reg:squarederror", "reg:linear", "reg:squaredlogerror", "reg:pseudohubererror",
        "reg:absoluteerror", "reg:quantileerror", "reg:expectileerror", "binary:logitraw",
        "rank:pairwise", "rank:ndcg", "rank:map",
    ),
    "sigmoid": ("binary:logistic", "reg:logistic"),
    "softmax": ("multi:softprob", "multi:softmax"),
    "exp": ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"),
}  # fmt: skip


def read_object(model: Any, options: ConvertOptions) -> Source:
    """A Booster, or one of the scikit-learn wrappers."""
    role, booster, missing = None, model, options.get("missing")
    if hasattr(model, "get_booster"):
        if not model.__sklearn_is_fitted__():
            raise unsupported(f"an {type(model).__name__} that is not fitted")
        role = "classifier" if hasattr(model, "predict_proba") else "regressor"
        # `feature_types` is how a user tells it of codes, but loading a file sets that too.
        states_codes = model.feature_types is not None and model.booster is None
        options = {"missing": model.missing, "codes": states_codes, **options}
        booster = model.get_booster()

    def run(whole: Any, rows: Any) -> Outcome:
        if role is None:
            return _run_booster(booster, rows, math.nan if missing is None else missing)
        if missing is not None:  # the user overrules the wrapper, so a copy of it is told
            told = copy.copy(model)
            told.missing = missing
            whole = copy.deepcopy(whole, {id(model): told})
        return run_estimator(whole, rows)

    try:
        text = booster.save_raw("json")
    except (AttributeError, ValueError):
        raise unsupported(f"an XGBoost {type(model).__name__} that holds no model") from None
    return replace(read_file(json.loads(text), options, role), run=run)


def _run_booster(booster: Any, rows: Any, missing: float) -> Outcome:
    from xgboost import DMatrix

    matrix = DMatrix(rows, missing=missing, enable_categorical=True)
    objective = json.loads(booster.save_config())["learner"]["objective"]["name"]
    if objective != "multi:softmax":
        return None, booster.predict(matrix, validate_features=False)
    margins = booster.predict(matrix, output_margin=True, validate_features=False)
    powers = np.exp(margins - margins.max(axis=1, keepdims=True))
    return booster.predict(matrix, validate_features=False), powers / powers.sum(axis=1)[:, None]


def document_of_ubjson(content: bytes, name: object) -> Any:
    try:
        import xgboost
    except ImportError:
        raise TreecompError(
            f"{name} is in XGBoost's UBJSON format, which takes XGBoost to read; run pip install "
            'xgboost, or save the model as JSON, with save_model("model.json")'
        ) from None
    try:
        booster = xgboost.Booster()
        booster.load_model(bytearray(content))
        return json.loads(booster.save_raw("json"))
    except ValueError:  # its own message is a stack trace
        raise ValueError(f"XGBoost {xgboost.__version__} cannot read it") from None


def read_file(document: Any, options: ConvertOptions, role: str | None = None) -> Source:
    """`role` is that of the scikit-learn wrapper, if the model came from one."""
    learner, missing = document["learner"], options.get("missing")
    attributes, settings = learner.get("attributes", {}), learner["learner_model_param"]
    if role is None and "scikit_learn" in attributes:
        wrapper = json.loads(attributes["scikit_learn"])
        role = wrapper.get("_estimator_type", "classifier" if "classes_" in wrapper else "")
        missing = wrapper.get("missing") if missing is None else missing  # saved before version 2
    if int(settings.get("num_target", 1)) > 1:
        raise unsupported("an XGBoost model with several targets", "fit one model for each")
    n_columns, n_outputs = int(settings["num_feature"]), max(int(settings["num_class"]), 1)
    if n_columns > MAX_COLUMNS or n_outputs > MAX_CLASSES:
        raise unsupported(f"more than {MAX_COLUMNS:,} columns or {MAX_CLASSES:,} classes")
    names = learner.get("feature_names") or [f"f{index}" for index in range(n_columns)]
    if not isinstance(names, list) or len(names) != n_columns:
        raise ValueError("it does not have a name for each column")

    booster = learner["gradient_booster"]
    if booster["name"] not in ("gbtree", "dart"):
        raise unsupported(f"XGBoost's {booster['name']} booster, which has no trees")
    model = booster.get("gbtree", booster)["model"]
    weights = booster.get("weight_drop") or model.get("weight_drop") or [1] * len(model["trees"])
    members = list(zip(model["trees"], model["tree_info"], weights, strict=True))
    if len(members) != int(model["gbtree_model_param"]["num_trees"]):
        raise ValueError("it does not have the number of trees that it states")
    notes = []
    if "best_iteration" in attributes:
        best = int(attributes["best_iteration"])
        n_best = _trees_through(model, best, n_outputs)
        if n_best < len(members) and role is None:
            notes.append(
                f"Kept every round, as Booster.predict does; booster[:{best + 1}] has only those "
                "up to the best one."
            )
        elif n_best < len(members):
            members = members[:n_best]
            notes.append(f"Kept the {best + 1:,} rounds up to the best one, as its predict does.")
    trees = [_splits(tree, int(output), float(weight)) for tree, output, weight in members]

    markers = [] if missing is None or math.isnan(missing) else [missing]
    named = named_categories(model, document.get("version", []))
    unnamed = {key: codes for key, codes in listed_codes(trees).items() if key not in named}
    # A frame leaves its column names behind, and only a user writes "q" for numbers.
    types = learner.get("feature_types") or []
    is_array = bool(types) and ("q" in types or not learner.get("feature_names"))
    options = {**options, "codes": options.get("codes", False) or is_array}
    classes, combine = _outputs(learner, role, n_outputs)
    return Source(
        trees=trees,
        names=names,
        classes=classes,
        combine=combine,
        origin="XGBoost",
        has_names=bool(learner.get("feature_names")),
        encodings=partial(encodings_of, names, named, unnamed, markers, options),
        missing_ranges=dict.fromkeys(range(n_columns), _casting_to(missing)) if markers else {},
        absent=math.nan,
        cut_between=lambda _, high: _cut_below(high),
        cuts_at_values=True,
        precision=np.float32,
        weighted=True,  # it keeps the sum of the hessians at each node, and no count of rows
        notes=tuple(notes),
    )


def _trees_through(model: Any, iteration: int, n_outputs: int) -> int:
    if iteration < 0:
        raise ValueError("its best iteration is negative")
    if "iteration_indptr" in model:
        return int(model["iteration_indptr"][: iteration + 2][-1])
    side_by_side = int(model["gbtree_model_param"].get("num_parallel_tree", 1))
    return (iteration + 1) * n_outputs * side_by_side


def _outputs(
    learner: Any, role: str | None, n_outputs: int
) -> tuple[tuple[int, ...] | None, Combine]:
    objective = learner["objective"]["name"]
    link = next((link for link, names in _OBJECTIVES.items() if objective in names), None)
    classifies = link == "softmax" or role == "classifier"
    classifies |= objective == "binary:logistic" and role != "regressor"
    if link is None or (classifies and link not in ("sigmoid", "softmax")):
        raise unsupported(f"{'a classifier with ' * classifies}XGBoost's objective {objective}")
    # The base score is stored as a prediction, and XGBoost takes it to a score in 32 bits.
    stored = learner["learner_model_param"]["base_score"].strip("[]").split(",")
    base = np.broadcast_to(np.array(stored, np.float64), n_outputs).astype(np.float32)
    if link == "sigmoid":
        base = -np.log(1 / base.clip(1e-6, 1 - 1e-6) - 1)
    elif link == "exp":
        base = np.log(base)
    threshold = even_odds(np.float32) if classifies and link == "sigmoid" else 0.0
    combine = Combine(tuple((base + 0.0).tolist()), 1.0, links_named(link), threshold)
    return tuple(range(max(n_outputs, 2))) if classifies else None, combine


def _splits(tree: Any, output: int, weight: float) -> Splits:
    left, right = (np.array(tree[side], np.intp) for side in ("left_children", "right_children"))
    is_leaf, conditions = left == -1, _float32(tree["split_conditions"])
    amounts = conditions[:, None]
    if (width := int(tree["tree_param"].get("size_leaf_vector", 1))) > 1:
        if "leaf_weights" in tree:  # a leaf's right child is then its place among them
            vectors = _float32(tree["leaf_weights"]).reshape(-1, width)
            if len(left) > 2 * len(vectors):
                raise ValueError("a tree has more leaves than values")
            amounts = vectors[right * is_leaf]
        else:
            amounts = _float32(tree["base_weights"]).reshape(-1, width)

    on_set = (np.array(tree.get("split_type", np.zeros_like(left))) == 1) & ~is_leaf
    nodes, first, sizes, codes = (
        np.array(tree.get(f"categories{part}", []), np.intp)
        for part in ("_nodes", "_segments", "_sizes", "")
    )
    if np.any((sizes < 0) | (sizes > len(codes))) or sizes.sum() > len(codes):
        raise ValueError("a tree has fewer categories than it states")
    owners, codes = np.repeat(nodes, sizes), codes[spans(first, sizes)]
    order = np.argsort(owners, kind="stable")
    order = order[~is_leaf[owners[order]]]  # pruning leaves a set behind
    # XGBoost sends a number left if it is below the condition, and a set's categories right.
    return Splits.of(
        is_leaf=is_leaf,
        column=tree["split_indices"],
        cut=_cut_below(conditions),
        left=np.where(on_set, right, left),
        right=np.where(on_set, left, right),
        missing_left=np.array(tree["default_left"], np.bool_) ^ on_set,
        rows=_float32(tree.get("sum_hessian", np.zeros(len(left)))).clip(min=0),
        amounts=_float32(amounts * weight),
        first_output=output,
        on_set=on_set,
        sets=(owners[order], codes[order]),
    )


def _cut_below(conditions: Floats) -> Floats:
    return float32_cuts(np.nextafter(conditions.astype(np.float32), -np.inf))


def _float32(numbers: Any) -> Floats:
    """The file's short decimals name 32-bit numbers."""
    return np.array(numbers, np.float64).astype(np.float32).astype(np.float64)


def _casting_to(number: Any) -> tuple[float, float]:
    """The range of 64-bit numbers that are this one in 32 bits."""
    narrow = np.float32(number)
    if not np.isfinite(narrow):
        raise unsupported(f"an XGBoost model with missing={number}")
    before, last = float32_cuts([np.nextafter(narrow, -np.inf), narrow]).tolist()
    return math.nextafter(before, math.inf), last
