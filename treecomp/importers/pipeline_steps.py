"""Traces each column that leaves scikit-learn's transformers back to a raw one.

Only the wiring is known here. What a step does to a value is asked of a copy of the step, which
differs from it in raising no error for an odd value, and in keeping its last output for us to read.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from treecomp.importers.monotone import operations_of
from treecomp.importers.raw_columns import (
    FLOAT32,
    OBJECT,
    RawColumn,
    Readout,
    fits_in,
    is_blank,
    looks_narrow,
    plain,
)
from treecomp.importers.source import unsupported

_SPARSE_ZEROS = 0.3  # the least share of zeros for which people take a sparse matrix
_REFUSED = -77  # what the copy of a strict encoder gives where the original raises an error


class Tap:
    """Keeps the last output of a step."""

    def __init__(self, step: Any) -> None:
        self._transform, step.transform = step.transform, self

    def __call__(self, table: Any, **settings: Any) -> Any:
        output = self._transform(table, **settings)
        self.readout = Readout(copy.deepcopy(output))  # a later step may change it in place
        return output


@dataclass(frozen=True)
class Gauge:
    """A whole number, read from a column on its way through the pipeline."""

    tap: Tap
    index: int
    read: Callable[[Any], Any]

    def __call__(self) -> NDArray[np.int64]:
        cells = self.tap.readout.column(self.index).astype(np.float64)
        return np.asarray(np.nan_to_num(self.read(cells), nan=2), np.int64)


@dataclass(frozen=True)
class Column:
    """One of the columns that a step or the trees are given."""

    raw: int
    # What has been taken from the raw value. None while it is at most imputed.
    reads: Literal["number", "bin", "category", "presence"] | None = None
    is_imputed: bool = False
    # While these stand still, the column only rises or only falls with the raw number.
    gauges: tuple[Gauge, ...] = ()
    refusals: tuple[Gauge, ...] = ()  # 1 for a value that the source raises an error for


def sklearn_name(thing: object) -> str:
    """The name of one of scikit-learn's own classes, else "". A subclass might act otherwise."""
    kind = type(thing)
    return kind.__name__ if kind.__module__.startswith("sklearn.") else ""


def column_names(estimator: Any) -> list[str]:
    default = [f"x{index}" for index in range(estimator.n_features_in_)]
    return [str(name) for name in getattr(estimator, "feature_names_in_", default)]


def is_passthrough(transformer: Any) -> bool:
    return transformer is None or (isinstance(transformer, str) and transformer == "passthrough")


def traced(step: Any, columns: list[Column], raws: list[RawColumn]) -> tuple[Any, list[Column]]:
    """The copy to ask, and the columns that it makes. What it shows of `raws` is added to them."""
    name = sklearn_name(step)
    if is_passthrough(step):
        return step, columns
    if name == "FrozenEstimator":
        return traced(step.estimator, columns, raws)
    trace = _selector if name and hasattr(step, "get_support") else _TRANSFORMERS.get(name)
    if trace is None:
        raise unsupported(
            f"a pipeline with {type(step).__name__}",
            "a step folds into the trees only if it takes one column at a time and keeps its "
            f"order: {', '.join(_TRANSFORMERS)} and the feature selectors",
        )
    needs_no_fit = name in ("Pipeline", "FunctionTransformer", "Binarizer")
    if getattr(step, "n_features_in_", len(columns) if needs_no_fit else None) != len(columns):
        raise unsupported(f"a {name} that is not fitted on the columns that reach it")
    step = copy.copy(step)
    return step, trace(step, columns, raws)


def encoded(column: Column, raws: list[RawColumn], categories: Any) -> Column:
    """The column once something looks its values up among these."""
    if column.reads == "number":
        raise _matches_scaled(raws[column.raw])
    if column.reads:
        return column
    raws[column.raw].know(categories)
    return replace(column, reads="category")


def _matches_scaled(raw: RawColumn) -> Exception:
    return unsupported(f'a pipeline that scales column "{raw.name}" and then matches its values')


def _gauged(step: Any, columns: list[Column], read: Callable[[Any], Any]) -> list[Column]:
    tap = Tap(step)
    gauges = (Gauge(tap, index, read) for index in range(len(columns)))
    return [replace(each, gauges=(*each.gauges, next(gauges))) for each in columns]


def _repeated(columns: list[Column], counts: Any) -> list[Column]:
    return [each for each, count in zip(columns, counts, strict=True) for _ in range(count)]


def _pipeline(pipeline: Any, columns: list[Column], raws: list[RawColumn]) -> list[Column]:
    steps, pipeline.steps = pipeline.steps, []
    for name, step in steps:
        step, columns = traced(step, columns, raws)
        pipeline.steps.append((name, step))
    return columns


