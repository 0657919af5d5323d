"""Sorts all the values of a column into a few places that no test can tell apart.

A set of places is the bits of an int. Rules, explanations and differences are then exact sums in
`&` and `|`, however each model reads the column.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import compress, count

import numpy as np

from treecomp.core.build import groups_of
from treecomp.features import Category, Feature
from treecomp.inspection.conditions import Condition
from treecomp.support.errors import TreecompError
from treecomp.support.notation import MISSING_WORDS
from treecomp.support.phrases import printable
from treecomp.tree import LEAF, Floats, Forest

Cell = float | None  # a number or a code, as a model reads it; None for a missing number
Box = dict["Axis", int]  # the places that each column may take; an absent column is free


class Axis:
    """The places are ranges of numbers, then single values, then missing, and last unseen."""

    def __init__(self, readers: Sequence[Feature], cuts: Floats) -> None:
        self.name, self.dates = readers[0].name, readers[0].dates
        self.label, self.has_gaps = printable(self.name), any(r.missing_range for r in readers)
        self.lows, self.highs = _ranges(readers, cuts)
        self.values = _single_values(readers, self.highs)
        self.missing_place = len(self.highs) + self.values.index(None)
        self.size = len(self.highs) + len(self.values)
        self.everything, self.numbers = below(self.size), below(len(self.highs))
        self._categories = below(self.missing_place) ^ self.numbers
        self.missing = 1 << self.missing_place
        self.unseen = self.everything ^ below(self.missing_place + 1)  # a number has no such place
        self.condition = lru_cache(1024)(self._condition)  # a forest's trees repeat their tests

    def cells(self, reader: Feature) -> list[Cell]:
        """What a model reads at each place."""
        if reader.is_categorical or reader.missing_range:
            return [_read(reader, value) for value in [*self.highs, *self.values]]
        return [*self.highs, *(_read(reader, value) for value in self.values)]

    def stated_cells(self, reader: Feature) -> Floats:
        """The same as scoring takes them: before any fill or missing range."""
        return np.array(self.cells(replace(reader, missing_range=None, fill=None)), np.float64)

    def place(self, number: float) -> int:
        """The range that holds a number, or else the place of a missing one."""
        place = bisect_left(self.highs, number)
        low = self.lows[place]
        is_held = not math.isnan(number) and (low is None or low < number)
        return place if is_held else self.missing_place

    def _condition(self, places: int) -> Condition:
        missing, unseen = bool(places & self.missing), bool(places & self.unseen)
        last = len(self.highs)
        ranges = [
            (self.lows[first], None if stop == last else self.highs[stop - 1])
            for first, stop in runs(places & self.numbers)
        ]
        if not self._categories and not unseen:
            return Condition(self.name, tuple(ranges), (), False, missing, False, self.dates)
        inside = places & self._categories
        outside = self._categories ^ inside if unseen else 0
        negated = unseen and (not outside or outside.bit_count() + 1 < inside.bit_count())
        categories = tuple(
            value
            for first, stop in runs((outside if negated else inside) >> last)
            for value in self.values[first:stop]
            if value is not None
        )
        return Condition(self.name, tuple(ranges), categories, negated, missing, unseen)

    def example(self, places: int, near: float = math.nan) -> Category | None:
        """A raw value in one of the places: if it can be, an ordinary one, short and `near`."""
        numbers = [self._number(*each, near) for each in runs(places & self.numbers)]
        if numbers:
            number = min(numbers, key=lambda number: abs(number - near))
            return self.dates.written(number) if self.dates else number
        return self.values[lowest(places) - len(self.highs)]

    def _number(self, first: int, stop: int, near: float) -> float:
        """Rounds the nearest edge of these ranges ever more finely, until it lies within them."""
        low, high = self.lows[first], self.highs[stop - 1]
        downwards = low is None or near > high
        if math.isnan(near):  # the middle cut is the best guess at an ordinary number
            edge = self.highs[min((first + stop - 1) // 2, max(len(self.highs) - 2, 0))]
            downwards = low is None or edge > low
        else:
            edge = high if downwards or low is None else low
        edge = edge if math.isfinite(edge) else high if math.isfinite(high) else 0.0
        fewest = next((digits for digits in range(6) if round(near, digits) == near), 0)
        for digits in range(fewest, 18):
            step = 10.0**-digits * (-1 if downwards else 1)
            for number in (round(edge, digits), round(round(edge, digits) + step, digits)):
                if first <= self.place(number) < stop:
                    return int(number) if digits == 0 and abs(number) < 2**53 else number + 0.0
        return high if math.isfinite(high) or low is None else math.nextafter(low, high)


def shared_axes(forests: Sequence[Forest]) -> dict[str, Axis]:
    """An axis for each column that any of these models reads, by name."""
    readers: dict[str, list[Feature]] = {}
    cuts: dict[str, list[Floats]] = {}
    for forest in forests:
        tested = np.concatenate([tree.feature for tree in forest.trees])
        all_cuts = np.concatenate([tree.cut for tree in forest.trees])[tested != LEAF]
        for index, splits in groups_of(tested[tested != LEAF]):
            feature = forest.features[index]
            if feature not in readers.setdefault(feature.name, []):
                readers[feature.name].append(feature)
            own_cuts = np.empty(0) if feature.is_categorical else all_cuts[splits]
            cuts.setdefault(feature.name, []).append(own_cuts)
    return {name: Axis(readers[name], np.concatenate(cuts[name])) for name in readers}


def conditions_of(box: Box) -> tuple[Condition, ...]:
    return tuple([axis.condition(held) for axis, held in box.items() if held != axis.everything])


def below(place: int) -> int:
    """All the places before this one."""
    return (1 << place) - 1


def lowest(places: int) -> int:
    up_to_lowest = places ^ (places - 1)
    return up_to_lowest.bit_length() - 1


def runs(places: int) -> list[tuple[int, int]]:
    """The start and stop of each run of adjacent places."""
    found = []
    while stop := places.bit_length():  # from the top, which an int finds at once
        first = (places ^ below(stop)).bit_length()
        found.append((first, stop))
        places &= below(first)
    return found[::-1]


def _read(reader: Feature, value: Category | None) -> Cell:
    if reader.is_categorical:
        return reader.code(value)
    number = reader.number(value)
    return None if math.isnan(number) else number


def _ranges(readers: Sequence[Feature], cuts: Floats) -> tuple[list[float | None], list[float]]:
    """The bounds of each range, leaving out those that no model tells from an empty cell."""
    if all(reader.is_categorical for reader in readers):
        return [], []
    bounds = {*(cuts + 0.0).tolist(), math.inf}
    for reader in readers:
        floats = (n for n in reader.number_codes if isinstance(n, float) or abs(n) < 1e308)
        spans = [(float(each), float(each)) for each in floats]
        if reader.truncates:  # each category also takes the fractions on its side away from 0
            spans += [(math.nextafter(n - 1, n), math.nextafter(n + 1, n)) for n, _ in spans]
        for first, last in [reader.missing_range] if reader.missing_range else spans:
            bounds.update((math.nextafter(first, -math.inf), last))
    highs = sorted(bounds)
    lows: list[float | None] = [None, *highs[:-1]]
    if all(reader.missing_range and reader.fill is None for reader in readers):
        is_told = [any(_read(reader, high) is not None for reader in readers) for high in highs]
        return list(compress(lows, is_told)), list(compress(highs, is_told))
    return lows, highs


def _single_values(readers: Sequence[Feature], highs: list[float]) -> list[Category | None]:
    """One raw value for each way of being read that no range stands for."""
    if not any(reader.is_categorical for reader in readers):
        return [None]

    def is_new(text: str) -> bool:
        return not any(text in reader.listed for reader in readers)

    def is_unseen(text: str) -> bool:
        return all(each.code(text) == each.unseen_code for each in readers if each.is_categorical)

    unseen = next(filter(is_unseen, ("(unseen)" + "_" * extra for extra in count())))
    if len(readers) == 1:
        return [*readers[0].categories, None, unseen]

    # Two models may disagree on what a value is: 1 may be the text "1", and "01" may be 1.
    numbers = [number for reader in readers for number in reader.number_codes]
    texts = [str(number + 0) for number in numbers]
    respelled = [next(filter(is_new, _respellings(text))) for text in texts]
    categories = [category for reader in readers for category in reader.categories]
    # One may know a spelling that the other does not, or heed spaces and letter case.
    listed = [*(text for reader in readers for text in reader.listed), *MISSING_WORDS]
    cased = [form for text in listed for form in (text, text.upper(), text.swapcase())]
    padded = [next(filter(is_new, (text + " " * n for n in count(1)))) for text in cased]
    halves = [n + half for n in numbers if abs(n) < 2**51 for half in (0.5, -0.5)]
    found: dict[tuple[Cell, ...], int] = {}
    values = [*highs, None, unseen, *categories, *numbers, *halves, *respelled, *cased, *padded]
    for index, value in enumerate(values):
        with suppress(TreecompError):  # no model is compared on text that it refuses
            found.setdefault(tuple(_read(reader, value) for reader in readers), index)
    named = [values[index] for index in found.values() if index > len(highs) + 1]
    return [*named, None] if highs else [*named, None, unseen]


def _respellings(number: str) -> Iterator[str]:
    pad = number.rjust if number.endswith("inf") else number.zfill
    return map(pad, count(len(number) + 1))
