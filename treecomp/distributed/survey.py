"""Finds a Spark frame's columns, categories and classes, and brings a sample to the driver."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as sql
from pyspark.sql import types

from treecomp.features import Feature
from treecomp.support.errors import TreecompError
from treecomp.support.notation import MISSING_WORDS
from treecomp.support.text import counted, quoted
from treecomp.tables.dataset import Dataset
from treecomp.tables.formats.memory import is_padded, open_memory
from treecomp.tables.infer.examples import read_dataset
from treecomp.tables.infer.roles import Roles, find_roles
from treecomp.tables.table import MAX_CLASSES
from treecomp.training.kernels.records import Array

_RARE_SHARE = 0.04  # of a sample, kept for the classes that would hardly show in it
_LEAST_CATEGORY_LIMIT = 100_000


@dataclass(frozen=True, eq=False)
class Survey:
    rows: Any  # the labelled rows, in columns c0, c1, …: Spark takes a dot in a name for a path
    names: list[str]
    weights: str | None  # the name of their column
    n_rows: int
    max_rows: int
    sample: Dataset  # its features and classes are those of all the rows
    rates: Array  # by class: the chance that a row is in the sample
    class_totals: Array  # the weight of each class in all the rows


def sampling_rates(counts: Array, max_rows: int) -> Array:
    """For [..., class] rows, chances that keep under `max_rows` and still show each class."""
    totals = counts.sum(axis=-1, keepdims=True)
    room = max_rows * (1 - _RARE_SHARE) - 4 * max_rows**0.5
    for_rare = max_rows * _RARE_SHARE / counts.shape[-1] / np.maximum(counts, 1)
    rates = np.minimum(np.maximum(room / np.maximum(totals, 1), for_rare), 1)
    return np.where(totals <= max_rows, 1.0, rates)


def survey(frame: Any, target: Any, options: dict[str, Any], max_rows: int, seed: int) -> Survey:
    """`options` are `ColumnOptions`."""
    names = list(frame.columns)
    roles = find_roles(open_memory(pa.table([pa.nulls(0)] * len(names), names)), target, options)
    rows, is_regression = _numbered(frame, roles), options.get("task") == "regress"
    target, label = names[roles.special["target"]], sql.col(f"c{roles.special['target']}")
    weight = sql.col(f"c{roles.special['weights']}") if "weights" in roles.special else sql.lit(1)
    kind = frame.schema[roles.special["target"]].dataType
    is_used = label.isNotNull() & ~weight.try_cast("double").eqNullSafe(0)
    if isinstance(kind, types.FloatType | types.DoubleType):
        is_used &= ~sql.isnan(label)
    elif isinstance(kind, types.StringType):
        missing = MISSING_WORDS if is_regression else ("",)  # a class may be called "NA"
        is_used &= ~sql.lower(sql.trim(label)).isin(*missing)

    stratum = sql.lit("") if is_regression else label.cast("string")
    strata = rows.groupBy(sql.when(is_used, stratum).alias("stratum"))
    totals = sql.count("*"), sql.sum(weight.try_cast("double")), sql.first(label)
    found = strata.agg(*totals).limit(4 * MAX_CLASSES).collect()
    n_left_out = sum(each[1] for each in found if each[0] is None)
    if len(found) == 4 * MAX_CLASSES:
        raise TreecompError(
            f"the target {quoted(target)} has over {MAX_CLASSES:,} distinct values; "
            'to predict a number, set task="regress"'
        )
    if not (found := sorted(each for each in found if each[0] is not None)):
        raise TreecompError(f"the frame has no row with a label in {quoted(target)} and a weight")
    keys, counts, weights, examples = zip(*found, strict=True)
    rows, n_rows, notes = rows.where(is_used), sum(counts), []
    rates = sampling_rates(np.array(counts), max_rows)
    if n_left_out:
        notes.append(f"Left out {counted(n_left_out, 'row')} with no label or of weight 0.")

    if n_rows <= max_rows:
        dataset = read_dataset(rows.toArrow().rename_columns(names), target, **options)
    else:
        if rates.min() == rates.max():  # this is quicker
            drawn = rows.sample(float(rates[0]), seed)
        else:
            drawn = rows.sampleBy(stratum, dict(zip(keys, rates.tolist(), strict=True)), seed)
        table = drawn.toArrow().rename_columns(names).combine_chunks()
        if counters := _counters(rows, table, roles, n_rows + n_left_out):
            options = {**options, "ignore": [names[at] for at in (*roles.ignored, *counters)]}
            notes += [f"Left out {quoted(names[at])}: it counts the rows." for at in counters]
            roles = replace(roles, ignored=roles.ignored | set(counters))
        dataset = _with_every_category(rows, table, roles, options, len(keys), max_rows)
    codes = np.zeros(1, np.intp)
    if dataset.classes:
        codes = np.array(list(map(Feature(target, "categorical", dataset.classes).code, examples)))
    n_classes = len(dataset.classes or "1")
    by_class = [np.bincount(codes, each)[:n_classes] for each in (counts, rates * counts)]
    return Survey(
        rows,
        names,
        names[roles.special["weights"]] if "weights" in roles.special else None,
        n_rows,
        max_rows,
        replace(dataset, notes=(*notes, *dataset.notes)),
        by_class[1] / by_class[0],
        np.bincount(codes, [each or 0.0 for each in weights])[:n_classes],
    )


def _numbered(frame: Any, roles: Roles) -> Any:
    """An ignored column only holds its place, so that it is never read."""
    unread = roles.ignored - set(roles.special.values())
    rows = frame.toDF(*(f"c{at}" for at in range(len(frame.columns))))
    columns = [
        sql.lit(False) if at in unread else sql.rtrim(name) if is_padded(field) else sql.col(name)
        for at, (name, field) in enumerate(zip(rows.columns, frame.schema.fields, strict=True))
    ]
    return rows.select(*map(lambda each, name: each.alias(name), columns, rows.columns))


def _counters(rows: Any, sample: pa.Table, roles: Roles, n_rows: int) -> list[int]:
    """The columns that number the rows, which no sample shows."""
    doubtful = [
        at
        for at in sorted(set(roles.features) - roles.ignored - roles.named)
        if pa.types.is_integer(sample[at].type)
        and pc.count_distinct(sample[at]).as_py() == len(sample)
    ]
    if not doubtful or len(roles.features) - len(roles.ignored) < 2:
        return []
    ends = rows.agg(*(each(f"c{at}") for at in doubtful for each in (sql.min, sql.max))).first()
    spans = (high - low + 1 for low, high in zip(ends[::2], ends[1::2], strict=True))
    return [at for at, span in zip(doubtful, spans, strict=True) if 0.99 * n_rows <= span <= n_rows]


def _with_every_category(
    rows: Any, sample: pa.Table, roles: Roles, options: dict[str, Any], n_labels: int, max_rows: int
) -> Dataset:
    """Reads the sample along with made-up rows that hold the values which it lacks."""
    names, target_at = sample.column_names, roles.special["target"]
    dataset = read_dataset(sample, names[target_at], **options)
    wanted = [target_at] if dataset.classes and len(dataset.classes) < n_labels else []
    for at, feature in zip(roles.features, dataset.features, strict=True):
        is_screened = feature.kind == "ignored" and at not in roles.ignored
        if feature.is_categorical or (is_screened and pc.count_distinct(sample[at]).as_py() < 3):
            wanted.append(at)
    lacking = {
        at: values.filter(pc.invert(pc.is_in(values, sample[at].unique())))
        for at, values in _distinct(rows, wanted, names, max_rows).items()
    }
    if not (n_more := max(map(len, lacking.values()), default=0)):
        return dataset
    columns = []
    for at, column in enumerate(sample.columns):
        own = lacking.get(at, column[:0])
        is_needed = at in lacking or at in roles.special.values()
        filler = pa.repeat(
            column[0] if is_needed else pa.scalar(None, column.type), n_more - len(own)
        )
        columns.append(pa.chunked_array([*column.chunks, *own.chunks, filler]))
    dataset = read_dataset(pa.table(columns, names), names[target_at], **options)
    return dataset.take(np.arange(dataset.n_rows - n_more))


def _distinct(rows: Any, wanted: list[int], names: list[str], max_rows: int) -> dict[int, Any]:
    """Each column's distinct values. The columns of one type share a job."""
    limit, by_type, found = max(max_rows, _LEAST_CATEGORY_LIMIT), defaultdict(list), {}
    for at in wanted:
        by_type[rows.schema[at].dataType].append(at)
    for positions in by_type.values():
        pairs = (
            sql.struct(sql.lit(at).alias("at"), sql.col(f"c{at}").alias("cell")) for at in positions
        )
        cells = rows.select(sql.inline(sql.array(*pairs))).distinct()
        table = cells.limit(limit * len(positions) + 1).toArrow()
        for at in positions:
            found[at] = table["cell"].filter(pc.equal(table["at"], at)).sort()
            if len(found[at]) > limit:
                raise TreecompError(
                    f"column {quoted(names[at])} has over {limit:,} categories; "
                    "leave it out with ignore, or raise max_rows"
                )
    return found
