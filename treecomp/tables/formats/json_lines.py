"""JSON Lines: one object on each line. Each value keeps its type.

A block of lines is read in the first of three ways that serves it. All give the same cells.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from treecomp.support.errors import TreecompError
from treecomp.support.text import quoted
from treecomp.tables.cells.containers import as_column, as_floats, text_array
from treecomp.tables.cells.respelling import folded, tidied
from treecomp.tables.formats.lines import Block, Stream, last_line_end
from treecomp.tables.formats.margins import empty_file
from treecomp.tables.table import Batch, Pending, Table, check_width

_FEW_BYTES = 1 << 16  # Python reads these in less time than the other ways take to load
_SAMPLE_LINES = 100
_MOST_CELLS = 1 << 25  # in a block, which has far fewer values
_ARROW_TYPES = {str: pa.string(), int: pa.float64(), float: pa.float64(), bool: pa.bool_()}


@dataclass(frozen=True)
class _Parsed:
    keys: dict[str, Any]
    n_rows: int
    column: Callable[[str], Any]
    as_typed: Callable[[str], Any]  # text, with each number in the digits that it was written in


def open_json_lines(stream: Stream, pieces: Iterator[bytes], is_streamed: bool) -> Table:
    """The columns are the keys in the first block, or in all of them if they are held anyway."""
    blocks, reader = stream.blocks(pieces, last_line_end), _Reader(stream.name)
    early = [(block, reader.parse(block)) for block in islice(blocks, 1 if is_streamed else None)]
    names = _Names()
    for _, parsed in early:
        names.add(parsed.keys)
    if not (keys := list(names.keys)):
        raise empty_file(stream.name)

    def batch(block: Block, n_wanted: int, ready: _Parsed | None = None) -> Batch:
        parsed = ready or reader.parse(block)
        n_rows, respelled = parsed.n_rows, names.respelled(parsed.keys)
        if n_rows * min(n_wanted, len(parsed.keys)) > _MOST_CELLS:
            fault = f"{len(parsed.keys):,} keys, and each line has few of them"
            raise TreecompError(f"{stream.name} is not a table: its lines have {fault}")

        def cells(read: Callable[[str], Any], position: int) -> Any:
            key = respelled.get(keys[position], keys[position])
            return read(key) if key in parsed.keys else pa.nulls(n_rows, pa.string())

        new = (key for key in parsed.keys if key not in names.keys)
        late = next((key for key in new if key not in respelled.values()), None)
        return Batch(
            n_rows,
            partial(cells, parsed.column),
            _places(block, n_rows),
            block.progress,
            as_typed=partial(cells, parsed.as_typed),
            unlisted=None
            if late is None
            else f"the key {quoted(late)} first shows after line {block.first_line - 1:,}",
        )

    def batches(positions: Sequence[int]) -> Iterator[Pending]:
        while early:
            block, parsed = early.pop(0)
            yield partial(batch, block, len(positions), parsed)
        yield from (partial(batch, block, len(positions)) for block in blocks)

    return Table(list(map(tidied, keys)), batches, True, stream.name, True)


class _Names:
    """The columns' keys. One in another letter case is the same, unless both stand together."""

    def __init__(self) -> None:
        self.keys: dict[str, None] = {}
        self._by_folded: dict[str, str] = {}

    def add(self, keys: dict[str, Any]) -> None:
        known = set(self.respelled(keys).values())
        for key in keys:
            if key not in known and key not in self.keys:
                self.keys[key] = None
                self._by_folded.setdefault(folded(key), key)
        check_width(len(self.keys))

    def respelled(self, keys: dict[str, Any]) -> dict[str, str]:
        """How a block spells the keys that it has only in another letter case."""
        pairs = ((self._by_folded.get(folded(key)), key) for key in keys if key not in self.keys)
        return {own: key for own, key in pairs if own is not None and own not in keys}


def _places(block: Block, n_rows: int) -> Callable[[int], str]:
    numbers: Sequence[int] = range(block.first_line, block.first_line + n_rows)
    if n_rows != block.n_lines + (not block.text.endswith((b"\n", b"\r"))):
        numbers = [number for number, _ in _lines(block)]
    return lambda row: f"line {numbers[row]:,}"


def _lines(block: Block) -> Iterator[tuple[int, bytearray]]:
    lines = enumerate(block.text.splitlines(), block.first_line)
    return ((number, line) for number, line in lines if line.strip())


