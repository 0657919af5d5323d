"""`treecomp.convert`: another library's model, as a model of ours."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from treecomp.core.validate import check_forest
from treecomp.features import Category
from treecomp.importers import from_lightgbm, from_sklearn, from_xgboost
from treecomp.importers.column_steps import Codes, Column
from treecomp.importers.folding import fold
from treecomp.importers.pipelines import Matrix, is_passthrough, sklearn_name, transform
from treecomp.importers.source import Source, Splits, reading, unsupported
from treecomp.importers.tidying import finished_trees
from treecomp.model import Model
from treecomp.support.errors import TreecompError
from treecomp.support.files import StrPath, read_text
from treecomp.support.text import counted
from treecomp.tree import Forest

_HOW_TO_SAVE = (
    "treecomp reads the files of XGBoost's save_model(\"model.json\") and LightGBM's "
    'save_model("model.txt"); for any other, load it in Python and call treecomp.convert(model)'
)
# How the files begin that people are likely to bring instead.
_OTHER_FORMATS = {
    (b"\x80", b"\x78\x9c", b"\x78\x5e", b"\x78\x01", b"\x78\xda"): (
        "a pickle, which is never loaded because it can run any code"
    ),
    (b"{L", b"binf"): "in XGBoost's binary format",
    (b"\x1f\x8b", b"PK\x03\x04"): "compressed",
}


@np.errstate(all="ignore")  # cuts run to both ends of the floats; what overflows is refused later
def convert(
    model: Any,
    *,
    names: Sequence[str] | None = None,
    target: str = "target",
    classes: Sequence[Category] | None = None,
    missing: float | None = None,
    categorical: Sequence[str] | None = None,
    float32: bool = False,
) -> Model:
    """Imports a fitted scikit-learn, XGBoost or LightGBM model, a pipeline, or a model file.

    `names`, `target` and `classes` name the columns, the answer and the labels. The rest give what
    a model does not record: the number that XGBoost took for `missing`, the columns of a LightGBM
    model that had a pandas category type, and that a pipeline's scalers are given float32.
    """
    if missing is not None and not isinstance(missing, Real):
        raise TreecompError(f"missing must be a number, not {missing!r}")
    if isinstance(categorical, str):
        categorical = [categorical]
    transformers, estimator = _unwrapped(model)
    if type(estimator).__module__ == "treecomp.sklearn":
        raise unsupported(f"a {type(estimator).__name__}", "once fitted, its model_ is the model")
    source = _read(estimator, missing, categorical)
    for option, value, origin in (
        ("missing", missing, "XGBoost"),
        ("categorical", categorical, "LightGBM"),
    ):
        if value is not None and source.origin != origin:
            raise TreecompError(f'"{option}" is only for {origin} models')

    fitted = [each for each in transformers if hasattr(each, "n_features_in_")]
    own_names = from_sklearn.column_names(fitted[0]) if fitted else source.names
    names = [str(each) for each in _renamed("names", names, own_names)]
    matrix = Matrix([Column(raw) for raw in range(len(names))], float32)
    for transformer in transformers:
        matrix = transform(transformer, matrix)
    if classes is not None:
        classes = _renamed("classes", classes, source.classes or ())
    forest = _forest(source, matrix, names, target, tuple(classes) if classes else source.classes)
    try:
        check_forest(forest)
    except TreecompError as error:
        raise unsupported(f"this {source.origin} model: {error}") from None
    notes = source.notes
    if not transformers and any(isinstance(each, Codes) for each in source.encodings.values()):
        notes += ("The model knows categories only as whole numbers, so records must give those.",)
    return Model(forest, _summary(forest, notes))


def _unwrapped(model: Any) -> tuple[list[Any], Any]:
    """The transformers and the final estimator, inside any pipelines and searches."""
    transformers = []
    while True:
        if sklearn_name(model) == "Pipeline":
            *steps, model = (step for _, step in model.steps)
            transformers += [step for step in steps if not is_passthrough(step)]
        elif sklearn_name(model) and hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        else:
            return transformers, model


def _read(model: Any, missing: float | None, categorical: Sequence[str] | None) -> Source:
    library = type(model).__module__.partition(".")[0]
    if isinstance(model, str | os.PathLike):
        with reading(model):
            return _read_file(model, missing, categorical)
    if library not in ("xgboost", "lightgbm"):
        return from_sklearn.read_estimator(model)
    with reading("the model"):
        if library == "xgboost":
            return from_xgboost.read_object(model, missing)
        return from_lightgbm.read_object(model, categorical)


def _read_file(path: StrPath, missing: float | None, categorical: Sequence[str] | None) -> Source:
    if os.path.isfile(path) and os.access(path, os.R_OK):
        with Path(path).open("rb") as file:
            start = file.read(4)
        for signatures, what in _OTHER_FORMATS.items():
            if start.startswith(signatures):
                raise TreecompError(f"{path} is {what}; {_HOW_TO_SAVE}")
    text = read_text(path).lstrip()
    if text.startswith("tree\n"):
        return from_lightgbm.read_text(text, categorical)
    document = json.loads(text) if text.startswith("{") else {}
    if "learner" in document:
        return from_xgboost.read_document(document, missing)
    if document.get("format") == "treecomp":
        raise TreecompError(f"{path} is a treecomp model already; `treecomp compile` takes it")
    raise TreecompError(f"{path} is not an XGBoost or LightGBM model file; {_HOW_TO_SAVE}")


def _renamed(option: str, given: Any, own: Sequence[Any]) -> Sequence[Any]:
    if given is None:
        return own
    listed = [given] if isinstance(given, str) else list(given)
    if len(listed) != len(own):
        raise TreecompError(f'"{option}" has {len(listed)} entries, but the model has {len(own)}')
    return [each.item() if isinstance(each, np.generic) else each for each in listed]


def _forest(
    source: Source,
    matrix: Matrix,
    names: list[str],
    target: str,
    classes: tuple[Category, ...] | None,
) -> Forest:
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
    return Forest(
        features=tuple(folded.features),
        target=target,
        classes=classes,
        trees=tuple(finished_trees(splits, tree_start, folded, source.labels)),
        combine=source.combine,
        origin=source.origin,
        weighted=source.weighted,
    )


def _summary(forest: Forest, notes: tuple[str, ...]) -> str:
    task = counted(len(forest.classes), "class", "classes") if forest.classes else "regression"
    trees = counted(len(forest.trees), "tree")
    leaves = counted(sum(tree.n_leaves for tree in forest.trees), "leaf", "leaves")
    columns = counted(len(forest.features), "column")
    headline = (
        f"{forest.origin}, {task}: {trees} with {leaves}, on {len(forest.used):,} of {columns}."
    )
    return "\n".join((headline, *notes))
