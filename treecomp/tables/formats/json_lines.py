"""JSON Lines: one object on each line. Each value keeps its type.

A block of lines is read in the first of three ways that serves it. All give the same cells.
"""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, islice
from types import NoneType
from typing import Any

import pyarrow as pa
import pyarrow.json

from treecomp.support.errors import TreecompError
from treecomp.support.text import quoted
from treecomp.tables.cells.containers import as_column, as_floats, text_array
from treecomp.tables.cells.respelling import folded, tidied
from treecomp.tables.formats.json_rows import alike_members, whole_if_all_are
from treecomp.tables.formats.lines import Block, Stream, last_line_end
from treecomp.tables.formats.margins import empty_file
from treecomp.tables.table import Batch, Pending, Table, check_width

_FEW_BYTES = 1 << 16  # Python reads these in less time than the other ways take to load
_SAMPLE_LINES = 100
_MOST_CELLS = 1 << 25  # in a block, which has far fewer values
_ARROW_TYPES = {str: "string", int: "double", float: "double", bool: "bool", NoneType: "null"}
_CONSTANTS = {"NaN": None, "Infinity": math.inf, "-Infinity": -math.inf}

_Record = dict[str, Any]


@dataclass(frozen=True)
class _Parsed:
    keys: dict[str, Any]
    n_rows: int
    # Takes a key, and whether to give text, with each number in the digits that it was written in.
    # None leaves the key to the next way of reading.
    cells: Callable[[str, bool], Any]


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

        def cells(position: int, as_typed: bool = False) -> Any:
            key = respelled.get(keys[position], keys[position])
            is_held = key in parsed.keys
            return parsed.cells(key, as_typed) if is_held else pa.nulls(n_rows, pa.string())

        rows = Batch(n_rows, cells, _places(block, n_rows), block.progress)
        new = (key for key in parsed.keys if key not in names.keys)
        if (late := next((key for key in new if key not in respelled.values()), None)) is not None:
            remark = f"the key {quoted(late)} first shows after line {block.first_line - 1:,}"
            rows = replace(rows, unlisted=remark)
        return replace(rows, as_typed=partial(cells, as_typed=True))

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
        # number of keys or their depth.
        self._types: dict[str, type] = {}

    def parse(self, block: Block) -> _Parsed:
        ways = [_by_commas, self._by_arrow] * (len(block.text) >= _FEW_BYTES) + [self._by_python]
        tries = [cache(partial(way, block)) for way in ways]

        def readings() -> Iterator[_Parsed]:
            return filter(None, (parse() for parse in tries))

        def cells(key: str, as_typed: bool) -> Any:
            found = (parsed.cells(key, as_typed) for parsed in readings())
            return next(each for each in found if each is not None)

        return replace(next(readings()), cells=cells)

    def _by_arrow(self, block: Block) -> _Parsed | None:
        if not self._types:
            self._learn(self._records(islice(_lines(block), _SAMPLE_LINES)))
        types = dict(self._types)
        if {list, dict} & set(types.values()) or len(types) * block.n_lines > len(block.text):
            return None
        schema = pa.schema({key: _ARROW_TYPES[kind] for key, kind in types.items()})
        try:
            rows = pyarrow.json.read_json(
                pa.BufferReader(pa.py_buffer(block.text)),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.text) + 1),
                pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error"),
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

        def cells(key: str, as_typed: bool) -> Any:
            if types[key] not in (int, float):
                return rows[key].cast(pa.string()) if as_typed else rows[key]
            if as_typed:
                return None
            numbers = as_floats(as_column(rows[key]))
            return numbers if types[key] is float else whole_if_all_are(numbers)

        return _Parsed(keys, len(rows), cells) if len(set(map(folded, keys))) == len(keys) else None

    def _by_python(self, block: Block) -> _Parsed:
        records = _merged(self._records(_lines(block)))
        typed = cache(lambda: _merged(self._records(_lines(block), parse_float=str, parse_int=str)))
        self._learn(records[:: len(records) // 1000 + 1])

        def cells(key: str, as_typed: bool) -> Any:
            values = [record.get(key) for record in records]
            kinds = set(map(type, values))
            if kinds <= {str, NoneType}:  # half a surrogate pair is copied as its escape
                errors = "backslashreplace" if as_typed else "surrogatepass"
                return text_array((each or "" for each in values), errors).cast(pa.string())
            if as_typed:
                pairs = zip((record.get(key) for record in typed()), values, strict=True)
                words = (own if isinstance(own, str) else _text(value) for own, value in pairs)
                return text_array(words, "backslashreplace").cast(pa.string())
            if kinds & {list, dict}:
                return [_text(each) if isinstance(each, list | dict) else each for each in values]
            return values

        return _Parsed(dict.fromkeys(chain.from_iterable(records)), len(records), cells)

    def _records(self, lines: Iterator[tuple[int, bytearray]], **hooks: Any) -> list[_Record]:
        decode, records = json.JSONDecoder(parse_constant=_CONSTANTS.get, **hooks).decode, []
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

    def _learn(self, records: list[_Record]) -> None:
        for key, value in chain.from_iterable(map(dict.items, records)):
            if value is not None or key not in self._types:
                self._types[key] = type(value)


def _by_commas(block: Block) -> _Parsed | None:
    if not (members := alike_members(block.text)):
        return None
    n_rows = len(next(iter(members.values())).pieces)
    return _Parsed(members, n_rows, lambda key, as_typed: members[key].cells(as_typed))


def _merged(records: list[_Record]) -> list[_Record]:
    """With one spelling of each key, unless two of them stand in one record."""
    keys = dict.fromkeys(chain.from_iterable(records))
    firsts: dict[str, str] = {}
    usual = {key: firsts.setdefault(folded(key), key) for key in keys}
    if len(firsts) == len(keys):
        return records
    others = {key: own for key, own in usual.items() if own != key}
    apart = {others[key] for each in records for key in each if others.get(key) in each}
    name = {key: key if usual[key] in apart else usual[key] for key in keys}
    return [{name[key]: value for key, value in record.items()} for record in records]


def _text(value: Any) -> str:
    return "" if value is None else json.dumps(value, ensure_ascii=False)
