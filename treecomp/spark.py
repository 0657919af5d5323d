"""Scores a Spark DataFrame, on the Arrow batches of its executors."""

from collections.abc import Iterator
from typing import Any, Unpack

import pyarrow as pa

from treecomp.model import Model
from treecomp.scoring.predictor import UnseenTally
from treecomp.scoring.result_options import ResultOptions
from treecomp.scoring.score_file import ResultColumns
from treecomp.scoring.writers import arrow_table
from treecomp.support.errors import TreecompError, import_extra
from treecomp.support.options import checked
from treecomp.tables.formats.memory import open_memory


def predict(model: Model, frame: Any, **options: Unpack[ResultOptions]) -> Any:
    """The frame with a column `prediction` and, if asked, the probabilities and the rule number.

    treecomp must be installed on the executors. Nothing runs until the result is used.
    """
    checked(options, ResultOptions)
    types = import_extra("pyspark.sql.types", "spark")
    to_spark = import_extra("pyspark.sql.pandas.types", "spark").from_arrow_type

    def scored(batches: Iterator[pa.RecordBatch], model: Model) -> Iterator[pa.RecordBatch]:
        added = ResultColumns(model.predictor, options)
        tally = UnseenTally(model.forest, options.get("unknown"))
        for batch in batches:
            for results in model.predictor.stream(
                open_memory(batch), lambda rows, cells, n: added.of(cells, rows.n_rows, n), 1, tally
            ):
                for name, column in zip(results, arrow_table(results).columns, strict=True):
                    batch = batch.append_column(name, column.combine_chunks())
            yield batch

    # Scoring no rows here finds a missing column at once, and gives the types of the results.
    empty = pa.RecordBatch.from_arrays([pa.nulls(0)] * len(frame.columns), frame.columns)
    new = list(next(scored(iter([empty]), model)).schema)[len(frame.columns) :]
    for name in {field.name for field in new} & set(frame.columns):
        raise TreecompError(f'the frame already has a column "{name}"; rename or drop it')
    fields = [types.StructField(field.name, to_spark(field.type)) for field in new]
    schema = types.StructType([*frame.schema.fields, *fields])
    return frame.mapInArrow(lambda batches: scored(batches, model), schema)
