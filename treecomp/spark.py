"""Scores a Spark DataFrame, on the Arrow batches of its executors."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Unpack
from weakref import WeakKeyDictionary

import pyarrow as pa
import pyarrow.compute as pc

from treecomp.api.spark_train import train as train
from treecomp.model import Model
from treecomp.scoring.predictor import UnseenTally
from treecomp.scoring.result_options import ResultOptions
from treecomp.scoring.score_file import ResultColumns
from treecomp.scoring.writers import arrow_table
from treecomp.support.errors import TreecompError, UnseenWarning, import_extra
from treecomp.support.options import checked
from treecomp.support.text import counted, quoted
from treecomp.tables.formats.memory import is_padded, open_memory
from treecomp.tables.read_options import ReadOptions

# By partition and column: how many cells were unseen, and one of them.
_Counts = dict[tuple[int, str], tuple[int, str]]
_accumulators: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def predict(
    model: Model, frame: Any, *, decimal: str | None = None, **options: Unpack[ResultOptions]
) -> Any:
    """The frame with a column `prediction` and, if asked, probabilities, the rule and reasons.

    treecomp must be installed on the executors. Nothing runs until the result is used.
    """
    checked(options, ResultOptions)
    checked({"decimal": decimal}, ReadOptions)
    types = import_extra("pyspark.sql.types", "spark")
    to_spark = import_extra("pyspark.sql.pandas.types", "spark").from_arrow_type
    names, fields = frame.columns, frame.schema.fields
    padded = [at for at, field in enumerate(fields) if is_padded(field)]
    context = getattr(frame.sparkSession, "sparkContext", None)  # Spark Connect has none

    def results(batch: pa.RecordBatch, added: ResultColumns, tally: UnseenTally) -> pa.Table:
        columns = batch.columns
        for at in padded:
            columns[at] = pc.ascii_rtrim(columns[at].cast(pa.string()), " ")
        table = replace(open_memory(pa.table(columns, names)), decimal=decimal)
        (parts,) = model.predictor.stream(
            table, lambda rows, cells, _: added.slices(table, rows, cells), 1, tally
        )
        return pa.concat_tables(map(arrow_table, parts))

    def scored(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        from pyspark import TaskContext

        added = ResultColumns(model.predictor, options)
        tally = UnseenTally(model.forest, options.get("unknown"))
        for batch in batches:
            columns = [*batch.columns, *results(batch, added, tally).columns]
            yield from pa.table(columns, schema.names).to_batches()
        if accumulator and (task := TaskContext.get()):
            for index, each in tally.found.items():
                key = task.partitionId(), model.features[index]
                accumulator.add({key: (each.count, str(each.example))})

    # Scoring no rows here finds a missing column at once, and gives the types of the results.
    empty = pa.record_batch([pa.nulls(0, pa.string())] * len(names), names)
    added, tally = ResultColumns(model.predictor, options), UnseenTally(model.forest, None)
    new = results(empty, added, tally).schema
    for name in set(new.names) & set(names):
        raise TreecompError(f'the frame already has a column "{name}"; rename or drop it')
    fields = [*fields, *(types.StructField(field.name, to_spark(field.type)) for field in new)]
    # On the way the columns are numbered, since Spark takes a dot in a name for a path, and text
    # has no limit of length, since Arrow has none.
    schema, numbered = types.StructType(), frame.toDF(*(f"c{at}" for at in range(len(names))))
    casts = {}
    for at, field in enumerate(fields):
        if isinstance(kind := field.dataType, types.CharType | types.VarcharType):
            kind, casts[f"c{at}"] = types.StringType(), numbered[at].cast("string")
        schema.add(f"c{at}", kind, field.nullable, field.metadata)
    accumulator = context and context.accumulator({}, _Merge())
    result = numbered.withColumns(casts).mapInArrow(scored, schema).toDF(*names, *new.names)
    _accumulators[result] = accumulator
    return result


def unseen(scored: Any) -> dict[str, int]:
    """How many cells of each column were unseen, in the partitions that have been scored so far."""
    if not (accumulator := _accumulators.get(scored)):
        raise TreecompError(
            "unseen takes the very frame that treecomp.spark.predict gave, in a classic session"
        )
    totals: dict[str, int] = {}
    for (_, name), (count, _) in dict(accumulator.value).items():
        totals[name] = totals.get(name, 0) + count
    return totals


class _Merge:
    """Spark's AccumulatorParam. A partition that is scored again counts once."""

    def __init__(self) -> None:
        self._warned: set[str] = set()

    def zero(self, _: _Counts) -> _Counts:
        return {}

    def addInPlace(self, counts: _Counts, more: _Counts) -> _Counts:
        from pyspark import TaskContext

        for (_, name), (count, example) in () if TaskContext.get() else more.items():
            if name not in self._warned:
                self._warned.add(name)
                with suppress(UnseenWarning):  # raised here, it would end Spark's thread for counts
                    warnings.warn(
                        f'Categories of "{name}" that were unseen in training took each split\'s '
                        f"fallback branch: {counted(count, 'row')} so far, such as "
                        f"{quoted(example)}. treecomp.spark.unseen(scored) has the totals.",
                        UnseenWarning,
                        stacklevel=1,
                    )
        counts.update(more)
        return counts
