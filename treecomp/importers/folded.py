"""The splits on one of the trees' columns, and what they become on the raw column."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from treecomp.core.build import spans
from treecomp.features import Feature
from treecomp.importers.pipelines import Column
from treecomp.importers.source import Flags, Indices, Splits
from treecomp.tree import Floats


@dataclass(frozen=True, eq=False)
class Folded:
    """The tests of a `Splits`, on raw columns. A set of codes is a Python integer's bits."""

    features: list[Feature]
    accepted: NDArray[np.object_]  # by feature: the codes that the source gives an answer for
    feature: Indices
    cut: Floats
    further_cuts: dict[int, list[float]]  # where numbers change sides again, as around a bin
    left: Indices
    right: Indices
    missing_left: Flags
    left_codes: NDArray[np.object_]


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
