"""Traces each column that leaves scikit-learn's transformers back to a raw one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.features import is_missing
from treecomp.importers.column_steps import (
    STORED_ZERO,
    Column,
    Encode,
    Equals,
    Impute,
    Indicate,
    Scale,
)
from treecomp.importers.source import unsupported

_Operations = list[tuple[np.ufunc, NDArray[Any]]]  # each with an operand for every column


@dataclass(frozen=True)
class Matrix:
    """What passes from one transformer to the next."""

    columns: list[Column]
    float32: bool = False  # scalers round to the width of their input
    sparse: bool = False


def sklearn_name(thing: object) -> str:
    """The name of one of scikit-learn's own classes, else "". A subclass might act otherwise."""
    kind = type(thing)
    return kind.__name__ if kind.__module__.startswith("sklearn.") else ""


def column_names(estimator: Any) -> list[str]:
    default = [f"x{index}" for index in range(estimator.n_features_in_)]
    return [str(name) for name in getattr(estimator, "feature_names_in_", default)]


def unwrapped(model: Any) -> tuple[list[Any], Any]:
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


def transform(transformer: Any, matrix: Matrix) -> Matrix:
    name = sklearn_name(transformer)
    if is_passthrough(transformer) or (name == "FunctionTransformer" and transformer.func is None):
        return matrix
    if name == "Pipeline":
        for _, step in transformer.steps:
            matrix = transform(step, matrix)
        return matrix
    if name not in _TRANSFORMERS:
        raise unsupported(
            f"a pipeline with {type(transformer).__name__}",
            f"the steps that fold into a tree are {', '.join(_TRANSFORMERS)}",
        )
    if getattr(transformer, "n_features_in_", None) != len(matrix.columns):
        raise unsupported(f"a {name} that is not fitted on the columns that reach it")
    return _TRANSFORMERS[name](transformer, matrix)


def is_passthrough(transformer: Any) -> bool:
    return transformer is None or (isinstance(transformer, str) and transformer == "passthrough")


def ordinal_encodings(encoder: Any) -> list[Encode]:
    strict = encoder.handle_unknown == "error"
    unseen = np.nan if strict else float(encoder.unknown_value)
    encodings = []
    for categories, numbers in _grouped(encoder):
        numbers = numbers.astype(np.float64)
        if isinstance(categories[-1], float) and np.isnan(categories[-1]):
            numbers[-1] = encoder.encoded_missing_value
        encodings.append(
            Encode.of(categories, numbers, missing=unseen, unseen=unseen, strict=strict)
        )
    return encodings


def _grouped(encoder: Any) -> list[tuple[list[Any], NDArray[np.intp]]]:
    """Each column's categories and their numbers. Infrequent ones share the last number."""
    grouped = []
    for index, categories in enumerate(encoder.categories_):
        if categories.dtype.kind in "mM":
            raise unsupported("an encoder whose categories are dates or times")
        numbers = np.arange(len(categories))
        if _has_infrequent(encoder, index):
            mapping = encoder._default_to_infrequent_mappings[index]
            numbers[: len(mapping)] = mapping  # an ordinal encoder leaves NaN out of it
        grouped.append((categories.tolist(), numbers))
    return grouped


def _has_infrequent(encoder: Any, index: int) -> bool:
    return encoder._infrequent_enabled and encoder.infrequent_categories_[index] is not None


def _ordinal(encoder: Any, matrix: Matrix) -> Matrix:
    columns = list(map(Column.then, matrix.columns, ordinal_encodings(encoder)))
    return Matrix(columns, float32=np.dtype(encoder.dtype) == np.float32)


def _one_hot(encoder: Any, matrix: Matrix) -> Matrix:
    columns = []
    for index, (categories, numbers) in enumerate(_grouped(encoder)):
        last = int(numbers.max())
        joins = encoder.handle_unknown in ("infrequent_if_exist", "warn")
        unseen = last if joins and _has_infrequent(encoder, index) else -1
        encoded = matrix.columns[index].then(
            Encode.of(categories, numbers, missing=unseen, unseen=unseen)
        )
        drop = None if encoder.drop_idx_ is None else encoder.drop_idx_[index]
        dropped = None if drop is None else numbers[drop]
        columns += [encoded.then(Equals(each)) for each in range(last + 1) if each != dropped]
    return Matrix(columns, np.dtype(encoder.dtype) == np.float32, encoder.sparse_output)


def _impute(imputer: Any, matrix: Matrix) -> Matrix:
    marker = None if is_missing(imputer.missing_values) else imputer.missing_values
    float32 = imputer._fit_dtype == np.float32
    if float32 and marker is not None:
        marker = float(np.float32(marker))
    fills = imputer.statistics_.astype(np.float32) if float32 else imputer.statistics_
    columns = [
        column.then(Impute(fill or STORED_ZERO if matrix.sparse else fill, marker))
        for column, fill in zip(matrix.columns, fills.tolist(), strict=True)
        if fill == fill or imputer.keep_empty_features  # it drops a column that was all missing
    ]
    if imputer.add_indicator:
        columns += [matrix.columns[i].then(Indicate(marker)) for i in imputer.indicator_.features_]
    return Matrix(columns, float32, matrix.sparse)


def _standard(scaler: Any, matrix: Matrix) -> Matrix:
    operations: _Operations = [(np.subtract, scaler.mean_)] if scaler.with_mean else []
    if scaler.with_std:
        operations += [
            (np.multiply, 1 / scaler.scale_) if matrix.sparse else (np.divide, scaler.scale_)
        ]
    return _scaled(matrix, operations)


def _min_max(scaler: Any, matrix: Matrix) -> Matrix:
    operations: _Operations = [(np.multiply, scaler.scale_), (np.add, scaler.min_)]
    if scaler.clip:
        low, high = (np.full(len(matrix.columns), end) for end in scaler.feature_range)
        operations += [(np.maximum, low), (np.minimum, high)]
    return _scaled(replace(matrix, float32=scaler.scale_.dtype == np.float32), operations)


def _scaled(matrix: Matrix, operations: _Operations) -> Matrix:
    dtype = np.float32 if matrix.float32 else np.float64
    columns = []
    for index, column in enumerate(matrix.columns):
        its_own = tuple((operation, operands[index]) for operation, operands in operations)
        columns.append(column.then(Scale(its_own, dtype, matrix.sparse)))
    return replace(matrix, columns=columns)


def _by_column(splitter: Any, matrix: Matrix) -> Matrix:
    if splitter.transformer_weights:
        raise unsupported("a ColumnTransformer with transformer_weights")
    parts = []
    for name, transformer, _ in splitter.transformers_:
        chosen = [matrix.columns[index] for index in splitter._transformer_to_input_indices[name]]
        if chosen and transformer != "drop":
            parts.append(transform(transformer, replace(matrix, columns=chosen)))
    columns = [column for part in parts for column in part.columns]
    return Matrix(columns, all(part.float32 for part in parts), bool(splitter.sparse_output_))


_TRANSFORMERS: dict[str, Callable[[Any, Matrix], Matrix]] = {
    "ColumnTransformer": _by_column,
    "OneHotEncoder": _one_hot,
    "OrdinalEncoder": _ordinal,
    "SimpleImputer": _impute,
    "StandardScaler": _standard,
    "MinMaxScaler": _min_max,
}
