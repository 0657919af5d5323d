"""What the table layer hands to training."""

from dataclasses import dataclass, replace
from typing import Any, Self

from numpy.typing import NDArray

from treecomp.features import Category, Feature
from treecomp.tree import Floats


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled rows, at least one, as typed columns."""

    features: tuple[Feature, ...]  # every column but the target and weights, in the table's order
    # By feature index, for each feature that is not ignored. Numbers are float32 or float64 with
    # NaN for missing, and may be views into the caller's array. Categories are sorted, and their
    # codes (`missing_code` too) come in the narrowest unsigned type.
    columns: dict[int, NDArray[Any]]
    target: str
    target_position: int | None
    classes: tuple[Category, ...] | None  # sorted; None for regression
    labels: NDArray[Any]  # int32 indices into `classes`, or finite float64 numbers
    weights: Floats | None = None  # finite and above zero
    notes: tuple[str, ...] = ()  # what was left out or respelled and why, a sentence each
    groups: NDArray[Any] | None = None  # codes from 0; validation holds out a group's rows together
    order: NDArray[Any] | None = None  # numbers; validation holds out the later rows

    @property
    def n_rows(self) -> int:
        return len(self.labels)

    def take(self, rows: NDArray[Any]) -> Self:
        columns = {index: column[rows] for index, column in self.columns.items()}
        by_row = {name: getattr(self, name) for name in ("labels", "weights", "groups", "order")}
        taken: Any = {name: each[rows] for name, each in by_row.items() if each is not None}
        return replace(self, columns=columns, **taken)
