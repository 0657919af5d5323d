"""Runs generated SQL over a table of the records."""

import math
from contextlib import nullcontext
from typing import Any

import numpy as np
import pyarrow as pa

from treecomp.codegen.languages.sql import Query
from treecomp.features import Feature
from treecomp.support.errors import TreecompError
from treecomp.tree import Floats
from treecomp.verification.engines import Engines
from treecomp.verification.expected import NO_SUCH_CLASS
from treecomp.verification.job import BrokenFileError, Job, raw_values

TOOLS = ()  # the dialect decides the engine


def run(job: Job) -> Floats:
    query = job.program
    assert isinstance(query, Query)
    if job.toolchain:
        raise TreecompError("a query runs in the engine of its dialect; drop --toolchain")
    table, n_kept = _table(job, query), len(query.options.keep)
    source = query.finished(query.dialect.table(query.options.table))
    sql = job.text.replace(f"FROM {source} AS t", "FROM data AS t")
    # A label hides most mistakes in a forest's trees, so the scores behind it are asked for too.
    scores = [query.dialect.name(name) for name in query.score_names]
    if query.refuses:
        refused = query.dialect.name("is refused")
        scores = [f"CASE WHEN NOT {refused} THEN {score} END" for score in scores]
    shown = "".join(f"\n, {score} AS score_{place}" for place, score in enumerate(scores))
    head, tail, rest = sql.rpartition("\nFROM (")
    with nullcontext(job.engines) if job.engines else Engines() as engines:
        names, rows = engines.query(query.options.dialect, table, head + shown + tail + rest)
    if len(names) != n_kept + job.width or names[n_kept] != "prediction":
        raise BrokenFileError(f"it gives the columns {', '.join(names)}")
    index_of = {label: index for index, label in enumerate(query.forest.classes or ())}

    def numbers(answer: Any, *others: Any) -> list[Any]:
        if index_of and answer is not None:
            answer = index_of.get(answer, NO_SUCH_CLASS)
        return [answer, *others]

    try:
        return job.shaped(np.array([numbers(*row[n_kept:]) for row in rows], np.float64))
    except ValueError as error:
        raise BrokenFileError(f"it gives text in place of a number: {error}") from None


def _table(job: Job, query: Query) -> pa.Table:
    columns = {
        column.feature.name: _column(column.feature, cells)
        for column, cells in zip(query.inputs, job.cells.T, strict=True)
    }
    fold = str.lower if query.dialect.folds_case else str
    for name in query.options.keep or ["row"] * (not columns):
        if fold(name) not in map(fold, columns):
            columns[name] = pa.array(np.arange(len(job.cells)))
    return pa.table(columns)


def _column(feature: Feature, cells: Floats) -> pa.Array:
    if not feature.is_categorical:  # missing numbers take turns at being NULL and NaN
        return pa.array(cells, mask=np.isnan(cells) & (np.arange(len(cells)) % 2 == 0))
    values: list[Any] = raw_values(feature)
    if feature.is_numbered and all(
        isinstance(each, float) or abs(each or 0) < 2**53 for each in values
    ):
        values = [None if each is None else float(each) for each in values]
    elif feature.is_numbered:  # too large to be exact as doubles
        values = [None if each is None or math.isnan(each) else str(each) for each in values]
    return pa.array(values).take(cells.astype(np.int64))
