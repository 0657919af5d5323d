"""The names of XGBoost's categories: those that it saved, or else those in the user's rows."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.core.totals import branch_shares, fold_up
from treecomp.importers.convert_options import ConvertOptions
from treecomp.importers.raw_columns import RawColumn, objects
from treecomp.importers.source import Encoding
from treecomp.importers.user_rows import UserRows
from treecomp.support.errors import TreecompError
from treecomp.support.text import counted, quoted
from treecomp.tree import Forest

# By their numbers in the file. It wants categories in just the type that it was fitted on.
_WHOLE_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), start=9))
_STANDARD_ERRORS = 5
_DRIFT = 0.05  # of a branch's share, for rows that are only like those of training
_AS_CODES = "if records hold its codes 0, 1, …, say --codes (codes=True)"


def named_categories(model: Any, version: list[int]) -> dict[int, NDArray[Any]]:
    """From version 3.1, a model fitted on a frame holds its categories."""
    named = {}
    for column, names in enumerate(model.get("cats", {}).get("enc", [])):
        if "offsets" in names and version < [3, 4] and any(each & 128 for each in names["values"]):
            continue  # it counted letters where it meant bytes, so the names are cut up
        if len(categories := _categories(names)):
            named[column] = categories
    return named


def _categories(names: Any) -> NDArray[Any]:
    if "offsets" not in names:
        return np.array(names["values"], np.int64).astype(_WHOLE_TYPES.get(names.get("type"), "i8"))
    text, offsets = bytes(octet & 255 for octet in names["values"]), names["offsets"]
    if offsets and (offsets != sorted(offsets) or (offsets[0], offsets[-1]) != (0, len(text))):
        raise ValueError("the names of its categories are cut short")
    return objects(text[start:stop].decode() for start, stop in pairwise(offsets))


def encodings_of(
    names: list[str],
    named: dict[int, NDArray[Any]],
    unnamed: dict[int, set[int]],
    markers: list[float],
    options: ConvertOptions,
    sample: UserRows | None,
) -> dict[int, Encoding]:
    """`unnamed` has the codes in the splits on each column whose categories were not saved."""
    encodings = {column: Encoding.by_place(each.tolist(), each) for column, each in named.items()}
    holds_codes = options["codes"] or (sample is not None and sample.names is None)
    for column, codes in unnamed.items():
        highest = max(codes, default=0)
        categories = sample.category_type(column) if sample else None
        if categories is None and holds_codes:
            # The splits list only the codes of one side, so some above them were met as well.
            above = range(highest + 1, highest + min(highest + 4, 16))
            met = sample.distinct(column) if sample else []
            encodings[column] = Encoding.of_codes(codes, [*above, *markers, *met])
            continue
        is_inferred = categories is None
        if categories is None:
            categories = _sorted_values(sample, column, names[column])
        if len(categories) <= highest:
            raise TreecompError(
                f"data has {counted(len(categories), 'category', 'categories')} in column "
                f'"{names[column]}", but the model has at least {highest + 1}; give the rows that '
                "it was fitted on"
            )
        encoding = Encoding.by_place(categories.tolist(), categories)
        encodings[column] = replace(encoding, is_inferred=is_inferred)
    if any(e.is_inferred for e in encodings.values()) and not options.get("sorted_categories"):
        raise TreecompError(
            "neither the model nor data records the order of its categories. Give data as a "
            'frame or a Parquet file with their types or, if astype("category") made them '
            "from just these values, say --sorted-categories (sorted_categories=True)"
        )
    return encodings


def _sorted_values(sample: UserRows | None, column: int, name: str) -> NDArray[Any]:
    """The categories that pandas gives a column of no category type."""
    if sample is None:
        raise TreecompError(
            f'XGBoost saved no names for the categories of column "{name}"; give the rows that it '
            f"was fitted on with --data (data=), or, {_AS_CODES}"
        )
    values = sorted(sample.distinct(column), key=lambda each: (isinstance(each, str), each))
    if values and isinstance(values[0], str):
        return objects(values)
    if not sample.is_text and values != list(range(len(values))):
        raise TreecompError(
            f'column "{name}" has no category type in data, so its numbers may be names or codes; '
            f"give it the type that it was fitted with, or, {_AS_CODES}"
        )
    return np.array(values)


def check_sorted_order(forest: Forest, raws: list[RawColumn], sample: UserRows) -> None:
    """Refuses an order under which the rows part otherwise than those of training did.

    Only the first tree counts every row alike. Categories of equal size cannot be told apart.
    """
    from treecomp.scoring.predictor import Predictor

    tree = forest.trees[0]
    first = replace(forest, trees=(tree,), combine=None, classes=None)
    if not first.used:
        return
    table = {
        forest.features[index].name: sample.column(index, raws[index].words, raws[index].blank)
        for index in first.used
    }
    rows = fold_up(tree, np.bincount(Predictor(first).leaves(table), minlength=tree.n_nodes))
    recorded, above = branch_shares(tree)[1:], np.maximum(rows[tree.parent[1:]], 1)
    allowed = _STANDARD_ERRORS * np.sqrt(0.25 / above) + _DRIFT
    is_off = (np.abs(rows[1:] / above - recorded) > allowed) & (rows[tree.parent[1:]] > 0)
    # The topmost tells. If that cuts a number, the rows were weighted or are not like these.
    for child in np.flatnonzero(is_off)[:1]:
        feature = forest.features[tree.feature[tree.parent[child + 1]]]
        if feature.is_categorical:
            raise TreecompError(
                f"the categories of column {quoted(feature.name)}, in sorted order, do not fit the "
                f"model: a branch that took {recorded[child]:.0%} of the training weight takes "
                f"{rows[child + 1] / above[child]:.0%} of data. Give data as a frame or a Parquet "
                "file, with the category types that the model was fitted on"
            )
