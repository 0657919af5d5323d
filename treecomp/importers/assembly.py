"""Puts a library's trees and all that stands around them together as one forest."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from treecomp.core.validate import check_forest
from treecomp.features import Feature
from treecomp.importers.category_folding import fold_categories
from treecomp.importers.convert_options import ConvertOptions
from treecomp.importers.finished_trees import finished_trees
from treecomp.importers.folding import Folded, uses_of
from treecomp.importers.front import Front
from treecomp.importers.number_folding import fold_numbers
from treecomp.importers.raw_columns import FLOAT32
from treecomp.importers.source import GIVE_DATA, Source, Splits, float32_cuts, unsupported
from treecomp.importers.widths import settle_widths, with_given_widths
from treecomp.importers.wrappers import Parts, wrapped
from treecomp.importers.xgboost_categories import check_sorted_order
from treecomp.support.errors import TreecompError
from treecomp.support.text import counted
from treecomp.tree import LEAF, Forest


def assemble(
    parts: Parts, source: Source, options: ConvertOptions
) -> tuple[Forest, Front, list[str]]:
    """The forest, under the source's own names for its columns and classes; and remarks on it."""
    if not source.trees:
        raise unsupported("a model with no trees")
    splits, tree_start = Splits.joined(source.trees)
    if splits.column.max() >= len(source.names):
        raise unsupported("a damaged model: a split reads a column that it does not have")
    front = Front.of(source, parts.transformers, options.get("data"))
    front = with_given_widths(front, options.get("float32"))
    front.find_usual_numbers()
    _refuse_hidden_zeros(splits, front)
    splits = _after_own_rounding(splits, front)
    of_numbers, of_categories = uses_of(splits, front)
    remarks = [*source.notes, *settle_widths(of_numbers, front)]
    folded = Folded.to_fill(splits, front, _features(front))
    fold_categories(of_categories, front, folded, options.get("exact", False))
    fold_numbers(of_numbers, front, folded)
    remarks += _remarks(front, folded)
    forest = Forest(
        features=tuple(folded.features),
        target=options.get("target", "target"),
        classes=source.classes,
        trees=tuple(finished_trees(splits, tree_start, folded)),
        combine=source.combine,
        origin=source.origin,
        weighted=source.weighted or bool(folded.further_cuts),
        threshold=source.threshold,
        absent_is_missing=math.isnan(source.absent) and _keeps_entries_out(front),
    )
    for wrapper in parts.wrappers:
        forest = wrapped(forest, wrapper, source)
    forest = _validated(forest)
    if front.sample and any(each.is_inferred for each in front.encodings.values()):
        check_sorted_order(forest, front.raws, front.sample)
        remarks += ["Took the categories that data holds, in sorted order, as pandas numbers them."]
    return forest, front, remarks


def renamed(forest: Forest, options: ConvertOptions) -> Forest:
    if not options.keys() & {"names", "classes"}:
        return forest
    names = _as_given("names", options.get("names"), [each.name for each in forest.features])
    classes = _as_given("classes", options.get("classes"), forest.classes or ())
    features = (replace(e, name=str(name)) for e, name in zip(forest.features, names, strict=True))
    return _validated(replace(forest, features=tuple(features), classes=tuple(classes) or None))


def headline(forest: Forest) -> str:
    task = counted(len(forest.classes), "class", "classes") if forest.classes else "regression"
    trees = counted(len(forest.trees), "tree")
    leaves = counted(sum(tree.n_leaves for tree in forest.trees), "leaf", "leaves")
    columns = f"{len(forest.used):,} of {counted(len(forest.features), 'column')}"
    return f"{forest.origin}, {task}: {trees} with {leaves}, on {columns}."


def _as_given(option: str, given: Sequence[Any] | None, own: Sequence[Any]) -> Sequence[Any]:
    if given is not None and len(given) != len(own):
        raise TreecompError(f'"{option}" has {len(given)} entries, but the model has {len(own)}')
    return own if given is None else given


