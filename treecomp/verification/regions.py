"""The sets of records that reach a node, and a simple record from each."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from treecomp.core.cuts import floor_float32
from treecomp.features import Feature
from treecomp.tree import Ints, Tree

# By feature index. For a number: (least, greatest, whether it may be missing). For a category: a
# bit for each code allowed. A feature that is absent may hold anything.
Region = dict[int, Any]
Record = dict[int, float]  # numbers and codes by feature index; an absent one is blank

_NO_NUMBER = (math.inf, -math.inf)


class Domain:
    """The values that a file can be given, and the floats that it compares."""

    def __init__(
        self, features: tuple[Feature, ...], number_type: str, refuses_unseen: bool
    ) -> None:
        self.features = counted_dates(features)
        self._type, self._refuses_unseen = np.dtype(number_type).type, refuses_unseen
        self._spans = [_span(each) for each in features]
        if is_whole := np.issubdtype(self._type, np.integer):
            most, self._type = float(np.iinfo(number_type).max), np.float64
            self._spans = [(max(low, -most), min(high, most)) for low, high in self._spans]
        # By feature index, with a spare place for LEAF: whether it holds only whole numbers.
        self._steps_by_one = np.array([*(is_whole or bool(each.dates) for each in features), False])

    def floor(self, index: int | Ints, numbers: ArrayLike) -> Any:
        """For each number, the greatest value of a feature that is not above it."""
        numbers = np.where(self._steps_by_one[index], np.floor(numbers), numbers)
        return (floor_float32(numbers) if self._type is np.float32 else numbers).tolist()

    def next(self, index: int | Ints, numbers: ArrayLike, towards: float) -> Any:
        with np.errstate(all="ignore"):
            beside = np.nextafter(np.asarray(numbers, self._type), self._type(towards))
        whole = np.ceil(beside) if towards > 0 else np.floor(beside)
        return np.where(self._steps_by_one[index], whole, beside).tolist()

    @cached_property
    def whole(self) -> list[Any]:
        """For each feature, all that it can bring to a split."""
        return [
            self._codes(each) if each.is_categorical else (*span, self._may_be_missing(index))
            for index, (each, span) in enumerate(zip(self.features, self._spans, strict=True))
        ]

    def _codes(self, feature: Feature) -> int:
        up_to_missing = (1 << feature.missing_code) - 1 | 1 << feature.blank_code
        return up_to_missing | (not self._refuses_unseen) << feature.unseen_code

    def holds_number(self, index: int, least: float, greatest: float) -> bool:
        void = self.features[index].missing_range
        return least <= greatest and not (void and void[0] <= least and greatest <= void[1])

    def range_ends(self, index: int) -> list[float]:
        """The floats at each end of a feature's missing range, inside and outside it."""
        void = self.features[index].missing_range
        if not void:
            return []
        low, high = -self.floor(index, -void[0]), self.floor(index, void[1])
        return [low, high, self.next(index, low, -math.inf), self.next(index, high, math.inf)]

    def simplest(self, region: Region) -> Record:
        """A record with as many cells missing as the region allows, and whole numbers if it can."""
        record: Record = {}
        for index, allowed in region.items():
            feature = self.features[index]
            if feature.is_categorical:
                if not allowed >> feature.blank_code & 1:
                    record[index] = (allowed & -allowed).bit_length() - 1
            elif not allowed[2]:
                record[index] = self._plain_number(index, allowed[0], allowed[1])
            elif feature.fill is not None:
                record[index] = self.range_ends(index)[0]
        return record

    def _plain_number(self, index: int, least: float, greatest: float) -> float:
        nearest = min(max(0.0, least), greatest)
        if not math.isinf(nearest):
            whole = float(math.ceil(nearest) if nearest > 0 else math.floor(nearest))
            nearest = whole if least <= whole <= greatest else nearest
        return next(n for n in (nearest, least, greatest) if self.holds_number(index, n, n))

    def _may_be_missing(self, index: int) -> bool:
        """With a fill, only a cell in the missing range reads as missing."""
        fill, void = self.features[index].fill, self.features[index].missing_range
        return fill is None or not void or self.floor(index, void[1]) >= void[0]


def counted_dates(features: Iterable[Feature]) -> tuple[Feature, ...]:
    """Features that take a date as the number that it has been read as."""
    return tuple(replace(each, dates=None) if each.dates else each for each in features)


def _span(feature: Feature) -> tuple[float, float]:
    """The least and the greatest number that a cell can state."""
    if not feature.dates:
        return -math.inf, math.inf
    first, last = (feature.number(feature.written(end)) for end in (-1e300, 1e300))
    return first, last


class Regions:
    """Narrows regions along one tree's branches."""

    def __init__(self, tree: Tree, domain: Domain) -> None:
        self.domain, lists = domain, tree.lists
        self.feature, self.first, self.last = lists.feature, lists.child_start, lists.fallback
        self.children, self.cases, self.members_of = lists.children, lists.cases, lists.members_of
        # By numeric split: the greatest float that goes low, and the next one up.
        self.low: list[float] = domain.floor(tree.feature, tree.cut)
        self.high: list[float] = domain.next(tree.feature, self.low, math.inf)
        self._masks: dict[int, int] = {}

    def narrowed(self, region: Region, split: int, child: int) -> Region | None:
        """The part of a region that takes a branch, or None if no record can."""
        index = self.feature[split]
        allowed = region.get(index) or self.domain.whole[index]
        if isinstance(allowed, int):
            allowed &= self._mask(split, child)
            return {**region, index: allowed} if allowed else None
        least, greatest, may_be_missing = allowed
        low, high = self.low[split], self.high[split]
        if child == self.first[split]:
            greatest = min(greatest, low)
        else:
            least, greatest = (max(least, high), greatest) if low < high else _NO_NUMBER
        may_be_missing = may_be_missing and child == self.last[split]
        if may_be_missing or self.domain.holds_number(index, least, greatest):
            return {**region, index: (least, greatest, may_be_missing)}
        return None

    def branches(self, region: Region, split: int) -> Iterator[tuple[int, Region]]:
        for child in self.children(split):
            if (narrowed := self.narrowed(region, split, child)) is not None:
                yield child, narrowed

    def reachable(self) -> Iterator[tuple[int, Region]]:
        """Each node that some record reaches, with all the records that do."""
        pending: list[Iterator[tuple[int, Region]]] = [iter([(0, {})])]
        while pending:
            if (found := next(pending[-1], None)) is None:
                pending.pop()
            else:
                yield found
                pending.append(self.branches(found[1], found[0]))

    def _mask(self, split: int, child: int) -> int:
        if child in self._masks:
            return self._masks[child]
        is_fallback = child == self.last[split]
        owners = self.cases(split) if is_fallback else [child]
        codes = [code for owner in owners for code in self.members_of(owner)]
        if len(codes) == 1 and not is_fallback:  # kept, these would take quadratic memory
            return 1 << codes[0]
        bits = np.packbits(np.bincount(codes).astype(np.bool_), bitorder="little")
        mask = int.from_bytes(bits.tobytes(), "little")
        return self._masks.setdefault(child, ~mask if is_fallback else mask)
