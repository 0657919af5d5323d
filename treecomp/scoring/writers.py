"""Turns batches of results into CSV or Parquet. Any thread encodes; one writes, in order."""

import gzip
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treecomp.support.errors import TreecompError
from treecomp.tables.cells.containers import Array, as_column, text_array, to_arrow
from treecomp.tables.formulas import FORMULA, GUARD, HARMLESS

_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".ndjson", ".feather", ".arrow")
_ROW_GROUP_BYTES = 16 << 20
_EMPTY, _QUOTE, _GUARD, _LINE_END = text_array(["", '"', GUARD, "\n"])


@dataclass(frozen=True)
class Picked:
    """A column whose cells are picked from a few values, so that each is formatted once."""

    values: pa.Array
    indices: Array


Results = dict[str, Any]  # Arrow arrays or `Picked`, by column name


@dataclass(frozen=True)
class Writer:
    encode: Callable[[Results], tuple[Any, int]]  # also gives how many cells it guarded
    write: Callable[[Any], object]
    n_guarded_names: int = 0


@contextmanager
def open_writer(
    file: BinaryIO, path: Path | None, names: Sequence[str], verbatim: bool
) -> Iterator[Writer]:
    """Nothing is written before the first batch, so an early refusal leaves no stray header."""
    suffixes = [suffix.lower() for suffix in path.suffixes] if path else []
    if suffixes and suffixes[-1] in _OTHER_FORMATS:
        raise TreecompError(f"cannot write {path}: predictions go to .csv, .tsv, .gz or .parquet")
    if suffixes[-1:] in ([".parquet"], [".pq"]):
        with _parquet_groups(file) as write:
            yield Writer(lambda results: (arrow_table(results), 0), write)
        return
    separator = "\t" if ".tsv" in suffixes[-2:] else ","
    header, n_guarded = _csv({name: text_array([name]) for name in names}, separator, verbatim)
    unwritten = [header]
    with ExitStack() as stack:
        out: Any = file
        if suffixes[-1:] == [".gz"]:  # with no name or time, the same rows give the same bytes
            out = stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0))

        def write_lines(lines: Any) -> None:
            out.writelines([*unwritten, lines])
            unwritten.clear()

        yield Writer(lambda results: _csv(results, separator, verbatim), write_lines, n_guarded)


def arrow_table(results: Results) -> pa.Table:
    columns = [
        cells.values.take(to_arrow(cells.indices)) if isinstance(cells, Picked) else cells
        for cells in results.values()
    ]
    return pa.Table.from_arrays(columns, list(results))


@contextmanager
def _parquet_groups(file: BinaryIO) -> Iterator[Callable[[pa.Table], None]]:
    """Gathers batches into row groups of a size that is worth reading."""
    import pyarrow.parquet as pq

    held: list[pa.Table] = []
    writers: list[Any] = []
    with ExitStack() as stack:

        def flush() -> None:
            if not writers:
                writers.append(stack.enter_context(pq.ParquetWriter(file, held[0].schema)))
            writers[0].write_table(pa.concat_tables(held))
            held.clear()

        def write(table: pa.Table) -> None:
            if sum(each.get_total_buffer_size() for each in held) > _ROW_GROUP_BYTES:
                flush()
            held.append(table)

        yield write
        flush()


def _csv(results: Results, separator: str, verbatim: bool) -> tuple[Any, int]:
    """Arrow's own writer quotes all text, needed or not, so the lines are joined here."""
    fields, n_guarded = [], 0
    for place, (name, cells) in enumerate(results.items(), 1):
        indices = cells.indices if isinstance(cells, Picked) else None
        values = cells if indices is None else cells.values
        if indices is not None and len(indices) < len(values):
            values, indices = values.take(to_arrow(indices)), None
        text = _as_text(name, values)
        if (
            not verbatim
            and not pa.types.is_primitive(values.type)
            and _holds_any(text, "-+=@\uff0b")
        ):
            text, is_guarded = _guarded(text)
            n_guarded += int((is_guarded if indices is None else is_guarded[indices]).sum())
        if _holds_any(text, f'{separator}"\r\n'):
            text = _quoted(text, separator)
        if place == len(results):
            text = pc.binary_join_element_wise(text, _LINE_END, _EMPTY)
        fields.append(text if indices is None else text.take(to_arrow(indices)))
    if len(fields) > 1:
        fields = [pc.binary_join_element_wise(*fields, text_array([separator])[0])]
    return _bytes(fields[0]), n_guarded


def _as_text(name: str, values: Any) -> pa.Array:
    try:
        text = values.cast(pa.large_string())
    except pa.ArrowException:
        raise TreecompError(
            f'column "{name}" holds {values.type}, which CSV cannot; write to a .parquet file'
        ) from None
    text = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
    return pc.coalesce(text, _EMPTY) if text.null_count else text


def _bytes(text: pa.Array) -> Any:
    if not len(text):
        return b""
    offsets = np.frombuffer(text.buffers()[1], np.int64)
    return memoryview(text.buffers()[2])[offsets[text.offset] : offsets[text.offset + len(text)]]


def _holds_any(text: pa.Array, characters: str) -> bool:
    """A quick test of first bytes, which spares most columns a pattern match on each cell."""
    content = bytes(_bytes(text))
    return any(character.encode()[:1] in content for character in characters)


def _guarded(text: pa.Array) -> tuple[pa.Array, Any]:
    is_run = pc.match_substring_regex(text, FORMULA)
    if is_run.true_count:
        is_run = pc.and_not(is_run, pc.match_substring_regex(text, HARMLESS))
        text = pc.if_else(is_run, pc.binary_join_element_wise(_GUARD, text, _EMPTY), text)
    return text, as_column(is_run)


def _quoted(text: pa.Array, separator: str) -> pa.Array:
    doubled = pc.replace_substring(text, '"', '""')
    wrapped = pc.binary_join_element_wise(_QUOTE, doubled, _QUOTE, _EMPTY)
    return pc.if_else(pc.match_substring_regex(text, f'[{separator}"\r\n]'), wrapped, text)
