"""Puts a library's trees and all that stands around them together as one forest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treecomp.core.validate import check_forest
from treecomp.features import EXACT_WHOLE, Feature
from treecomp.importers.asking import Front
from treecomp.importers.category_folding import settle_blank, with_categories
from treecomp.importers.convert_options import ConvertOptions
from treecomp.importers.covers import check_order
from treecomp.importers.folded import Use
from treecomp.importers.folding import fold, uses_of
from treecomp.importers.learning import front_of
from treecomp.importers.raw_columns import OBJECT, is_sparse
from treecomp.importers.sample import DataSample
from treecomp.importers.source import Source, Splits, unsupported
from treecomp.importers.tidying import finished_trees
from treecomp.importers.unfolding import unfolded
from treecomp.importers.widths import may_be_32_bits
from treecomp.importers.wrappers import Parts, wrapped
from treecomp.support.errors import TreecompError
from treecomp.support.text import counted
from treecomp.tree import Forest


@dataclass(frozen=True, eq=False)
class Assembly:
    forest: Forest  # under the source's own names for its columns and classes
    front: Front
    sample: DataSample | None
    notes: list[str]


def assemble(parts: Parts, source: Source, options: ConvertOptions) -> Assembly:
    if not source.trees:
        raise unsupported("a model with no trees")
    splits, tree_start = Splits.joined(source.trees)
    if splits.column.max() >= len(source.names):
        raise unsupported("a damaged model: a split reads a column that it does not have")
    front, sample = front_of(parts.transformers, source, options)
    if source.dense_zero and not _gives_sparse(front):
        tiny = source.dense_zero
        around_zero = np.where(splits.cut < 0, np.nextafter(-tiny, -1), tiny)
        splits = replace(splits, cut=np.where(np.abs(splits.cut) <= tiny, around_zero, splits.cut))
    of_numbers, of_categories = uses_of(splits, front, source.missing_ranges)
    if source.cuts_at_values:
        front = replace(front, either_width=may_be_32_bits(of_numbers, front))
    features = _features(front, source)
    for index, uses in of_categories.items():
        if options.get("exact") and front.inputs.columns[index].words:
            features[index] = replace(features[index], exact=True)
        _learn_categories(index, uses, features[index], front, sample)
    folded = fold(splits, front, of_numbers, of_categories, features)
    notes = [*source.notes, *_remarks(front, source, sample, folded.features)]
    is_unfolded = bool(folded.further_cuts)
    if is_unfolded:
        splits, tree_start, folded = unfolded(splits, tree_start[:-1], folded)
        notes += ["Some tests take several cuts, so branches repeat and share their rows evenly."]
    forest = Forest(
        features=tuple(folded.features),
        target=options.get("target", "target"),
        classes=source.classes,
        trees=tuple(finished_trees(splits, tree_start, folded)),
        combine=source.combine,
        origin=source.origin,
        weighted=source.weighted or is_unfolded,
        threshold=source.threshold,
        absent_is_missing=math.isnan(source.absent) and _keeps_entries_out(front),
    )
    for wrapper in parts.wrappers:
        forest = wrapped(forest, wrapper, source)
    forest = _validated(forest)
    if sample and any(each.is_inferred for each in front.encodings.values()):
        if not options.get("sorted_categories"):
            raise TreecompError(
                "neither the model nor data records the order of its categories. Give data as a "
                'frame or a Parquet file with their types or, if astype("category") made them '
                "from just these values, say --sorted-categories (sorted_categories=True)"
            )
        check_order(forest, front.inputs, sample)
    return Assembly(forest, front, sample, notes)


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


def _features(front: Front, source: Source) -> list[Feature]:
    """Each raw column with its way of reading text, before its splits are known."""
    raws = front.inputs.columns
    features = [Feature(raw.name, "ignored") for raw in raws]
    for index, column in enumerate(front.columns):
        raw = raws[column.raw]
        if raw.categories is None:
            features[column.raw] = Feature(raw.name)
        if index in front.own_readers and index in front.encodings:
            features[column.raw] = Feature(
                raw.name, "ignored", truncates=front.encodings[index].truncates
            )
        if index in front.own_readers and index in source.readings:
            features[column.raw] = replace(source.readings[index], name=raw.name, missing_as=None)
    return features


def _learn_categories(
    index: int, uses: list[Use], feature: Feature, front: Front, sample: DataSample | None
) -> None:
    raw, cells = front.inputs.columns[index], None
    if sample and raw.dtype == OBJECT:
        known = with_categories(feature, raw)
        blank = None if any(each is None for each in raw.listed_blanks) else math.nan
        cells = list(dict.fromkeys(sample.column(index, raw.words, blank).tolist()))
        if not feature.categories and not known.is_numbered:
            # We would respell these, where the source has not seen them.
            texts = (each for each in cells if isinstance(each, str) and each)
            raw.know([text for text in texts if known.code(text) != known.unseen_code])
        elif known.is_numbered:  # a step may round long numbers, so that several are one category
            raw.know(each for each in cells if isinstance(each, int) and abs(each) > EXACT_WHOLE)
    settle_blank(index, uses, front, None if sample and sample.is_text else cells)


def _gives_sparse(front: Front) -> bool:
    if not front.steps:
        return front.inputs.is_sparse
    return is_sparse(front.transformed(front.inputs.table({}, 1)))


def _keeps_entries_out(front: Front) -> bool:
    """Whether the trees take an entry that a sparse matrix leaves out just as they take NaN."""
    if not front.steps:
        return True
    changes = (each.is_imputed or each.reads == "category" for each in front.columns)
    if front.inputs.is_sparse or any(changes):
        return False
    try:
        return _gives_sparse(replace(front, inputs=replace(front.inputs, is_sparse=True)))
    except (TreecompError, ValueError, TypeError):  # it takes no sparse matrix
        return False


def _remarks(
    front: Front, source: Source, sample: DataSample | None, features: list[Feature]
) -> list[str]:
    remarks, raws = [], front.inputs.columns
    own = [front.encodings[i] for i in front.own_readers if i in front.encodings]
    if any(each.code_of is float for each in own):
        remarks += ["The model knows categories only as whole numbers, so records must give those."]
    if any(each.is_inferred for each in own):
        remarks += ["Took the categories that data holds, in sorted order, as pandas numbers them."]
    if front.inputs.is_sparse and math.isnan(source.absent):
        remarks += ["A zero is read as the sparse data has it: as missing."]
    if front.either_width:
        remarks += [
            "The pipeline does not record whether it is given 32 or 64 bits, so the cuts suit its "
            "training values in both; with data= they are exact to the last bit."
        ]
    if not source.cuts_at_values and any(raw.rounder is not None for raw in raws):
        remarks += ["Its steps are taken to get 64-bit numbers; if they get others, give data=."]
    if sample:
        return remarks
    for raw, feature in zip(raws, features, strict=True):
        if feature.is_categorical and raw.blank is None and raw.fills:
            remarks += [f'A missing "{raw.name}" is read as None was, which passed the imputer by.']
    may_lack_spaces = source.origin == "LightGBM" and source.has_names and not front.steps
    if may_lack_spaces and any("_" in each.name for each in features):
        remarks += ['If a "_" in a name was a space, --data or --names restores it for SQL.']
    return remarks
