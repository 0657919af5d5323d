"""Brings the many containers of a column down to five, without a Python object per cell.

Arrow's own conversions to and from NumPy import pandas, which takes longer than most commands do,
so the ones here go through the buffers.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from treecomp.features import EXACT_WHOLE
from treecomp.support.errors import TreecompError

Array = NDArray[Any]

_TEXT_TYPES = {pa.string().id, pa.large_string().id, pa.string_view().id}
_NUMBER_TYPES = {
    pa.from_numpy_dtype(dtype).id: np.dtype(dtype)
    for dtype in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
}
_US = pa.timestamp("us")
_PANDAS_OWN = {"IntervalArray", "PeriodArray", "TimedeltaArray"}
_PLAIN_NUMBERS = {int, float, np.int64, np.float64}


@dataclass(frozen=True, slots=True)
class Text:
    chunks: list[pa.Array]  # of any of Arrow's string types

    def __len__(self) -> int:
        return sum(map(len, self.chunks))


@dataclass(frozen=True, slots=True)
class Nullable:
    """Numbers or booleans, some of them missing."""

    values: Array
    is_present: Array

    def __len__(self) -> int:
        return len(self.values)


@dataclass(frozen=True, slots=True)
class Coded:
    """A column that its owner has declared to be categories."""

    dictionary: "Container"
    indices: Array  # -1 for a missing cell

    def __len__(self) -> int:
        return len(self.indices)


@dataclass(frozen=True, slots=True)
class Moments:
    """Typed dates or timestamps."""

    array: pa.Array

    def __len__(self) -> int:
        return len(self.array)

    def seconds(self) -> Array:
        """Whole seconds since 1970 in UTC, with NaN for missing."""
        kind = self.array.type
        ticks = _values(self.array.view(pa.int32() if kind == pa.date32() else pa.int64()))
        unit = "D" if kind == pa.date32() else getattr(kind, "unit", "ms")
        whole = ticks.astype(f"M8[{unit}]").astype("M8[s]").view(np.int64)
        return np.where(_validity(self.array), whole, np.nan)


Container = Array | Text | Nullable | Coded | Moments


def as_column(cells: Any) -> Container:
    if isinstance(cells, pa.ChunkedArray):
        return _from_arrow(cells.chunks or [pa.nulls(0, cells.type)])
    if isinstance(cells, np.ndarray):
        return _from_numpy(cells)
    if isinstance(cells, pa.Array):
        return _from_arrow([cells])
    if isinstance(cells, list | tuple | range):
        return _from_sequence(cells)
    library = type(cells).__module__.partition(".")[0]
    if library == "pandas":
        return _from_pandas(cells)
    if library == "polars" and str(cells.dtype) in ("Object", "Int128", "UInt128"):  # not Arrow's
        return _from_sequence(cells.to_list())
    if hasattr(cells, "__arrow_c_stream__"):
        return as_column(pa.chunked_array(cells))
    if hasattr(cells, "__array__"):
        return _from_numpy(np.asarray(cells))
    if isinstance(cells, str | bytes | dict | set) or not hasattr(cells, "__iter__"):
        raise TreecompError(f"a column is a list or array of cells, not {cells!r:.60}")
    return _from_sequence(list(cells))


def _from_numpy(cells: Array) -> Container:
    if cells.ndim != 1:
        if cells.shape[1:] != (1,):
            raise TreecompError(f"a column has one dimension, not the shape {cells.shape}")
        cells = cells.reshape(-1)
    if type(cells) is not np.ndarray:
        if isinstance(cells, np.ma.MaskedArray):
            return _from_sequence(cells.tolist())
        cells = np.asarray(cells).reshape(-1)
    if cells.dtype.kind == "M":
        return Moments(to_arrow(cells.astype("M8[us]").view(np.int64), ~np.isnat(cells)).view(_US))
    if cells.dtype.kind == "m":
        spans, indices = np.unique(cells.astype("m8[us]"), return_inverse=True)
        return Coded(spans.astype(object), indices)
    if cells.dtype.kind == "S":
        return _from_arrow([pa.array(cells.tolist(), pa.large_binary())])
    if cells.dtype == object and len(cells) and type(cells[0]) in _PLAIN_NUMBERS:
        return _from_sequence(cells.tolist())
    return cells if cells.dtype.kind in "biufUO" else cells.astype(object)


def _from_sequence(cells: Any) -> Container:
    if len(cells) and (cells[0] is None or type(cells[0]) in _PLAIN_NUMBERS):
        types = set(map(type, cells))
        if types <= _PLAIN_NUMBERS:
            numbers = np.array(cells)
            is_rounded = numbers.dtype.kind == "f" and not types <= {float, np.float64}
            if not (is_rounded and np.fmax.reduce(np.abs(numbers)) >= EXACT_WHOLE):
                return numbers
        if float in types and types <= {float, type(None)}:
            return np.array(cells, np.float64)
    return np.fromiter(cells, object, len(cells))


def _from_pandas(cells: Any) -> Container:
    if type(getattr(cells, "array", cells)).__name__ in _PANDAS_OWN:
        return _from_numpy(np.asarray(cells.astype(object)))  # which are spelled as pandas does
    if cells.ndim == 2 or isinstance(cells.dtype, np.dtype):
        return _from_numpy(np.asarray(cells))
    cells = getattr(cells, "array", cells)
    if hasattr(cells, "__arrow_array__") and getattr(cells.dtype, "storage", "") != "python":
        return as_column(cells.__arrow_array__())
    if hasattr(cells, "categories"):
        return Coded(_from_pandas(cells.categories), cells.codes)
    return _from_numpy(np.asarray(cells))


def _from_arrow(chunks: list[pa.Array]) -> Container:
    kind = chunks[0].type
    if kind.id in _TEXT_TYPES:
        return Text(chunks)
    if kind.id in _NUMBER_TYPES or pa.types.is_boolean(kind):
        values = joined([_values(chunk) for chunk in chunks])
        if not any(chunk.null_count for chunk in chunks):
            return values
        return Nullable(values, joined([_validity(chunk) for chunk in chunks]))
    if pa.types.is_dictionary(kind):
        indices, n_before = [], 0
        for chunk in chunks:
            own = _values(chunk.indices)
            if n_before or chunk.null_count:
                own = np.where(_validity(chunk), own.astype(np.intp) + n_before, -1)
            indices.append(own)
            n_before += len(chunk.dictionary)
        return Coded(_from_arrow([chunk.dictionary for chunk in chunks]), joined(indices))
    if kind in (pa.binary(), pa.large_binary(), pa.binary_view()):  # decoded when it is read
        return Text([chunk.cast(pa.large_binary()).view(pa.large_string()) for chunk in chunks])
    if pa.types.is_decimal(kind):
        return _from_decimals(chunks)
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        return Moments(pa.concat_arrays(chunks))
    if pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
        return as_coded(pa.concat_arrays(chunks))
    return _from_sequence([cell for chunk in chunks for cell in chunk.to_pylist()])


def _from_decimals(chunks: list[pa.Array]) -> Container:
    if chunks[0].type.scale:  # by way of text, which rounds as float() does
        return _from_arrow([chunk.cast(pa.string()).cast(pa.float64()) for chunk in chunks])
    try:  # whole ones may be long codes, which stay exact
        return _from_arrow([chunk.cast(pa.int64()) for chunk in chunks])
    except pa.ArrowInvalid:
        cells = (cell for chunk in chunks for cell in chunk.to_pylist())
        return np.array([None if cell is None else int(cell) for cell in cells], object)


def as_coded(array: pa.Array) -> Coded:
    """Makes one Python object for each distinct value."""
    coded = array.dictionary_encode(null_encoding="encode")
    try:
        return Coded(np.fromiter(coded.dictionary.to_pylist(), object), _values(coded.indices))
    except OverflowError:
        raise TreecompError("a column holds a date outside the years 1 to 9999") from None


def _values(chunk: pa.Array) -> Array:
    if pa.types.is_boolean(chunk.type):
        return _bits(chunk, 1)
    dtype = _NUMBER_TYPES[chunk.type.id]
    if not len(chunk):
        return np.empty(0, dtype)
    return np.frombuffer(chunk.buffers()[1], dtype, len(chunk), chunk.offset * dtype.itemsize)


def _validity(chunk: pa.Array) -> Array:
    return _bits(chunk, 0) if chunk.null_count else np.ones(len(chunk), np.bool_)


def _bits(chunk: pa.Array, buffer: int) -> Array:
    packed = np.frombuffer(chunk.buffers()[buffer] or b"", np.uint8)[chunk.offset // 8 :]
    bits = np.unpackbits(packed, count=chunk.offset % 8 + len(chunk), bitorder="little")
    return bits[chunk.offset % 8 :].view(np.bool_)


def joined(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def to_arrow(values: Array, is_present: Array | None = None) -> pa.Array:
    """A NumPy array of numbers or booleans as an Arrow one."""
    is_bits = values.dtype == np.bool_
    data = np.packbits(values, bitorder="little") if is_bits else np.ascontiguousarray(values)
    validity = None if is_present is None else to_arrow(is_present).buffers()[1]
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [validity, pa.py_buffer(data)])


def text_array(words: Any, errors: str = "surrogatepass") -> pa.Array:
    encoded = [word.encode(errors=errors) for word in words]
    return text_of(np.cumsum([0, *map(len, encoded)], dtype=np.int64), b"".join(encoded))


def text_of(offsets: Array, content: Any) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def text_parts(text: pa.Array) -> tuple[Array, Array]:
    """The offsets and bytes of text that is not views. Cell `i` ends where cell `i + 1` starts."""
    _, offsets, content = text.buffers()
    dtype = np.dtype(np.int64 if text.type == pa.large_string() else np.int32)
    bounds = np.frombuffer(offsets, dtype, len(text) + 1, text.offset * dtype.itemsize)
    return bounds, np.frombuffer(content or b" ", np.uint8)


def one_chunk(cells: Any) -> pa.Array:
    if not isinstance(cells, pa.ChunkedArray):
        return cells
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()


def filtered(column: Container, is_kept: Array) -> Container:
    if isinstance(column, Text):
        chunks = pa.chunked_array(column.chunks).cast(pa.large_string())  # views have no filter
        return as_column(chunks.filter(to_arrow(is_kept)))
    if isinstance(column, Nullable):
        return Nullable(column.values[is_kept], column.is_present[is_kept])
    if isinstance(column, Coded):
        return Coded(column.dictionary, column.indices[is_kept])
    if isinstance(column, Moments):
        return Moments(column.array.filter(to_arrow(is_kept)))
    return column[is_kept]


def holds_numbers(column: Container) -> bool:
    """Whether the column's type is one of numbers or booleans."""
    if isinstance(column, np.ndarray):
        return column.dtype.kind in "biuf"
    return isinstance(column, Nullable)


def as_floats(column: Any) -> Array:
    """A column that `holds_numbers`, with NaN for missing. Floats are not copied."""
    if isinstance(column, Nullable):
        return np.where(column.is_present, as_floats(column.values), np.nan)
    is_narrow = column.itemsize <= 2 or column.dtype == np.float32
    return np.asarray(column, np.float32 if is_narrow else np.float64)
