"""Reads LightGBM's text model."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.core.build import spans
from treecomp.importers.column_steps import Codes, Encode
from treecomp.importers.convert_options import ConvertOptions
from treecomp.importers.source import (
    Indices,
    Source,
    Splits,
    even_odds,
    listed_codes,
    set_bits,
    unsupported,
)
from treecomp.support.errors import TreecompError, no_such
from treecomp.tree import Combine, Link

_ZERO = float(np.float32(1e-35))  # to LightGBM, any number this small is zero
_ON_SET, _DEFAULT_LEFT = 1, 2  # bits of a split's `decision_type`; the next two are its kind
_NAN_IS_ZERO, _ZERO_IS_MISSING, _NAN_IS_MISSING = range(3)
_MAX_MATCHING_WORK = 1_000_000
_OBJECTIVES: dict[Link, tuple[str, ...]] = {
    "identity": (
        "regression", "regression_l1", "huber", "fair", "quantile", "mape", "lambdarank",
        "rank_xendcg", "custom",
    ),
    "sigmoid": ("binary", "cross_entropy"),
    "softmax": ("multiclass",),
    "exp": ("poisson", "gamma", "tweedie"),
}  # fmt: skip


def read_object(model: Any, options: ConvertOptions) -> Source:
    """A Booster, or one of the scikit-learn wrappers. Its text stops at the best iteration."""
    name = type(model).__name__
    if hasattr(model, "model_to_string"):
        return read_file(model.model_to_string(), options)
    if not getattr(model, "fitted_", False):
        raise unsupported(f"an {name} that holds no fitted model")
    if model.get_params().get("pred_early_stop"):
        raise unsupported("LightGBM's pred_early_stop")
    source = read_file(model.booster_.model_to_string(), options)
    assert source.combine
    if not hasattr(model, "predict_proba"):
        return replace(source, classes=None)
    if source.combine.link not in ("sigmoid", "softmax"):
        raise unsupported(f"an {name} with the objective {model.objective_}")
    return replace(source, classes=tuple(model.classes_.tolist()))


def is_its_file(content: Any) -> bool:
    return isinstance(content, str) and content.startswith("tree\n")


def read_file(text: str, options: ConvertOptions) -> Source:
    categorical = options.get("categorical")
    body, end, trailer = text.partition("\nend of trees")
    if not end or ("\nparameters:" in trailer and "\nend of parameters" not in trailer):
        raise ValueError("it is cut short")
    header, *blocks = map(_fields, body.split("\nTree="))
    if "tree_sizes" in header and len(header["tree_sizes"].split()) != len(blocks):
        raise ValueError("it does not have the number of trees that it states")
    if not blocks:
        raise unsupported("a model with no trees")
    names, infos = header["feature_names"].split(" "), header["feature_infos"].split(" ")
    if not len(names) == len(infos) == int(header["max_feature_idx"]) + 1:
        raise ValueError("it does not have a name and a range for each column")
    n_outputs = int(header["num_tree_per_iteration"])
    if n_outputs < 1 or len(blocks) % n_outputs:
        raise ValueError("its trees do not make whole iterations")
    classes, combine = _outputs(header, n_outputs, len(blocks) // n_outputs)

    trees = []
    kinds: set[tuple[int, int]] = set()
    for index, block in enumerate(blocks):
        tree, kind = _splits(block, index % n_outputs)
        trees.append(tree)
        numeric = ~tree.on_set[: len(kind)]
        kinds.update(zip(tree.column[: len(kind)][numeric].tolist(), kind[numeric].tolist()))  # noqa: B905
    zero_is_missing = {column for column, kind in kinds if kind == _ZERO_IS_MISSING}
    if any((column, _NAN_IS_MISSING) in kinds for column in zero_is_missing):
        raise unsupported("a model that has zero_as_missing in only some of its trees")

    encodings: dict[int, Encode | Codes] = {
        column: Codes.around(codes | _met_codes(infos[column]))
        for column, codes in listed_codes(trees).items()
    }
    for column, categories in _frame_categories(trailer, names, infos, categorical).items():
        encodings[column] = Encode.of(categories)
    return Source(
        trees=trees,
        names=names,
        classes=classes,
        combine=combine,
        origin="LightGBM",
        encodings=encodings,
        missing_ranges=dict.fromkeys(zero_is_missing, (-_ZERO, _ZERO)),
        dense_zero=_ZERO,
    )


def _fields(block: str) -> dict[str, str]:
    return {key: value for key, _, value in (line.partition("=") for line in block.split("\n"))}


def _outputs(
    header: dict[str, str], n_outputs: int, n_iterations: int
) -> tuple[tuple[int, ...] | None, Combine]:
    stated = header.get("objective", "custom")
    objective, *words = stated.split()
    settings = dict(word.partition(":")[::2] for word in words)
    link = next((link for link, names in _OBJECTIVES.items() if objective in names), None)
    if link is None or "sqrt" in settings or (n_outputs > 1 and link != "softmax"):
        raise unsupported(f'LightGBM\'s objective "{stated}"')
    if not (steepness := float(settings.get("sigmoid", 1))) > 0:
        raise ValueError("its sigmoid is not positive")
    divisor = (n_iterations if "average_output" in header else 1) / steepness
    threshold = even_odds(np.float64) if link == "sigmoid" else 0.0
    classes = tuple(range(max(n_outputs, 2))) if objective in ("binary", "multiclass") else None
    return classes, Combine((0.0,) * n_outputs, divisor, link, threshold)


def _splits(block: dict[str, str], output: int) -> tuple[Splits, Indices]:
    """The tree, with its leaves after its splits; and each split's way with missing values."""
    if block.get("is_linear", "0") != "0":
        raise unsupported("LightGBM's linear_tree, whose leaves are linear models")

    def numbers(field: str, dtype: type = np.intp) -> NDArray[Any]:
        return np.array(block.get(field, "").split(), dtype)

    leaf_values = numbers("leaf_value", np.float64)
    n_leaves = len(leaf_values)
    if n_leaves != int(block["num_leaves"]):
        raise ValueError("a tree does not have the number of leaves that it states")

    def by_node(of_splits: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate((of_splits, np.zeros(n_leaves, of_splits.dtype)))

    left, right = (
        np.where(child < 0, n_leaves - 1 + ~child, child)
        for child in (numbers("left_child"), numbers("right_child"))
    )
    decision, threshold = numbers("decision_type"), numbers("threshold", np.float64)
    on_set, kind = decision & _ON_SET != 0, decision >> 2 & 3
    missing_left = np.where(kind == _NAN_IS_ZERO, threshold >= 0, decision & _DEFAULT_LEFT != 0)

    # A split on a set has the set's number for its threshold.
    words, bounds = numbers("cat_threshold", np.uint32), numbers("cat_boundaries")
    which = threshold[on_set].astype(np.intp)
    first, sizes = bounds[which], np.diff(bounds)[which]
    if np.any((which < 0) | (sizes < 0) | (sizes > len(words))) or sizes.sum() > len(words):
        raise ValueError("a tree has fewer categories than it states")
    places = spans(first, sizes)
    word, bit = np.nonzero(set_bits(words[places, None]))
    set_of = np.repeat(np.arange(len(sizes)), sizes)[word]

    rows = np.concatenate((numbers("internal_count"), numbers("leaf_count")))
    tree = Splits.of(
        is_leaf=np.arange(2 * n_leaves - 1) >= n_leaves - 1,
        column=by_node(numbers("split_feature")),
        cut=by_node(threshold),
        left=by_node(left),
        right=by_node(right),
        missing_left=by_node(missing_left & ~on_set),
        rows=rows if len(rows) else np.zeros(2 * n_leaves - 1),
        amounts=np.concatenate((np.zeros(n_leaves - 1), leaf_values))[:, None],
        first_output=output,
        on_set=by_node(on_set),
        sets=(np.flatnonzero(on_set)[set_of], 32 * (places[word] - first[set_of]) + bit),
    )
    return tree, kind


def _met_codes(info: str) -> set[int]:
    """The codes that training met, from a categorical column's entry in `feature_infos`."""
    if info == "none" or info.startswith("["):
        return set()
    return {code for code in map(int, info.split(":")) if code >= 0}


def _frame_categories(
    trailer: str, names: list[str], infos: list[str], categorical: Sequence[str] | None
) -> dict[int, list[Any]]:
    """The categories of each column that had a pandas category type.

    The file lists them in order, but does not say which columns they belong to. As a rule those
    are the categorical columns; but an ordered one counts as numeric, and whole numbers may have
    been declared categorical. So look for the one choice that fits the codes seen in training.
    """
    stated = re.search(r"^pandas_categorical:(.*)", trailer, re.MULTILINE)
    lists = (json.loads(stated[1]) if stated else None) or []
    if not all(isinstance(each, list) for each in lists):
        raise ValueError("its categories are not lists")
    if categorical is not None:
        wanted = [str(name).replace(" ", "_") for name in categorical]
        for name in set(wanted) - set(names):
            raise no_such("column", name, names)
        if len(set(wanted)) != len(lists):
            raise TreecompError(f"the model has {len(lists)} category columns, not {len(wanted)}")
        return dict(zip(sorted(map(names.index, wanted)), lists, strict=True))

    highest = [_highest_code(info) for info in infos]
    setting = re.search(r"^\[categorical_feature: ([\d,]+)\]", trailer, re.MULTILINE)
    declared = {column for column, info in enumerate(infos) if _met_codes(info)}
    declared.update(map(int, setting[1].split(",")) if setting else ())
    longest = max(map(len, lists), default=0)
    pool = [column for column, code in enumerate(highest) if code < longest]
    certain = sorted(declared) if len(lists) >= len(declared) else []
    pool = [column for column in pool if (column in declared) != (len(lists) >= len(declared))]
    fitting = []
    if math.comb(len(pool), len(lists) - len(certain)) * len(lists) <= _MAX_MATCHING_WORK:
        for chosen in combinations(pool, len(lists) - len(certain)):
            choice = dict(zip(sorted((*certain, *chosen)), lists, strict=True))
            if all(highest[column] < len(each) for column, each in choice.items()):
                fitting.append(choice)
    if len(fitting) != 1:
        raise TreecompError(
            f"the LightGBM model does not say which {len(lists)} of its columns had a pandas "
            "category type; name them with --categorical, or categorical=[...]"
        )
    return fitting[0]


def _highest_code(info: str) -> float:
    """The greatest value that training met, if they could all have been codes; else infinity."""
    if not info.startswith("["):
        return max(_met_codes(info), default=-1)
    low, high = map(float, info.strip("[]").split(":"))
    return high if low >= 0 and low.is_integer() and high.is_integer() else math.inf
