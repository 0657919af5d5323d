"""Sends whole sets of values down a tree, where the reference walk sends one record."""

from bisect import bisect_right
from collections.abc import Container, Iterator, Mapping
from functools import cache, lru_cache, reduce

from treecomp.features import Feature
from treecomp.inspection.axes import Axis, Box, Cell, below, lowest
from treecomp.tree import LEAF, Forest, Tree


class AxisReading:
    """How one model reads the places of one axis. All of its trees can share it."""

    def __init__(self, feature: Feature, axis: Axis) -> None:
        self.axis, self.cells = axis, axis.cells(feature)
        self.is_categorical = feature.is_categorical
        self.by_code: dict[Cell, list[int]] = {}
        self.blank = 0  # where a numeric column reads as missing
        self.singles: list[tuple[int, float]] = []  # the single values that it reads as numbers
        for place, cell in enumerate(self.cells):
            if feature.is_categorical:
                self.by_code.setdefault(cell, []).append(place)
            elif cell is None:
                self.blank |= 1 << place
            elif place >= len(axis.highs):
                self.singles.append((place, cell))


def readings_of(forest: Forest, axes: Mapping[str, Axis]) -> dict[int, AxisReading]:
    used = {index: forest.features[index] for index in forest.used}
    return {index: AxisReading(feature, axes[feature.name]) for index, feature in used.items()}


class Sieve:
    """A tree's tests as sets of places."""

    def __init__(self, tree: Tree, readings: Mapping[int, AxisReading]) -> None:
        self.tree, self.nodes, self._readings = tree, tree.lists, readings
        self._claimed = lru_cache(4096)(self._find_claimed)
        self._owners = cache(self._find_owners)

    def axis(self, split: int) -> Axis:
        return self._readings[self.nodes.feature[split]].axis

    def children(self, split: int) -> list[int]:
        """In the order that code tests them, so that rule numbers rise."""
        return [*self.nodes.cases(split), self.nodes.fallback[split]]

    def admitted(self, child: int) -> int:
        """The places that lead to a node from its parent."""
        split = self.nodes.parent[child]
        reading = self._readings[self.nodes.feature[split]]
        if reading.is_categorical:
            return self._claimed(child)
        left = self._left(split, reading)
        return left if child == self.nodes.child_start[split] else reading.axis.everything ^ left

    def narrowed(self, box: Box, child: int) -> Box:
        """The part of a box at a split that goes on to one of its children."""
        axis = self.axis(self.nodes.parent[child])
        return box | {axis: box.get(axis, axis.everything) & self.admitted(child)}

    def reached(self, split: int, box: Box) -> list[int]:
        """The children that some part of the box goes on to."""
        reading = self._readings[self.nodes.feature[split]]
        places = box.get(reading.axis, reading.axis.everything)
        if not reading.is_categorical:
            left, first = places & self._left(split, reading), self.nodes.child_start[split]
            return [first] if left == places else [first, first + 1] if left else [first + 1]
        children, owners, fallback = [], self._owners(split), self.nodes.fallback[split]
        while places:  # by place, since a wide split may have few children that these can reach
            children.append(owners.get(reading.cells[lowest(places)], fallback))
            places ^= places & self._claimed(children[-1])
        return children

    def descend(self, node: int, box: Box) -> tuple[int, list[int]]:
        """Goes down to a leaf, or to the first split that cuts the box and the children reached."""
        while self.nodes.feature[node] != LEAF:
            children = self.reached(node, box)
            if len(children) > 1:
                return node, children
            node = children[0]
        return node, []

    def box(self, node: int, within: Box | None = None) -> Box:
        """All that the path to a node asks, with the columns in the order that it asks them."""
        path = []
        while node:
            path.append(node)
            node = self.nodes.parent[node]
        return reduce(self.narrowed, reversed(path), within or {})

    def walk(
        self, max_depth: int | None = None, only: Container[int] | None = None
    ) -> Iterator[tuple[int, int, Box]]:
        """Each node, or `only` those, depth first with its depth and box.

        It is all one box that changes, since one for each level of a long chain would fill memory.
        """
        feature, box = self.nodes.feature, Box()
        levels = [iter([0])]
        while levels:
            for node in levels[-1]:
                if only is None or node in only:
                    yield node, len(levels) - 1, box
                    if feature[node] != LEAF and len(levels) - 1 != max_depth:
                        levels.append(self._each_child(node, box))
                        break
            else:
                levels.pop()

    def _each_child(self, split: int, box: Box) -> Iterator[int]:
        """Narrows the box to each child in turn, and then puts it back."""
        reading = self._readings[self.nodes.feature[split]]
        axis, is_first_test = reading.axis, reading.axis not in box
        places = box.get(axis, axis.everything)
        if reading.is_categorical:
            for child in self.children(split):
                box[axis] = places & self._claimed(child)
                yield child
        else:
            left, first = places & self._left(split, reading), self.nodes.child_start[split]
            last = self.nodes.fallback[split]
            for child in (first + 1 if last == first else first, last):
                box[axis] = left if child == first else places ^ left
                yield child
        box[axis] = places
        if is_first_test:
            del box[axis]

    def _left(self, split: int, reading: AxisReading) -> int:
        cut = self.nodes.cut[split]
        places = below(bisect_right(reading.axis.highs, cut))
        for place, number in reading.singles:
            places |= (number <= cut) << place
        if self.nodes.fallback[split] == self.nodes.child_start[split]:
            return places | reading.blank
        return places & ~reading.blank

    def _find_owners(self, split: int) -> dict[Cell, int]:
        cases = self.nodes.cases(split)
        return {code: child for child in cases for code in self.nodes.members_of(child)}

    def _find_claimed(self, child: int) -> int:
        split = self.nodes.parent[child]
        reading = self._readings[self.nodes.feature[split]]
        is_fallback = child == self.nodes.fallback[split]
        codes = self._owners(split) if is_fallback else self.nodes.members_of(child)
        places = sum(1 << place for code in codes for place in reading.by_code.get(code, ()))
        return reading.axis.everything ^ places if is_fallback else places