class _Reader:
    def __init__(self, file: str) -> None:
        self._file = file
        # Of the keys seen so far. Arrow is told them, since it would guess with no limit on the
        # number of keys or their depth. None stands for values that only Python can read.
        self._types: dict[str, pa.DataType | None] = {}

    def parse(self, block: Block) -> _Parsed:
        if len(block.text) < _FEW_BYTES:
            return self._by_python(block)
        from treecomp.tables.formats.json_rows import AlikeRows

        irregular = cache(lambda: self._by_arrow(block) or self._by_python(block))
        if not (rows := AlikeRows.of(block.text)):
            return irregular()

        def column(key: str) -> Any:
            cells = rows.column(key)
            return irregular().column(key) if cells is None else cells

        def as_typed(key: str) -> Any:
            cells = rows.as_typed(key)
            return irregular().as_typed(key) if cells is None else cells

        return _Parsed(rows.members, rows.n_rows, column, as_typed)

    def _by_arrow(self, block: Block) -> _Parsed | None:
        import pyarrow.json

        from treecomp.tables.formats.json_rows import typed_numbers

        if not self._types:
            self._learn(self._records(islice(_lines(block), _SAMPLE_LINES)))
        types = dict(self._types)
        if None in types.values() or len(types) * block.n_lines > len(block.text):
            return None
        try:
            rows = pyarrow.json.read_json(
                pa.BufferReader(pa.py_buffer(block.text)),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.text) + 1),
                pyarrow.json.ParseOptions(pa.schema(types), unexpected_field_behavior="error"),
            )
        except (pa.ArrowException, UnicodeError):
            return None
        if len(rows) != block.n_lines and len(rows) != sum(1 for _ in _lines(block)):
            return None
        keys = {
            key: None
            for key in types
            if rows[key].null_count < len(rows) or json.dumps(key).encode() in block.text
        }
        if len(set(map(folded, keys))) < len(keys):
            return None
        exact = cache(lambda: self._by_python(block))

        def column(key: str) -> Any:
            if types[key] != pa.float64():
                return rows[key]
            numbers = typed_numbers(as_floats(as_column(rows[key])))
            return exact().column(key) if numbers is None else numbers

        def as_typed(key: str) -> Any:
            return (
                exact().as_typed(key) if types[key] == pa.float64() else rows[key].cast(pa.string())
            )

        return _Parsed(keys, len(rows), column, as_typed)

    def _by_python(self, block: Block) -> _Parsed:
        records = cache(lambda: self._merged(self._records(_lines(block))))
        digits = {"parse_float": str, "parse_int": str, "parse_constant": str}
        typed = cache(lambda: self._merged(self._records(_lines(block), **digits)))
        self._learn(records()[:: len(records()) // 1000 + 1])

        def column(key: str) -> Any:
            cells = [record.get(key) for record in records()]
            kinds = set(map(type, cells))
            if kinds <= {str, type(None)}:
                return text_array(cell or "" for cell in cells).cast(pa.string())
            if kinds & {list, dict}:
                return [
                    _nested_text(cell) if isinstance(cell, list | dict) else cell for cell in cells
                ]
            return cells

        def as_typed(key: str) -> Any:
            pairs = zip(typed(), records(), strict=True)
            return text_array(
                cell
                if isinstance(cell := own.get(key), str)
                else ""
                if cell is None
                else _nested_text(record[key])
                for own, record in pairs
            )

        keys = dict.fromkeys(chain.from_iterable(records()))
        return _Parsed(keys, len(records()), column, as_typed)

    def _records(
        self, lines: Iterator[tuple[int, bytearray]], **hooks: Any
    ) -> list[dict[str, Any]]:
        decode = json.JSONDecoder(**{"parse_constant": _constant, **hooks}).decode
        records = []
        for number, line in lines:
            fault = "not an object"
            try:
                record = decode(line.decode())
            except (ValueError, RecursionError) as error:
                record, fault = None, getattr(error, "msg", "too long or too deep")
            if not isinstance(record, dict):
                raise TreecompError(
                    f"{self._file}, line {number:,}: {fault}; JSON Lines has one object on each "
                    "line, with no brackets around them, commas between them or comments"
                )
            records.append(record)
        return records

    @staticmethod
    def _merged(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """With one spelling of each key, unless two of them stand in one record."""
        keys = dict.fromkeys(chain.from_iterable(records))
        firsts: dict[str, str] = {}
        usual = {key: firsts.setdefault(folded(key), key) for key in keys}
        if len(firsts) == len(keys):
            return records
        apart = {
            usual[key]
            for record in records
            for key in record
            if usual[key] != key and usual[key] in record
        }
        return [
            {key if usual[key] in apart else usual[key]: value for key, value in record.items()}
            for record in records
        ]

    def _learn(self, records: list[dict[str, Any]]) -> None:
        for key, value in chain.from_iterable(map(dict.items, records)):
            if value is None:
                self._types.setdefault(key, pa.null())
            else:
                self._types[key] = _ARROW_TYPES.get(type(value))


def _nested_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _constant(word: str) -> float | None:
    return None if word == "NaN" else float(word)
