"""The rows that a user gives to `convert`, from which it learns what a model does not record."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from treecomp.features import spelled_number
from treecomp.importers.raw_columns import Readout, is_blank, is_sparse, objects, plain
from treecomp.support.errors import TreecompError, no_such
from treecomp.support.notation import MISSING_WORDS

ROWS_FOR_TYPES = 2000
_BLANKS = {*MISSING_WORDS, ""} - {"?"}  # what pandas reads as missing


class _Loose(NamedTuple):
    """A column of a table that no source takes as it is, such as a file."""

    cells: NDArray[Any]
    category_type: NDArray[Any] | None = None


@dataclass(frozen=True, eq=False)
class UserRows:
    rows: Any  # a pandas frame, an array or a sparse matrix; None if the columns are loose
    names: Sequence[str] | None
    shape: tuple[int, int]
    loose: Sequence[_Loose] = ()
    is_text: bool = False  # whether it comes from a file that knows no types

    @classmethod
    def of(cls, data: Any) -> Self:
        if isinstance(data, list) and data and isinstance(data[0], list | tuple):
            has_text = any(each is None or isinstance(each, str) for row in data for each in row)
            data = np.array(data, object if has_text else None)
        if hasattr(data, "iloc") and data.ndim == 2:
            sample = cls(data, [str(name) for name in data.columns], data.shape)
        elif is_sparse(data) or (isinstance(data, np.ndarray) and data.ndim == 2):
            sample = cls(data.tocsr() if is_sparse(data) else data, None, data.shape)
        else:
            sample = cls._of_table(data)
        if not sample.shape[0]:
            raise TreecompError("data has no rows")
        return sample

    @classmethod
    def _of_table(cls, data: Any) -> Self:
        import pyarrow as pa
        from pyarrow import parquet

        from treecomp.tables.sources import open_table, raw_columns

        is_path = isinstance(data, str | os.PathLike)
        with open_table(data, {}) as table:
            # Arrow's own tables keep the types of numbers and the order of categories.
            if is_path and os.fspath(data).lower().endswith(".parquet"):
                data = parquet.read_table(data)
            if hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns"):
                columns, is_path = list(map(_from_arrow, pa.table(data).columns)), False
            else:
                lists = raw_columns(table, range(len(table.names)))[0]
                columns = [_Loose(objects(each)) for each in lists]
        shape = len(columns[0].cells) if columns else 0, len(columns)
        return cls(None, table.names if table.has_names else None, shape, columns, is_path)

    @property
    def leaves_zeros_out(self) -> bool:
        return is_sparse(self.rows) and bool(self.rows.data.all())

    def after(self, transformers: list[Any]) -> Self | None:
        """The first rows, as these steps give them, if they are in a form that steps take."""
        if not transformers or self.loose:
            return None if transformers else self
        rows = self.rows[:ROWS_FOR_TYPES].copy()
        try:
            for transformer in transformers:
                rows = transformer.transform(rows)
        except (ValueError, TypeError, KeyError) as error:
            raise TreecompError(f"the pipeline does not take the rows of data: {error}") from error
        return self.of(rows)

    @cached_property
    def _readout(self) -> Readout:
        return Readout(self.rows)

    def for_columns(self, names: Sequence[str], by_name: bool) -> Self:
        """Just these columns, in this order. LightGBM saves "a b" as "a_b"."""
        own = self.names or ()
        places = {name.replace(" ", "_"): place for place, name in enumerate(own)}
        places |= {name: place for place, name in enumerate(own)}
        if own and all(name in places for name in names):
            chosen = [places[name] for name in names]
            return replace(
                self,
                rows=None if self.loose else self.rows.iloc[:, chosen],
                names=[own[place] for place in chosen],
                shape=(self.shape[0], len(chosen)),
                loose=[self.loose[place] for place in chosen if self.loose],
            )
        if own and by_name:
            lacking = next(name for name in names if name not in places)
            raise TreecompError(f"data: {no_such('column', lacking, own)}")
        if self.shape[1] != len(names):
            raise TreecompError(
                f"data has {self.shape[1]:,} columns, but the model takes {len(names):,}; "
                "give just those, in its order"
            )
        return self

    def column(self, index: int, words: Sequence[str] = (), blank: Any = math.nan) -> NDArray[Any]:
        """Its cells. Loose ones are typed as pandas would, unless `words` shows them to be text."""
        if not self.loose:
            return self._readout.column(index)
        if (cells := self.loose[index].cells).dtype != object:
            return cells
        values = {each: blank if each is None else each for each in cells.tolist()}
        if self.is_text:
            texts = {each for each in values if isinstance(each, str)}
            blanks = {each for each in texts - {*words} if each.strip().lower() in _BLANKS}
            numbers = {each: spelled_number(each) for each in texts - blanks}
            values |= dict.fromkeys(blanks, blank)
            if not words and None not in numbers.values():
                values |= numbers
        cells = objects(values.get(each, each) for each in cells.tolist())
        is_numeric = all(isinstance(each, int | float) for each in values.values())
        return np.array(cells.tolist()) if is_numeric else cells

    def dtype(self, index: int) -> np.dtype[Any]:
        is_array = not (self.loose or self.names)
        return np.dtype(self.rows.dtype) if is_array else self.column(index).dtype

    def distinct(self, index: int) -> list[Any]:
        """Its values, but for the missing ones."""
        cells = self.column(index)
        values = dict.fromkeys(cells.tolist()) if cells.dtype == object else np.unique(cells)
        return [plain(each) for each in values if not is_blank(each)]

    def category_type(self, index: int) -> NDArray[Any] | None:
        """The categories in the order of their codes, if the column has such a type."""
        if self.loose:
            return self.loose[index].category_type
        dtype = self.rows.iloc[:, index].dtype if self.names else None
        return dtype.categories.to_numpy() if hasattr(dtype, "categories") else None  # type: ignore[union-attr]


def _from_arrow(column: Any) -> _Loose:
    if not hasattr(column.type, "index_type"):
        return _Loose(column.to_numpy())
    column = column.combine_chunks()
    return _Loose(objects(column.to_pylist()), column.dictionary.to_numpy(zero_copy_only=False))