def _validated(forest: Forest) -> Forest:
    try:
        check_forest(forest)
    except TreecompError as error:
        raise unsupported(f"this {forest.origin} model: {error}") from None
    return forest


def _refuse_hidden_zeros(splits: Splits, front: Front) -> None:
    """XGBoost sends missing values all one way unless it met some, which an imputer prevents."""
    source, ways = front.source, splits.missing_left[(splits.column != LEAF) & ~splits.on_set]
    met_missing = math.isnan(source.absent) and ways.any() and not ways.all()
    is_filled = all(c.is_imputed and c.reads != "category" and not c.gauges for c in front.columns)
    has_other_cause = source.missing_ranges or any(raw.markers for raw in front.raws)
    by_a_step = not front.inputs.is_frame and any(raw.minds_sparse for raw in front.raws)
    if not front.sample and (by_a_step or (met_missing and is_filled and not has_other_cause)):
        raise unsupported(
            "a pipeline that seems to get a sparse matrix, whose zeros it treats unlike an array's",
            GIVE_DATA,
        )


def _after_own_rounding(splits: Splits, front: Front) -> Splits:
    """LightGBM reads tiny numbers as zero, and rounds an array of whole numbers to 32 bits."""
    source, cut = front.source, splits.cut
    if (tiny := source.dense_zero) and not front.gives_sparse(front.inputs.is_sparse):
        cut = np.where(np.abs(cut) > tiny, cut, np.where(cut < 0, np.nextafter(-tiny, -1), tiny))
    is_narrowed, rows = source.seems_narrowed, front.reaching.rows if front.reaching else None
    if rows is not None:
        kind = rows.dtype.kind if isinstance(rows, np.ndarray) else "f"
        matters = kind == "O" or np.any((np.abs(cut) > 2**23) & (np.abs(cut) < 2**64))
        is_narrowed = kind in source.narrowed_kinds and bool(matters)
    if is_narrowed:
        cut = float32_cuts(cut)
        for column in front.columns:
            if not column.reads:  # so that the check gives the source what it would make of them
                front.raws[column.raw].dtype = FLOAT32
    return replace(splits, cut=cut)


def _features(front: Front) -> list[Feature]:
    """Each raw column with its way of reading text, before its splits are known."""
    features = [Feature(raw.name, "ignored") for raw in front.raws]
    for index, column in enumerate(front.columns):
        raw, is_own = front.raws[column.raw], index in front.own_readers
        if is_own and index in front.source.readings:
            feature = replace(front.source.readings[index], name=raw.name, missing_as=None)
        elif is_own and index in front.encodings:
            feature = Feature(raw.name, "ignored", truncates=front.encodings[index].truncates)
        else:
            feature = Feature(raw.name) if raw.categories is None else features[column.raw]
        features[column.raw] = feature
    return features


def _keeps_entries_out(front: Front) -> bool:
    """Whether the trees take an entry that a sparse matrix leaves out just as they take NaN."""
    changes = (each.is_imputed or each.reads == "category" for each in front.columns)
    if front.steps and (front.inputs.is_sparse or any(changes)):
        return False
    try:
        return front.gives_sparse(is_given_sparse=True)
    except (TreecompError, ValueError, TypeError):  # it takes no sparse matrix
        return False


def _remarks(front: Front, folded: Folded) -> list[str]:
    remarks, source = [], front.source
    if any(front.encodings[i].code_of is float for i in front.own_readers & front.encodings.keys()):
        remarks += ["The model knows categories only as whole numbers, so records must give those."]
    if front.inputs.is_sparse and math.isnan(source.absent):
        remarks += ["A zero is read as the sparse data has it: as missing."]
    if folded.further_cuts:
        remarks += ["Some tests take several cuts, so branches repeat and share their rows evenly."]
    if front.sample:
        return remarks
    may_lack_spaces = source.origin == "LightGBM" and source.has_names and not front.steps
    if may_lack_spaces and any("_" in raw.name for raw in front.raws):
        remarks += ['If a "_" in a name was a space, --data or --names restores it for SQL.']
    return remarks
