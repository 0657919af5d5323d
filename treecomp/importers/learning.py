"""Gathers all that is known of the way from the raw columns to the trees."""

from dataclasses import replace
from typing import Any

import numpy as np

from treecomp.importers.asking import Front
from treecomp.importers.convert_options import ConvertOptions
from treecomp.importers.pipelines import Column, column_names, encoded, traced
from treecomp.importers.raw_columns import FLOAT32, FLOAT64, OBJECT, Inputs, RawColumn, is_sparse
from treecomp.importers.sample import DataSample
from treecomp.importers.source import Source, reading, unsupported
from treecomp.support.errors import TreecompError

_ROWS_FOR_TYPES = 2000


def front_of(
    transformers: list[Any], source: Source, options: ConvertOptions
) -> tuple[Front, DataSample | None]:
    """Also gives the user's rows, if any, with just the source's columns."""
    first = next((each for each in transformers if hasattr(each, "n_features_in_")), None)
    names = list(source.names) if first is None else column_names(first)
    has_names = source.has_names if first is None else hasattr(first, "feature_names_in_")
    sample = (
        DataSample.of(options["data"]).for_columns(names, has_names) if "data" in options else None
    )
    if sample and sample.names:
        names = list(sample.names)
    raws, steps = [RawColumn(name) for name in names], []
    columns = [Column(index) for index in range(len(raws))]
    for transformer in transformers:
        step, columns = traced(transformer, columns, raws)
        steps.append(step)
    if len(columns) != len(source.names):
        raise unsupported("a model that is not fitted on the columns that its pipeline makes")

    rows = sample.rows if sample else None
    leaves_zeros_out = is_sparse(rows) and bool(rows.data.all())  # type: ignore[union-attr]
    inputs = Inputs(raws, has_names, leaves_zeros_out)
    reaching = sample
    if sample and transformers:
        reaching = None if sample.loose else DataSample.of(_through(transformers, sample.rows))
    own_readers = frozenset(index for index, each in enumerate(columns) if not each.reads)
    with reading("the model"):
        encodings = source.encodings(reaching)
        for index, encoding in encodings.items():
            if index in own_readers:
                raws[columns[index].raw].category_type = encoding.category_type
            columns[index] = encoded(columns[index], raws, encoding.categories)
    front = Front(inputs, steps, columns, encodings, own_readers, source.absent)
    if "float32" in options:
        for raw in raws:
            if raw.rounder is not None:
                raw.dtype, raw.rounder = FLOAT32 if options["float32"] else FLOAT64, None
    if sample and not sample.is_text:
        front = _with_number_types(front, source, sample, reaching)
    front.find_usual_numbers()
    return front, sample


def _through(transformers: list[Any], rows: Any) -> Any:
    """The first rows, as they reach the estimator."""
    rows = rows[:_ROWS_FOR_TYPES].copy()
    try:
        for transformer in transformers:
            rows = transformer.transform(rows)
    except (ValueError, TypeError, KeyError) as error:
        raise TreecompError(f"the pipeline does not take the rows of data: {error}") from error
    return rows


def _with_number_types(
    front: Front, source: Source, sample: DataSample, reaching: DataSample | None
) -> Front:
    """Whole numbers are asked about as floats, unless the source treats them otherwise."""
    raws, whole = front.inputs.columns, {}
    for index, raw in enumerate(raws):
        dtype, raw.rounder = sample.dtype(index), None
        if raw.dtype != OBJECT:
            raw.dtype = dtype if dtype.kind == "f" else FLOAT64
            if raw.categories is None and dtype.kind != "f":
                whole[index] = dtype
    array = reaching.rows if reaching else None
    narrows = isinstance(array, np.ndarray) and array.dtype.kind in source.narrowed_kinds
    if narrows and array.dtype.kind != "O":  # type: ignore[union-attr]
        narrows = any(np.any((abs(t.cut) > 2**23) & (abs(t.cut) < 2**64)) for t in source.trees)
    if not narrows:  # NumPy computes on short integers in short floats
        whole = {index: dtype for index, dtype in whole.items() if dtype.itemsize <= 2}
        if not (whole and front.steps):
            return front
    columns = [replace(raw, dtype=whole.get(index, raw.dtype)) for index, raw in enumerate(raws)]
    typed = replace(front, inputs=replace(front.inputs, columns=columns), narrows=narrows)
    if narrows:
        return typed
    numeric = {each.raw for each in front.columns if each.reads in ("number", "bin")}
    cells = {index: sample.column(index)[:_ROWS_FOR_TYPES] for index in numeric}
    if not cells:
        return front
    as_floats, as_given = front.ask(cells), typed.ask(cells)
    made = (i for i, each in enumerate(front.columns) if each.raw in cells and each.reads)
    is_same = all(np.array_equal(as_floats(i), as_given(i), equal_nan=True) for i in made)
    return front if is_same else typed
