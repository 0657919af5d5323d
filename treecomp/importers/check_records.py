"""The check's records: a telling value brought to each split, for as many as time allows."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecomp.core.build import groups_of, starts_of
from treecomp.core.flat_forest import FlatForest
from treecomp.importers.category_folding import unseen_value
from treecomp.importers.raw_columns import OBJECT, Cells, Inputs, objects
from treecomp.importers.user_rows import UserRows
from treecomp.tree import LEAF, Floats, Forest

LARGEST = 1e30  # the libraries refuse numbers that 32 bits cannot hold
_AT_A_CUT = 3  # trials: on it, just above it, and missing
_RANDOM_RECORDS = 200


class Trials(NamedTuple):
    cells: Floats  # numbers and codes: a row for each record, a column for each of `forest.used`
    n_splits_tried: int
    n_splits: int


@dataclass(frozen=True, eq=False)
class RowMaker:
    """Turns the model's numbers and codes into rows that both it and the source take."""

    forest: Forest
    inputs: Inputs

    def raw(self, index: int, cells: Floats) -> NDArray[Any]:
        feature, column = self.forest.features[index], self.inputs.columns[index]
        if feature.is_categorical:
            values = objects([*feature.categories, column.blank, unseen_value(feature)])
            return values[cells.astype(np.intp)]
        return cells

    def cells_of(self, sample: UserRows, index: int) -> NDArray[Any]:
        raw = self.inputs.columns[index]
        return sample.column(index, raw.words, raw.blank)

    def of_sample(self, sample: UserRows) -> Any:
        return self.table({i: self.cells_of(sample, i) for i in self.forest.used}, sample.shape[0])

    def table(self, cells: Cells, n_rows: int) -> Any:
        cells, columns = dict(cells), list(self.inputs.columns)
        for index in self.forest.used:
            if (feature := self.forest.features[index]).dates:  # our own estimators read those
                columns[index] = replace(columns[index], dtype=OBJECT, usual=None)
                given = cells.get(index, np.zeros(0)).tolist()
                cells[index] = objects(feature.written(e) if type(e) is float else e for e in given)
        return replace(self.inputs, columns=columns).table(cells, n_rows)


def telling_values(forest: Forest, flat: FlatForest) -> list[Floats]:
    """By used column: every code; or the numbers on and just above its cuts, in order."""
    values = [np.arange(n_codes, dtype=np.float64) for n_codes in flat.n_codes]
    splits = flat.numeric_splits
    for column, places in groups_of(flat.column[splits]):
        cuts = np.unique(flat.cut[splits[places]])
        void = forest.features[forest.used[column]].missing_range or ()
        numbers = np.concatenate((cuts, np.nextafter(cuts, np.inf), void))
        values[column] = np.unique(numbers[np.abs(numbers) < LARGEST])
    return values


def trials(forest: Forest, flat: FlatForest, accepted: list[Floats], limit: int) -> Trials:
    """`accepted` has, by used column, the values that a record may hold; NaN among them."""
    rng, splits = np.random.default_rng(0), np.flatnonzero(flat.column != LEAF)
    n_codes = flat.n_codes[flat.column[splits]].astype(np.int64)
    ends = np.cumsum(np.where(n_codes > 0, n_codes, _AT_A_CUT))
    n_all = int(ends[-1]) if len(ends) else 0
    chosen = rng.choice(n_all, min(n_all, max(limit - _RANDOM_RECORDS, limit // 2)), replace=False)
    place = np.searchsorted(ends, chosen, side="right")
    split, nth = splits[place], ends[place] - 1 - chosen
    at_cut = np.where(nth == 0, flat.cut[split], np.nextafter(flat.cut[split], np.inf))
    at_cut[nth == 2] = np.nan

    n_records = min(len(split) + _RANDOM_RECORDS, limit)
    cells = np.empty((n_records, len(accepted)))
    for column, values in enumerate(accepted):
        cells[:, column] = rng.permutation(np.resize(rng.permutation(values), n_records))
    spare = cells.copy()
    for _ in range(2):  # a missing number that suits a split may be replaced for one above it
        _steer(cells, split, forest, flat, rng)
    cells[np.arange(len(split)), flat.column[split]] = np.where(n_codes[place] > 0, nth, at_cut)
    for column, values in enumerate(accepted):
        own = cells[:, column]
        is_accepted = np.isin(own, values) | (np.isnan(own) & np.isnan(values).any())
        cells[:, column] = np.where(is_accepted, own, spare[:, column])
    return Trials(cells, len(np.unique(split)), len(splits))


def _steer(
    cells: Floats, goal: np.ndarray, forest: Forest, flat: FlatForest, rng: np.random.Generator
) -> None:
    """Changes the first records so that each reaches its goal, climbing from there to the root."""
    members = np.concatenate([*(tree.members for tree in forest.trees), [0]])
    n_members = np.concatenate([np.diff(tree.member_start) for tree in forest.trees])
    member_start = starts_of(n_members)
    is_settled = np.zeros(cells.shape, np.bool_)  # the lowest test of a category is the narrowest
    record, child = np.arange(len(goal)), goal
    while len(record := record[has_parent := flat.parent[child] >= 0]):
        child = child[has_parent]
        split = flat.parent[child]
        column, cut = flat.column[split], flat.cut[split]
        number, is_first = cells[record, column], child == flat.first_child[split]
        passes = np.where(is_first, number <= cut, number > cut)
        passes |= np.isnan(number) & (child == flat.fallback[split])
        above = np.where(cut < LARGEST, np.nextafter(cut, np.inf), np.nan)
        number = np.where(passes, number, np.where(is_first, cut, above))

        n_codes, size = flat.n_codes[column], n_members[child]
        member = members[member_start[child] + rng.integers(size.clip(min=1))]
        code = np.where(size > 0, member, n_codes - 1)
        code = np.where(is_settled[record, column], cells[record, column], code)
        cells[record, column] = np.where(n_codes > 0, code, number)
        is_settled[record, column] = True
        child = split
