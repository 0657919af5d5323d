"""Writes batches of results as Parquet. Only one thread can encode it, so it is spared work."""

import base64
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from treecomp.tables.cells.containers import as_column

_ROW_GROUP_BYTES = 16 << 20
_SAMPLE_ROWS = 4096


@contextmanager
def parquet_groups(
    file: BinaryIO, types: Mapping[str, pa.DataType]
) -> Iterator[Callable[[pa.Table], None]]:
    """Gathers batches into row groups of a size that is worth reading."""
    held: list[pa.Table] = []
    writers: list[Any] = []
    with ExitStack() as stack:

        def flush() -> None:
            if not writers:
                writers.append(stack.enter_context(_writer(file, held[0], types)))
            writers[0].write_table(pa.concat_tables(held).unify_dictionaries())
            held.clear()

        def write(table: pa.Table) -> None:
            if sum(each.get_total_buffer_size() for each in held) > _ROW_GROUP_BYTES:
                flush()
            held.append(table)

        yield write
        flush()


def _writer(file: BinaryIO, first: pa.Table, types: Mapping[str, pa.DataType]) -> Any:
    names = first.column_names
    writer = pq.ParquetWriter(
        file,
        first.schema,
        use_dictionary=[name for name in names if not _are_all_distinct(first[name])],
        # The least and greatest word seldom let a reader skip rows, and take a third of the time.
        write_statistics=[each.name for each in first.schema if pa.types.is_primitive(each.type)],
        store_schema=False,
    )
    # Words that come as a dictionary only to be quick are declared as the plain text that they are.
    plain = {each.name: each.type for each in first.schema}
    plain |= {name: kind.value_type for name, kind in plain.items() if pa.types.is_dictionary(kind)}
    declared = pa.schema(plain | dict(types))
    writer.add_key_value_metadata({"ARROW:schema": base64.b64encode(declared.serialize())})
    return writer


def _are_all_distinct(column: pa.ChunkedArray) -> bool:
    sample = as_column(column[:_SAMPLE_ROWS]) if pa.types.is_floating(column.type) else None
    return isinstance(sample, np.ndarray) and len(np.unique(sample)) > 0.95 * len(sample)
