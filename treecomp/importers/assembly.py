"""Puts a library's trees and the transformers before them together as one forest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from treecomp.core.validate import check_forest
from treecomp.importers.column_steps import Codes, Column
from treecomp.importers.convert_options import ConvertOptions
from treecomp.importers.folding import fold
from treecomp.importers.pipelines import Matrix, column_names, transform
from treecomp.importers.source import Source, Splits, unsupported
from treecomp.importers.tidying import finished_trees
from treecomp.support.errors import TreecompError
from treecomp.support.text import counted
from treecomp.tree import Forest


def assemble(transformers: list[Any], source: Source, options: ConvertOptions) -> Forest:
    fitted = [each for each in transformers if hasattr(each, "n_features_in_")]
    own_names = column_names(fitted[0]) if fitted else source.names
    names = [str(each) for each in _renamed("names", options.get("names"), own_names)]
    classes = _renamed("classes", options.get("classes"), source.classes or ())
    matrix = Matrix([Column(raw) for raw in range(len(names))], options.get("float32", False))
    for transformer in transformers:
        matrix = transform(transformer, matrix)
    if not source.trees:
        raise unsupported("a model with no trees")
    if len(matrix.columns) != len(source.names):
        raise unsupported("a model that is not fitted on the columns that its pipeline makes")
    splits, tree_start = Splits.joined(source.trees)
    if splits.column.max() >= len(matrix.columns):
        raise unsupported("a damaged model: a split reads a column that it does not have")
    columns = [
        column.then(source.encodings[index]) if index in source.encodings else column
        for index, column in enumerate(matrix.columns)
    ]
    missing_ranges = source.missing_ranges
    if matrix.sparse and source.skips_sparse_zeros:
        if any(not low <= 0 <= high for low, high in missing_ranges.values()):
            raise unsupported("XGBoost's missing= on a sparse matrix", "set sparse_threshold=0")
        missing_ranges = missing_ranges or dict.fromkeys(range(len(columns)), (0.0, 0.0))
    if source.dense_zero and not matrix.sparse:
        tiny = source.dense_zero
        around_zero = np.where(splits.cut < 0, np.nextafter(-tiny, -1), tiny)
        splits = replace(splits, cut=np.where(np.abs(splits.cut) <= tiny, around_zero, splits.cut))
    folded = fold(splits, columns, names, missing_ranges)
    forest = Forest(
        features=tuple(folded.features),
        target=options.get("target", "target"),
        classes=tuple(classes) or None,
        trees=tuple(finished_trees(splits, tree_start, folded, source.labels)),
        combine=source.combine,
        origin=source.origin,
        weighted=source.weighted,
    )
    try:
        check_forest(forest)
    except TreecompError as error:
        raise unsupported(f"this {source.origin} model: {error}") from None
    return forest


def _renamed(option: str, given: Sequence[Any] | None, own: Sequence[Any]) -> Sequence[Any]:
    if given is not None and len(given) != len(own):
        raise TreecompError(f'"{option}" has {len(given)} entries, but the model has {len(own)}')
    return own if given is None else given


def summary(forest: Forest, transformers: list[Any], source: Source) -> str:
    task = counted(len(forest.classes), "class", "classes") if forest.classes else "regression"
    trees = counted(len(forest.trees), "tree")
    leaves = counted(sum(tree.n_leaves for tree in forest.trees), "leaf", "leaves")
    columns = f"{len(forest.used):,} of {counted(len(forest.features), 'column')}"
    lines = [f"{forest.origin}, {task}: {trees} with {leaves}, on {columns}.", *source.notes]
    if not transformers and any(isinstance(each, Codes) for each in source.encodings.values()):
        lines += ["The model knows categories only as whole numbers, so records must give those."]
    return "\n".join(lines)
