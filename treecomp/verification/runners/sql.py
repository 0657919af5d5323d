"""Runs generated SQL over a table of the records."""

import re
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from treecomp.codegen.languages.sql import Query
from treecomp.features import EXACT_WHOLE, Feature
from treecomp.support.errors import TreecompError
from treecomp.tree import Floats, Ints
from treecomp.verification.engines import Engines
from treecomp.verification.expected import NO_SUCH_CLASS
from treecomp.verification.job import BrokenFileError, Job
from treecomp.verification.raw_records import AS_READ, Raw
from treecomp.verification.untidy import text_of

TOOLS = ()  # the dialect decides the engine
_ROW = "treecomp row"  # passed through the query, since an engine may give rows in any order


def run(job: Job) -> Floats:
    query = job.program
    assert isinstance(query, Query)
    if job.toolchain:
        raise TreecompError("a query runs in the engine of its dialect; drop --toolchain")
    row = query.dialect.name(_ROW)
    source = query.finished(query.dialect.table(query.options.table))
    sql = re.sub(
        rf"FROM {re.escape(source)} AS t(\s+UNION ALL SELECT )?",
        lambda found: f", t.{row} FROM data AS t" + (f"{found[1]}NULL, " if found[1] else ""),
        job.path.read_bytes().decode("utf-8-sig"),  # with its own line ends, which a name may hold
    )
    # A label hides most mistakes in a forest's trees, so the scores behind it are asked for too.
    scores = [query.dialect.name(name) for name in query.score_names]
    if query.refuses:
        refused = query.dialect.name("is refused")
        scores = [f"CASE WHEN NOT {refused} THEN {score} END" for score in scores]
    shown = "".join(f"\n, {score} AS score_{place}" for place, score in enumerate(scores))
    head, tail, rest = sql.rpartition("\nFROM (")
    sql = f"{head}{shown}, {row}{tail}{rest}"
    rows: list[Any] = []
    n_kept = len(query.options.keep)
    with nullcontext(job.engines) if job.engines else Engines() as engines:
        for _, alike in groupby(_tables(job, query), lambda table: table.schema):
            table = pa.concat_tables(alike)
            names, found = engines.query(query.options.dialect, table, sql)
            wanted = [*map(query.dialect.compared, (*query.options.keep, *query.answer_names))]
            if [*map(query.dialect.compared, names[: -1 - len(scores)])] != wanted:
                raise BrokenFileError(f"it gives the columns {', '.join(names[:-1])}")
            rows += sorted(found, key=itemgetter(-1))
    index_of = {label: index for index, label in enumerate(query.forest.classes or ())}

    def numbers(answer: Any, *others: Any) -> list[Any]:
        if index_of and answer is not None:
            answer = index_of.get(answer, NO_SUCH_CLASS)
        return [answer, *others]

    try:
        return job.shaped(np.array([numbers(*each[n_kept:-1]) for each in rows], np.float64))
    except ValueError as error:
        raise BrokenFileError(f"it gives text in place of a number: {error}") from None


def _tables(job: Job, query: Query) -> Iterator[pa.Table]:
    """A column has one type, so typed records and those in text go in tables of their own."""
    records, fold = job.records, query.dialect.compared
    for start, stop in pairwise(dict.fromkeys(records.starts)):
        cells = zip(
            query.inputs, records.read[start:stop].T, records.picks[start:stop].T, strict=True
        )
        columns = {
            column.feature.name: _column(column.feature, read, picks, records.values)
            for column, read, picks in cells
        }
        for name in (*query.options.keep, _ROW):
            if fold(name) not in map(fold, columns):
                columns[name] = pa.array(np.arange(start, stop))
        yield pa.table(columns)


def _column(feature: Feature, read: Floats, picks: Ints, values: list[Raw]) -> pa.Array:
    if picks[0] == AS_READ:  # missing numbers take turns at being NULL and NaN
        return pa.array(read, mask=np.isnan(read) & (np.arange(len(read)) % 2 == 0))
    places, rows = np.unique(picks, return_inverse=True)
    cells: list[Any] = [values[place] for place in places.tolist()]
    kinds = {type(each) for each in cells if each is not None}
    largest = max((abs(each) for each in cells if type(each) is int), default=0)
    if kinds == {bool} or (kinds == {int} and largest < 2**63):
        return pa.array(cells).take(rows)
    if kinds and str not in kinds and largest < EXACT_WHOLE:
        return pa.array([None if each is None else float(each) for each in cells]).take(rows)
    return pa.array([text_of(feature, each) for each in cells], pa.string()).take(rows)
