"""Records as a file is given them: each raw cell, beside what the model reads it as."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from numbers import Integral, Number
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from treecomp.features import Category, Feature, is_missing
from treecomp.support.dates import iso_text
from treecomp.tree import Floats, Ints

Raw = Category | None
AS_READ = -1  # in place of a pick, for a cell that is just the number that it is read as


class RecordColumn(NamedTuple):
    read: NDArray[Any]  # codes, or numbers before any fill or missing range
    picks: NDArray[Any]  # for each row, a place among the values, or AS_READ
    values: Sequence[Raw] = ()

    @classmethod
    def of(cls, feature: Feature, values: Sequence[Raw], picks: NDArray[Any]) -> Self:
        """Reads the cells as the reference walk does. A refused one counts as missing."""
        read = feature.code if feature.is_categorical else feature.stated_number
        return cls(np.array([*map(read, values)], np.float64)[picks], picks, values)


Part = tuple[int, Sequence[RecordColumn]]  # a number of rows, and their columns


@dataclass(frozen=True)
class Records:
    """Rows of cells. The fields are those of `RecordColumn`, with one list of values for all."""

    read: Floats
    picks: Ints
    values: list[Raw]
    starts: list[int]  # ranges of rows from one source, in which a column's cells share a type

    @classmethod
    def joined(cls, parts: Sequence[Part]) -> Self:
        starts = np.cumsum([0, *(n_rows for n_rows, _ in parts)]).tolist()
        shape = starts[-1], len(parts[0][1])
        records = cls(np.empty(shape), np.empty(shape, np.int32), [], starts)
        for start, (n_rows, columns) in zip(starts, parts, strict=False):
            for place, (read, picks, values) in enumerate(columns):
                at = slice(start, start + n_rows), place
                records.read[at] = read
                records.picks[at] = np.where(picks == AS_READ, picks, picks + len(records.values))
                records.values.extend(values)
        return records

    def __len__(self) -> int:
        return len(self.read)

    def columns(self, places: Sequence[int]) -> Self:
        return replace(self, read=self.read[:, places], picks=self.picks[:, places])

    def raw(self, row: int) -> list[Raw]:
        cells = zip(self.read[row].tolist(), self.picks[row].tolist(), strict=True)
        found = (number if pick == AS_READ else self.values[pick] for number, pick in cells)
        return [each if each == each else None for each in found]

    @property
    def n_given(self) -> NDArray[np.intp]:
        """For each row, the cells that hold something."""
        is_given = np.array([*(each is not None and each == each for each in self.values), False])
        counts: NDArray[np.intp] = np.where(
            self.picks == AS_READ, ~np.isnan(self.read), is_given[self.picks]
        ).sum(axis=1)
        return counts


def clean_column(feature: Feature, cells: Floats) -> RecordColumn:
    """Numbers or codes as tidy cells. Missing categories take turns between their two forms."""
    if feature.dates:
        numbers, picks = np.unique(cells, return_inverse=True)
        return RecordColumn.of(feature, [*map(feature.written, numbers.tolist())], picks)
    if not feature.is_categorical:
        return RecordColumn(cells, np.full(len(cells), AS_READ))
    values = [*clean_values(feature), math.nan if feature.is_numbered else ""]
    picks = cells.astype(np.int32)
    picks[1::2][picks[1::2] == feature.missing_code] = len(values) - 1
    return RecordColumn.of(feature, values, picks)


def clean_values(feature: Feature) -> list[Raw]:
    """A value for each code of a categorical column."""
    strangers = count(2) if feature.is_numbered else (f"unseen {number}" for number in count(2))
    unseen = next(each for each in strangers if feature.code(each) == feature.unseen_code)
    return [*feature.categories, None, unseen]


def portable(cell: Any) -> Raw:
    """The same cell in a type that every language has."""
    if type(cell) in (str, int, bool):
        return cell  # type: ignore[no-any-return]
    if is_missing(cell):
        return math.nan if isinstance(cell, float) else None
    if isinstance(cell, np.bool_):
        return bool(cell)
    if not isinstance(cell, Number):
        return iso_text(cell)
    exact: Any = cell  # a whole Decimal may have more digits than a float
    is_whole = isinstance(cell, Integral) or float(exact) != exact == exact // 1
    return int(exact) if is_whole else float(exact)
