"""Reads LightGBM's text model."""

import json
import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.core.build import spans
from treecomp.importers.convert_options import ConvertOptions
from treecomp.importers.lightgbm_categories import met_codes, owners_of_lists
from treecomp.importers.raw_columns import fits_in, objects
from treecomp.importers.source import (
    Encoding,
    Indices,
    Source,
    Splits,
    even_odds,
    listed_codes,
    run_estimator,
    set_bits,
    unsupported,
)
from treecomp.importers.user_rows import UserRows
from treecomp.tree import Combine, links_named

_ZERO = float(np.float32(1e-35))  # to LightGBM, any number this small is zero
_ON_SET, _DEFAULT_LEFT = 1, 2  # bits of a split's `decision_type`; the next two are its kind
_NAN_IS_ZERO, _ZERO_IS_MISSING, _NAN_IS_MISSING = range(3)
_END_OF_TREES = re.compile(
    "\n(?:end of trees|feature[ _]importances:)"
)  # old files have only the second
_OBJECTIVES: dict[str, tuple[str, ...]] = {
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
        source = read_file(model.model_to_string(), options)
        return replace(source, run=run_estimator, narrowed_kinds="iuO")
    if not getattr(model, "fitted_", False):
        raise unsupported(f"an {name} that holds no fitted model")
    if model.get_params().get("pred_early_stop"):
        raise unsupported("LightGBM's pred_early_stop")
    source = read_file(model.booster_.model_to_string(), options)
    source = replace(source, run=run_estimator)
    assert source.combine
    if not hasattr(model, "predict_proba"):
        return replace(source, classes=None)
    if source.combine.links not in map(links_named, ("sigmoid", "softmax")):
        raise unsupported(f"an {name} with the objective {model.objective_}")
    return replace(source, classes=tuple(model.classes_.tolist()))


def read_file(text: str, options: ConvertOptions) -> Source:
    end = _END_OF_TREES.search(text)
    body, trailer = (text[: end.start()], text[end.end() :]) if end else ("", "")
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

    stated = re.search(r"^pandas_categorical:(.*)", trailer, re.MULTILINE)
    lists = (json.loads(stated[1]) if stated else None) or []
    if not all(isinstance(each, list) for each in lists):
        raise ValueError("its categories are not lists")
    setting = re.search(r"^\[categorical_feature: ([\d,]+)\]", trailer, re.MULTILINE)
    declared = set(map(int, setting[1].split(","))) if setting else set()

    def encodings(sample: UserRows | None) -> dict[int, Encoding]:
        found = {
            column: Encoding.of_codes(codes | met_codes(infos[column]), truncates=True)
            for column, codes in listed_codes(trees).items()
        }
        owners = owners_of_lists(lists, names, infos, declared, options.get("categorical"), sample)
        for column, categories in zip(owners, lists, strict=True):
            found[column] = Encoding.by_place(categories, objects(categories))
        return found

    has_names = names != [f"Column_{index}" for index in range(len(names))]
    return Source(
        trees=trees,
        names=names,
        classes=classes,
        combine=combine,
        origin="LightGBM",
        has_names=has_names,
        encodings=encodings,
        missing_ranges=dict.fromkeys(zero_is_missing, (-_ZERO, _ZERO)),
        dense_zero=_ZERO,
        narrowed_kinds="iu",
        seems_narrowed=not has_names and _seems_narrowed(trees, infos),
        cut_between=lambda low, high: np.nextafter((low + high) / 2, np.inf),
    )


def _seems_narrowed(trees: list[Splits], infos: list[str]) -> bool:
    """Whether all the numbers were whole, and the long ones had been rounded to 32 bits."""
    ranges = [info.strip("[]").split(":") for info in infos if info.startswith("[")]
    ends, cuts = np.array(ranges, np.float64), np.concatenate([tree.cut for tree in trees])
    long = cuts[(np.abs(cuts) > 2**24) & (np.abs(cuts) < 2**64)]
    is_rounded = fits_in(ends, 24).all() and fits_in(long, 25).sum() > 0.8 * len(long)
    return bool(is_rounded and not np.any(ends % 1))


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
    return classes, Combine((0.0,) * n_outputs, divisor, links_named(link), threshold)


def _splits(block: dict[str, str], output: int) -> tuple[Splits, Indices]:
    """The tree, with its leaves after its splits; and each split's way with missing values."""
    if "default_value" in block:  # its decision types meant other things
        raise unsupported("a file of LightGBM 2.0, from 2017", "refit with a later LightGBM")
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
