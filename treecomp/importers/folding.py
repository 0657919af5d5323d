"""Folding restates each split as a split on the raw column that its own column is made from.

Here is what it starts from and what it fills in. `number_folding` and `category_folding` do it.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treecomp.core.build import groups_of, spans
from treecomp.features import Feature
from treecomp.importers.front import Front
from treecomp.importers.pipeline_steps import Column
from treecomp.importers.source import Flags, Indices, Splits, unsupported
from treecomp.tree import LEAF, Floats


@dataclass(frozen=True, eq=False)
class Folded:
    """The tests of a `Splits`, on raw columns. A set of codes is a Python integer's bits."""

    features: list[Feature]
    accepted: NDArray[np.object_]  # by feature: the codes that the source gives an answer for
    feature: Indices
    cut: Floats
    further_cuts: dict[int, list[float]]  # where numbers change sides again, as around a bin
    is_swapped: Flags  # whether its children change places, so that the lowest numbers go left
    missing_left: Flags
    left_codes: NDArray[np.object_]

    @classmethod
    def to_fill(cls, splits: Splits, front: Front, features: list[Feature]) -> Self:
        """`features` have their names and their way of reading text; folding finds the rest."""
        return cls(
            features=features,
            accepted=np.zeros(len(features), object),
            feature=np.array([*(column.raw for column in front.columns), LEAF])[splits.column],
            cut=np.zeros(len(splits.column)),
            further_cuts={},
            is_swapped=np.zeros(len(splits.column), np.bool_),
            missing_left=splits.missing_left.copy(),
            left_codes=np.zeros(len(splits.column), object),
        )


@dataclass(frozen=True, eq=False)
class Use:
    """The splits on one of the trees' columns. Values are that column's, not the raw ones."""

    splits: Splits
    nodes: Indices
    index: int
    column: Column
    missing_range: tuple[float, float] | None

    @property
    def on_set(self) -> bool:
        return bool(self.splits.on_set[self.nodes[0]])

    @cached_property
    def by_cut(self) -> Indices:
        """Places among the nodes, in the order of their cuts."""
        return np.argsort(self.splits.cut[self.nodes])

    @cached_property
    def cuts(self) -> Floats:
        return self.splits.cut[self.nodes[self.by_cut]]

    def is_missing(self, values: Floats) -> Flags:
        if self.missing_range is None:
            return np.isnan(values)
        low, high = self.missing_range
        return np.isnan(values) | ((low <= values) & (values <= high))

    def rank(self, values: Floats) -> NDArray[np.int64]:
        """The same for two values only if every split sends them, and all between, the same way."""
        if self.on_set:
            return np.nan_to_num(values, nan=-1).astype(np.int64)
        is_past_range = values > (self.missing_range or (0, np.inf))[1]
        return np.where(self.is_missing(values), -1, self.cuts.searchsorted(values) + is_past_range)

    def go_left(self, values: Floats, part: slice = slice(None)) -> Flags:
        """A row for each split, and a column for each value."""
        splits, nodes = self.splits, self.nodes[part]
        left: Flags = values <= splits.cut[nodes, None]
        if self.on_set and len(values):
            codes, code_of_value = np.unique(np.trunc(values), return_inverse=True)
            first, stop = np.searchsorted(splits.set_node, (nodes, nodes + 1))
            listed = splits.set_code[spans(first, stop - first)]
            row = np.repeat(np.arange(len(nodes)), stop - first)
            place = np.searchsorted(codes, listed).clip(max=len(codes) - 1)
            occurs = codes[place] == listed
            held = np.zeros((len(nodes), len(codes)), np.bool_)
            held[row[occurs], place[occurs]] = True
            left = held[:, code_of_value]
        left[:, self.is_missing(values)] = splits.missing_left[nodes, None]
        return left


Uses = dict[int, list[Use]]  # by raw column


def uses_of(splits: Splits, front: Front) -> tuple[Uses, Uses]:
    """The splits on the raw columns of numbers, and on those of categories."""
    uses: Uses = defaultdict(list)
    every = np.flatnonzero(splits.column != LEAF)
    for index, places in groups_of(splits.column[every].astype(np.int32)):
        column, missing_range = front.columns[index], front.source.missing_ranges.get(index)
        uses[column.raw].append(Use(splits, every[places], index, column, missing_range))
    of_numbers: Uses = {}
    of_categories: Uses = {}
    for index, its_uses in uses.items():
        raw, kinds = front.raws[index], {use.column.reads for use in its_uses} - {"presence"}
        on_set = [splits.on_set[use.nodes] for use in its_uses]
        if ("category" in kinds and len(kinds) > 1) or any(e.any() != e.all() for e in on_set):
            raise unsupported(
                f'a model that reads column "{raw.name}" both as numbers and as categories'
            )
        is_encoded = raw.categories is not None and kinds <= {"category"}
        (of_categories if is_encoded else of_numbers)[index] = its_uses
    return of_numbers, of_categories
