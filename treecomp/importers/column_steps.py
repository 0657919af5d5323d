"""What a pipeline does to one column. Each step maps an array of values as its original would."""

import math
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treecomp.features import is_missing
from treecomp.tree import Floats

UNSEEN = object()  # stands for every category that no encoder knows
# A zero that a sparse matrix stores. It compares as zero does, but is not one that was left out.
STORED_ZERO = math.ulp(0.0)


@dataclass(frozen=True, eq=False)
class Impute:
    fill: Any
    marker: Any = None  # a value that stands for missing, as NaN does

    def __call__(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.where(_is_marked(values, self.marker), self.fill, values)


@dataclass(frozen=True, eq=False)
class Indicate:
    """1 for a missing value, else 0."""

    marker: Any = None

    def __call__(self, values: NDArray[Any]) -> Floats:
        return _is_marked(values, self.marker).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Scale:
    """Arithmetic that keeps numbers in order, rounded as the scaler rounds it."""

    operations: tuple[tuple[np.ufunc, float], ...]
    dtype: type[np.floating[Any]]
    sparse: bool

    def __call__(self, values: NDArray[Any]) -> Floats:
        scaled = values.astype(self.dtype)
        for operation, operand in self.operations:
            scaled = operation(scaled, self.dtype(operand))
        scaled = scaled.astype(np.float64)
        if self.sparse:
            scaled = np.where(scaled == 0, np.sign(values) * STORED_ZERO, scaled)
        return scaled


@dataclass(frozen=True, eq=False)
class Encode:
    """A number for each category."""

    categories: Mapping[Any, float]
    blanks: tuple[tuple[Any, float], ...]  # each spelling of missing that it met, and its number
    missing: float  # the number for a missing value, if it met none
    unseen: float
    strict: bool  # whether the original raises an error instead of giving those two

    @classmethod
    def of(
        cls,
        categories: Iterable[Any],
        numbers: Iterable[float] | None = None,
        *,
        missing: float = math.nan,
        unseen: float = math.nan,
        strict: bool = False,
    ) -> Self:
        """By default, numbers the categories from 0."""
        categories = list(categories)
        numbers = range(len(categories)) if numbers is None else numbers
        pairs = list(zip(categories, numbers, strict=True))
        blanks = tuple(pair for pair in pairs if is_missing(pair[0]))
        known = {category: number for category, number in pairs if not is_missing(category)}
        return cls(known, blanks, missing, unseen, strict)

    def knows(self, value: Any) -> bool:
        return bool(self.blanks) if is_missing(value) else value in self.categories

    def __call__(self, values: NDArray[Any]) -> Floats:
        missing = self.blanks[0][1] if self.blanks else self.missing
        numbers = [
            missing if is_missing(value) else self.categories.get(value, self.unseen)
            for value in values.tolist()
        ]
        return np.array(numbers, np.float64)


@dataclass(frozen=True, eq=False)
class Codes:
    """Categories that reach the model as their own whole numbers."""

    categories: Set[float]

    @classmethod
    def around(cls, codes: Set[int], *others: float) -> Self:
        """A model lists only the codes that it had use for, so small gaps were likely met too."""
        gaps = range(min(max(codes, default=0), 4 * len(codes) + 64))
        return cls({*codes, *gaps, *others})

    def __call__(self, values: NDArray[Any]) -> Floats:
        return np.array([math.inf if each is UNSEEN else each for each in values], np.float64)


@dataclass(frozen=True, eq=False)
class Equals:
    """One of a one-hot encoder's columns."""

    number: int

    def __call__(self, values: NDArray[Any]) -> Floats:
        return np.where(values == self.number, 1.0, 0.0)


Operation = Impute | Indicate | Scale | Encode | Codes | Equals


@dataclass(frozen=True)
class Column:
    """One of the columns that the trees are given: a raw column, after some steps."""

    raw: int
    steps: tuple[Operation, ...] = ()

    def then(self, *steps: Operation) -> "Column":
        return Column(self.raw, self.steps + steps)

    def __call__(self, values: NDArray[Any]) -> NDArray[Any]:
        for step in self.steps:
            values = step(values)
        return values

    @property
    def reader(self) -> Operation | None:
        """The step that takes in the raw value, after any imputers; None if the trees do."""
        return next((step for step in self.steps if not isinstance(step, Impute)), None)

    @property
    def markers(self) -> set[Any]:
        """The raw values that its imputers take for missing."""
        found = set()
        for step in self.steps:
            if isinstance(step, Impute | Indicate) and step.marker is not None:
                found.add(step.marker)
            if not isinstance(step, Impute):
                break
        return found


def _is_marked(values: NDArray[Any], marker: Any) -> NDArray[np.bool_]:
    marked: NDArray[np.bool_] = values != values
    return marked if marker is None else marked | (values == marker)
