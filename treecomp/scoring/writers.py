"""Turns batches of results into CSV or Parquet. Any thread encodes; one writes, in order."""

import gzip
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from treecomp.support.errors import TreecompError
from treecomp.support.text import defanged
from treecomp.tables.cells.containers import (
    Array,
    Text,
    as_column,
    one_chunk,
    text_array,
    text_parts,
    to_arrow,
)
from treecomp.tables.cells.decimals import plain_numbers
from treecomp.tables.formulas import FORMULA, GUARD, HARMLESS

_OTHER_FORMATS = {
    *(".xlsx", ".xls", ".ods", ".json", ".jsonl", ".ndjson", ".feather", ".arrow", ".arff"),
    *(".zip", ".bz2", ".xz", ".zst"),
}
_EMPTY, _QUOTE, _GUARD, _LINE_END = text_array(["", '"', GUARD, "\n"])
_MAY_START_FORMULA = np.isin(np.arange(256), [*range(ord(" ") + 1), *"-+=@\uff0b".encode()[:5]])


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
    file: BinaryIO,
    path: Path | None,
    names: Sequence[str],
    unguarded: Collection[str] | None,
    types: Mapping[str, pa.DataType],
) -> Iterator[Writer]:
    """Nothing is written before the first batch, so an early refusal leaves no stray header.

    The columns `unguarded` are not searched for formulas. With None, nothing is. `types` are
    those that kept columns had in their own file.
    """
    suffixes = [suffix.lower() for suffix in path.suffixes] if path else []
    is_packed = suffixes[-1:] == [".gz"]
    suffix = ["", "", *suffixes][-1 - is_packed]
    is_parquet = suffix in (".parquet", ".pq")
    if suffix in _OTHER_FORMATS or (is_parquet and is_packed):
        raise TreecompError(f"cannot write {path}: predictions go to .csv, .tsv, .gz or .parquet")
    if is_parquet:
        from treecomp.scoring.parquet_writer import parquet_groups

        with parquet_groups(file, types) as write:
            yield Writer(lambda results: (arrow_table(results, is_coded=True), 0), write)
        return
    separator, titles = "\t" if suffix == ".tsv" else ",", {n: text_array([n]) for n in names}
    header, n_guarded = _csv(titles, separator, None if unguarded is None else ())
    unwritten, is_terminal = [header], file.isatty()

    def write_lines(lines: Any) -> None:
        for each in (*unwritten, lines):
            out.write(defanged(str(each, "utf-8", "replace")).encode() if is_terminal else each)
        unwritten.clear()

    # With no name or time, the same rows give the same bytes.
    with gzip.GzipFile("", "wb", 1, file, mtime=0) if is_packed else nullcontext(file) as out:
        yield Writer(lambda results: _csv(results, separator, unguarded), write_lines, n_guarded)


def arrow_table(results: Results, is_coded: bool = False) -> pa.Table:
    """With `is_coded`, picked words stay a dictionary and its indices."""

    def column(cells: Any) -> Any:
        if not isinstance(cells, Picked):
            return cells
        if is_coded and cells.values.type == pa.string() and not cells.values.null_count:
            indices = to_arrow(cells.indices.astype(np.int32))
            return pa.DictionaryArray.from_arrays(indices, cells.values, safe=False)
        return cells.values.take(to_arrow(cells.indices))

    return pa.Table.from_arrays(list(map(column, results.values())), list(results))


def _csv(results: Results, separator: str, unguarded: Collection[str] | None) -> tuple[Any, int]:
    columns, n_guarded = [], 0
    for name, cells in results.items():
        indices = cells.indices if isinstance(cells, Picked) else None
        values = cells if indices is None else cells.values
        if indices is not None and len(indices) < len(values):
            values, indices = values.take(to_arrow(indices)), None
        text = text_column(name, values)
        is_trusted = unguarded is None or name in unguarded or pa.types.is_primitive(values.type)
        if not is_trusted and _may_hold_formulas(text):
            text, is_guarded = _guarded(text)
            n_guarded += int((is_guarded if indices is None else is_guarded[indices]).sum())
        columns.append(text if indices is None else text.take(to_arrow(indices)))
    # A buffer that grows would be copied. A cell's offset takes more room than its separator.
    room = pa.allocate_buffer(sum(column.nbytes for column in columns))
    lines = pa.FixedSizeBufferWriter(room)
    style = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style="none"
    )
    try:
        pyarrow.csv.write_csv(pa.record_batch(columns, list(results)), lines, style)
    except pa.ArrowInvalid:  # some cell needs quotes, and Arrow would give them to all text
        return _quoted_lines(columns, separator), n_guarded
    return room[: lines.tell()], n_guarded


def text_column(name: str, values: Any) -> pa.Array:
    if values.type != pa.string():
        try:
            values = values.cast(pa.string())
        except pa.ArrowException:
            raise TreecompError(
                f'column "{name}" holds {values.type}, which CSV cannot; write to a .parquet file'
            ) from None
    return one_chunk(values)


def _may_hold_formulas(text: pa.Array) -> bool:
    """Quick tests, which spare most columns a pattern match on each cell."""
    if len(text) > 1000 and plain_numbers(Text([text]), ".", zero_padded=True) is not None:
        return False
    offsets, content = text_parts(text)
    return bool(_MAY_START_FORMULA.take(content.take(offsets[:-1], mode="clip")).any())


def _guarded(text: pa.Array) -> tuple[pa.Array, Any]:
    text = pc.coalesce(text.cast(pa.large_string()), _EMPTY)
    is_run = pc.match_substring_regex(text, FORMULA)
    if is_run.true_count:
        is_run = pc.and_not(is_run, pc.match_substring_regex(text, HARMLESS))
        text = pc.if_else(is_run, pc.binary_join_element_wise(_GUARD, text, _EMPTY), text)
    return text.cast(pa.string()), as_column(is_run)


def _quoted_lines(columns: list[pa.Array], separator: str) -> Any:
    fields = []
    for column in columns:
        text = pc.coalesce(column.cast(pa.large_string()), _EMPTY)
        held = text_parts(text)[1].tobytes()
        if any(mark in held for mark in f'{separator}"\r\n'.encode()):
            doubled = pc.replace_substring(text, '"', '""')
            wrapped = pc.binary_join_element_wise(_QUOTE, doubled, _QUOTE, _EMPTY)
            text = pc.if_else(pc.match_substring_regex(text, f'[{separator}"\r\n]'), wrapped, text)
        fields.append(text)
    fields[-1] = pc.binary_join_element_wise(fields[-1], _LINE_END, _EMPTY)
    lines = pc.binary_join_element_wise(*fields, text_array([separator])[0])
    offsets, content = text_parts(lines)
    return content[offsets[0] : offsets[-1]].data