def _by_column(splitter: Any, columns: list[Column], raws: list[RawColumn]) -> list[Column]:
    if splitter.transformer_weights:
        raise unsupported("a ColumnTransformer with transformer_weights")
    parts, splitter.transformers_, splitter.n_jobs, made = splitter.transformers_, [], None, []
    for name, step, selection in parts:
        chosen = [columns[index] for index in splitter._transformer_to_input_indices[name]]
        if chosen and step != "drop":
            step, chosen = traced(step, chosen, raws)
            made += chosen
        splitter.transformers_.append((name, step, selection))
    # A sparse matrix leaves a zero out, and later steps may then pass it by.
    return _gauged(splitter, made, np.sign) if splitter.sparse_output_ else made


def _union(union: Any, columns: list[Column], raws: list[RawColumn]) -> list[Column]:
    parts, union.transformer_list, union.n_jobs, made = union.transformer_list, [], None, []
    for name, step in parts:
        if step != "drop":
            step, its_own = traced(step, columns, raws)
            made += its_own
        union.transformer_list.append((name, step))
    is_numeric = all(each.reads for each in made)  # or it could not be sparse
    return _gauged(union, made, np.sign) if is_numeric else made


def _selector(selector: Any, columns: list[Column], _: list[RawColumn]) -> list[Column]:
    return [columns[index] for index in selector.get_support(indices=True)]


def _imputer(imputer: Any, columns: list[Column], raws: list[RawColumn]) -> list[Column]:
    _note_markers(imputer.missing_values, columns, raws)
    made = []
    for column, fill in zip(columns, imputer.statistics_.tolist(), strict=True):
        _note_width(imputer._fit_dtype, column, raws)
        if not column.reads:
            raws[column.raw].fills.append(fill)
            raws[column.raw].constants += [fill] * (imputer.strategy == "constant")
        if fill == fill or imputer.keep_empty_features:  # it drops a column that was all missing
            made.append(replace(column, is_imputed=True))
    if imputer.add_indicator:
        imputer.indicator_ = copy.copy(imputer.indicator_)
        made += _indicator(imputer.indicator_, columns, raws)
    return made


def _indicator(indicator: Any, columns: list[Column], raws: list[RawColumn]) -> list[Column]:
    _note_markers(indicator.missing_values, columns, raws)
    indicator.error_on_new = False
    chosen = [columns[index] for index in indicator.features_]
    return [replace(each, reads=each.reads or "presence") for each in chosen]


def _note_markers(marker: Any, columns: list[Column], raws: list[RawColumn]) -> None:
    for column in columns if marker is None or not is_blank(marker) else ():
        raw = raws[column.raw]
        if column.reads == "number":
            raise _matches_scaled(raw)
        if not column.reads:
            raw.markers |= {plain(marker)} - {None, ""}
            raw.blank = raw.blank if column.is_imputed else marker  # it would refuse a NaN
            raw.dtype = OBJECT if marker is None or isinstance(marker, str) else raw.dtype


def _note_width(fitted_on: Any, column: Column, raws: list[RawColumn]) -> None:
    if fitted_on in (np.float16, np.float32) and column.reads in (None, "number"):
        raws[column.raw].dtype, raws[column.raw].rounder = fitted_on, None


def _encoder(encoder: Any, columns: list[Column], raws: list[RawColumn]) -> list[Column]:
    made = []
    for column, categories in zip(columns, encoder.categories_, strict=True):
        if not column.reads and categories.dtype in (OBJECT, FLOAT32):
            raws[column.raw].dtype = categories.dtype
        made.append(encoded(column, raws, categories))
    return made


def _one_hot(encoder: Any, columns: list[Column], raws: list[RawColumn]) -> list[Column]:
    if encoder.handle_unknown == "error":
        encoder.handle_unknown = "ignore"
    return _repeated(_encoder(encoder, columns, raws), encoder._n_features_outs)


def _ordinal(encoder: Any, columns: list[Column], raws: list[RawColumn]) -> list[Column]:
    made = _encoder(encoder, columns, raws)
    if encoder.handle_unknown != "error":
        return made
    encoder.handle_unknown, encoder.unknown_value = "use_encoded_value", _REFUSED
    if np.dtype(encoder.dtype).kind != "f":
        encoder.dtype = np.int64
    tap = Tap(encoder)
    gauges = (Gauge(tap, index, lambda cells: cells == _REFUSED) for index in range(len(made)))
    return [replace(each, refusals=(*each.refusals, next(gauges))) for each in made]


def _by_target(encoder: Any, columns: list[Column], raws: list[RawColumn]) -> list[Column]:
    width = len(encoder.classes_) if encoder.target_type_ == "multiclass" else 1
    return _repeated(_encoder(encoder, columns, raws), [width] * len(columns))


def _arithmetic(step: Any, columns: list[Column], raws: list[RawColumn]) -> list[Column]:
    # Most scalers keep something in the width that they were fitted on.
    kept = (getattr(step, name, None) for name in ("data_min_", "max_abs_", "center_", "lambdas_"))
    width = next((each.dtype for each in kept if each is not None), None)
    for column, shown in zip(columns, _shows(step) or [0] * len(columns), strict=True):
        if width is None and not column.reads and not column.is_imputed:
            raws[column.raw].rounder = step
        if shown and column.reads in (None, "number"):
            raws[column.raw].shows_float32 = shown
        _note_width(width, column, raws)
    return [replace(each, reads=each.reads or "number") for each in columns]


