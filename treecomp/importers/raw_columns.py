"""The columns that a source is given, and tables of chosen cells in the form that it takes."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.features import EXACT_WHOLE, is_missing

Cells = Mapping[int, NDArray[Any]]  # by raw column; numbers, or objects for categories
FLOAT32, FLOAT64, OBJECT = np.dtype(np.float32), np.dtype(np.float64), np.dtype(object)


@dataclass(eq=False)
class RawColumn:
    """What the steps, the estimator and the user's rows tell of a column. Each adds its part."""

    name: str  # as the source knows it
    dtype: np.dtype[Any] = FLOAT64
    categories: dict[Any, None] | None = None  # an ordered set; None if nothing encodes it
    category_type: NDArray[Any] | None = None  # the categories of the pandas type that it must have
    blank: Any = math.nan  # how the source is told that a value is missing
    listed_blanks: list[Any] = field(default_factory=list)  # those of None, NaN and "" encoded
    markers: set[Any] = field(default_factory=set)  # values that an imputer takes for missing
    fills: list[Any] = field(default_factory=list)  # and those that it puts in their place
    constants: list[Any] = field(default_factory=list)  # the fills that a user chose
    usual: Any = 1.0  # a value that the source accepts
    rounder: Any = None  # its first step, if that computes in a width that nothing records
    shows_float32: int = 0  # 1 if the numbers that its steps keep look so, and -1 if they cannot be
    jumps: bool = False  # whether a step rounds it or binarizes it, at numbers that a user chose
    minds_sparse: bool = False  # whether it may well be sparse, and a step then treats 0 otherwise
    either_width: bool = False  # whether its cuts must suit training values of 32 and 64 bits

    def know(self, categories: Iterable[Any]) -> None:
        values = [plain(each) for each in categories]
        self.listed_blanks += filter(is_missing, values)
        known = dict.fromkeys(each for each in values if not is_missing(each))
        self.categories = (self.categories or {}) | known
        self.usual = next(iter(self.categories), math.nan)
        if any(not isinstance(e, int | float) or abs(e) > EXACT_WHOLE for e in values):
            self.dtype = OBJECT

    @property
    def words(self) -> list[str]:
        return [each for each in self.categories or () if isinstance(each, str)]

    def typed(self, cells: NDArray[Any]) -> NDArray[Any]:
        if self.dtype == OBJECT:
            return cells.astype(object)
        if self.categories is not None:
            cells = np.array(cells.tolist())
            return cells.astype(FLOAT32) if self.dtype == FLOAT32 else cells
        if self.dtype.kind == "f":
            return cells.astype(self.dtype)
        cells = cells.astype(FLOAT64)
        if np.isnan(cells).any():  # pandas too makes floats of whole numbers with blanks
            return cells
        limits = np.iinfo(np.uint8 if self.dtype.kind == "b" else self.dtype)
        return np.asarray(np.ceil(cells).clip(limits.min, limits.max), self.dtype)


@dataclass(frozen=True, eq=False)
class Inputs:
    columns: list[RawColumn]
    is_named: bool = False  # whether the source looks for its columns in a frame
    is_sparse: bool = False  # whether it is given a matrix that leaves its zeros out

    @property
    def is_frame(self) -> bool:
        is_typed = any(each.category_type is not None for each in self.columns)
        return (self.is_named or is_typed) and not self.is_sparse and bool(find_spec("pandas"))

    def table(self, cells: Cells, n_rows: int) -> Any:
        """The cells, with each column's usual value wherever they run out."""

        def filled(index: int) -> NDArray[Any]:
            column, own = self.columns[index], cells.get(index, np.zeros(0))
            rest = np.full(n_rows - len(own), column.usual, object if column.categories else None)
            return column.typed(np.concatenate((own, rest)))

        if self.is_frame:
            return self._frame([filled(index) for index in range(len(self.columns))])
        given = {index: filled(index) for index in cells}
        dtypes = {each.dtype for each in self.columns if each.categories is None} or {FLOAT64}
        if any(each.dtype == OBJECT for each in self.columns):
            dtype = OBJECT
        elif narrow := [each for each in dtypes if each.kind == "f" and each != FLOAT64]:
            dtype = narrow[0]  # what is known of one column of an array holds for all
        else:
            dtype = np.result_type(*dtypes, *(each.dtype for each in given.values()))
        matrix = np.tile(np.array([each.usual for each in self.columns], dtype), (n_rows, 1))
        for index, values in given.items():
            matrix[:, index] = values
        if self.is_sparse:
            from scipy.sparse import csr_matrix

            return csr_matrix(matrix)
        return matrix

    def _frame(self, arrays: list[NDArray[Any]]) -> Any:
        import pandas as pd

        def series(column: RawColumn, cells: NDArray[Any]) -> Any:
            if column.category_type is None:  # left to itself, pandas would make NaN of None
                return pd.Series(cells, dtype=object) if cells.dtype == OBJECT else cells
            codes = {each: code for code, each in enumerate(column.category_type.tolist())}
            found = [codes.get(each, -1) for each in cells.tolist()]
            return pd.Categorical.from_codes(found, column.category_type)

        frame = pd.DataFrame(dict(enumerate(map(series, self.columns, arrays))), copy=False)
        return frame.set_axis([each.name for each in self.columns], axis=1)


def fits_in(numbers: NDArray[Any], n_bits: int) -> NDArray[np.bool_]:
    """Whether each has no more significant bits than this, but for a rounding in its last."""
    scaled = np.ldexp(np.frexp(numbers)[0], n_bits)
    return np.asarray(np.abs(scaled - np.rint(scaled)) <= 2.0 ** (n_bits - 53))


def looks_narrow(numbers: NDArray[Any], n_bits: int) -> NDArray[np.bool_]:
    """Whether each is as short as float32 would make it, but no round number, as any width has."""
    is_odd: NDArray[np.bool_] = np.abs(numbers - np.rint(numbers * 1024) / 1024) > 1e-9
    return fits_in(numbers, n_bits) & is_odd


def is_blank(value: Any) -> bool:
    """Whether it is None or a NaN. To the libraries, "" is text like any other."""
    return not isinstance(value, str) and is_missing(value)


def plain(category: Any) -> Any:
    """A Python value, and 3 for the 3.0 that a column with missing cells holds."""
    if isinstance(category, np.generic) and category.dtype.kind not in "mM":
        category = category.item()
    return int(category) if isinstance(category, float) and category.is_integer() else category


def objects(values: Iterable[Any]) -> NDArray[np.object_]:
    return np.fromiter(values, object)


def is_sparse(table: Any) -> bool:
    return hasattr(table, "tocsc")


class Readout:
    """The columns of whatever a step gives: an array, a frame or a sparse matrix."""

    def __init__(self, table: Any) -> None:
        if hasattr(table, "to_pandas"):  # polars
            table = table.to_pandas()
        self._table = table.tocsc() if is_sparse(table) else table

    def column(self, index: int, absent: float = 0.0) -> NDArray[Any]:
        table = self._table
        if is_sparse(table):
            stored = slice(table.indptr[index], table.indptr[index + 1])
            cells = np.full(table.shape[0], absent)
            cells[table.indices[stored]] = table.data[stored]
            return cells
        if not hasattr(table, "iloc"):
            return np.asarray(table)[:, index]
        series = table.iloc[:, index]
        is_numpy = isinstance(series.dtype, np.dtype)
        return np.asarray(series) if is_numpy else series.to_numpy(object, na_value=math.nan)