def _shows(step: Any) -> list[int]:
    """By column, what the numbers that a step keeps show, as in `RawColumn.shows_float32`."""
    if getattr(step, "mean_", None) is not None:  # a sum of float32 is exact, until it grows long
        totals = step.mean_ * step.n_samples_seen_
        decimals = totals.round(3)
        is_decimal = np.isclose(totals, decimals, rtol=1e-14, atol=0) & (decimals * 8 % 1 != 0)
        return [*np.where(is_decimal, -1, looks_narrow(totals, 40))]
    kept = step.quantiles_.T if hasattr(step, "quantiles_") else getattr(step, "bin_edges_", [])
    kept = [np.nan_to_num(np.asarray(each, np.float64), posinf=0, neginf=0) for each in kept]
    is_narrow = any(looks_narrow(each, 24).any() for each in kept)
    return [int(is_narrow) if fits_in(each[[0, -1]], 24).all() else -1 for each in kept]


def _quantiles(step: Any, columns: list[Column], raws: list[RawColumn]) -> list[Column]:
    """A zero that a sparse matrix leaves out stays 0, which is the middle of a normal output."""
    looks_sparse = np.mean(step.quantiles_ == 0) > _SPARSE_ZEROS and not np.any(step.quantiles_ < 0)
    if step.ignore_implicit_zeros or (looks_sparse and step.output_distribution == "normal"):
        for column in columns:
            raws[column.raw].minds_sparse = True
    step.ignore_implicit_zeros = True  # once fitted, this only lets negative numbers through
    return _arithmetic(step, columns, raws)


def _power(step: Any, columns: list[Column], raws: list[RawColumn]) -> list[Column]:
    made = _arithmetic(step, columns, raws)
    if step.method != "box-cox":
        return made
    strict = step.transform
    step.transform = lambda table: strict(np.where(np.asarray(table) > 0, table, math.nan))
    return _gauged(step, made, np.isnan)


def _function(step: Any, columns: list[Column], raws: list[RawColumn]) -> list[Column]:
    operations = set() if step.func is None else operations_of(step.func, step.kw_args or {})
    if operations is None:
        raise unsupported(
            f"a pipeline with FunctionTransformer({getattr(step.func, '__name__', step.func)})",
            "it may mix columns or rows, or not be monotone. NumPy's logarithms, roots and "
            "exponentials fold into the trees, as do clipping and arithmetic with single numbers",
        )
    if not operations:
        return columns
    if "casts to whole" in operations:
        step.func = partial(_where_castable, step.func)
    for column in columns:
        raws[column.raw].jumps |= operations != {"computes"}
    return _gauged(step, _arithmetic(step, columns, raws), np.isnan)


def _where_castable(function: Callable[..., Any], table: Any, **keywords: Any) -> Any:
    table = table.clip(-(2**53), 2**53)
    try:
        return function(table, **keywords)
    except ValueError:  # pandas makes no whole number of NaN, so any answer will do
        return function(table.fillna(0), **keywords)


def _binned(step: Any, columns: list[Column], raws: list[RawColumn]) -> list[Column]:
    made = _arithmetic(step, columns, raws)
    return [replace(each, reads="bin") if each.reads == "number" else each for each in made]


def _binarizer(step: Any, columns: list[Column], raws: list[RawColumn]) -> list[Column]:
    for column in columns:
        raws[column.raw].jumps = True
    return _binned(step, columns, raws)


def _bins(step: Any, columns: list[Column], raws: list[RawColumn]) -> list[Column]:
    widths = [1] * len(columns) if step.encode == "ordinal" else step.n_bins_.tolist()
    tap, made, start = Tap(step), [], 0
    for column, width in zip(_binned(step, columns, raws), widths, strict=True):
        gauges = (Gauge(tap, start + index, np.positive) for index in range(width))
        made += [replace(column, gauges=(*column.gauges, *gauges))] * width
        start += width
    return made


_TRANSFORMERS: dict[str, Callable[[Any, list[Column], list[RawColumn]], list[Column]]] = {
    "Pipeline": _pipeline,
    "ColumnTransformer": _by_column,
    "FeatureUnion": _union,
    "SimpleImputer": _imputer,
    "MissingIndicator": _indicator,
    "OneHotEncoder": _one_hot,
    "OrdinalEncoder": _ordinal,
    "TargetEncoder": _by_target,
    "StandardScaler": _arithmetic,
    "MinMaxScaler": _arithmetic,
    "MaxAbsScaler": _arithmetic,
    "RobustScaler": _arithmetic,
    "QuantileTransformer": _quantiles,
    "PowerTransformer": _power,
    "FunctionTransformer": _function,
    "Binarizer": _binarizer,
    "KBinsDiscretizer": _bins,
}
