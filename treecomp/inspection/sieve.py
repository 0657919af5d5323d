"""Sends whole sets of values down a tree, where the reference walk sends one record."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache, reduce

from treecomp.inspection.axes import Axis, below, lowest
from treecomp.tree import LEAF, Forest, Tree

Box = dict[str, int]  # the places that each column may take; an absent column is free


class Sieve:
    """A tree's tests as sets of places."""

    def __init__(self, forest: Forest, tree: Tree, axes: Mapping[str, Axis]) -> None:
        self.nodes = tree.lists
        used = {index: forest.features[index] for index in forest.used}
        self.axes = {index: axes[feature.name] for index, feature in used.items()}
        self._cells = {index: self.axes[index].cells(feature) for index, feature in used.items()}
        self._by_code: dict[int, dict[float | None, list[int]]] = {}
        self._blank: dict[int, int] = {}  # where a numeric column reads as missing
        self._singles: dict[int, list[tuple[int, float]]] = {}  # the single values read as numbers
        for index, feature in used.items():
            cells = list(enumerate(self._cells[index]))
            if feature.is_categorical:
                by_code = self._by_code[index] = {}
                for place, cell in cells:
                    by_code.setdefault(cell, []).append(place)
            else:
                self._blank[index] = sum(1 << place for place, cell in cells if cell is None)
                singles = cells[len(self.axes[index].highs) :]
                self._singles[index] = [
                    (place, cell) for place, cell in singles if cell is not None
                ]
        self._claimed = lru_cache(4096)(self._find_claimed)
        self._owners = cache(self._find_owners)

    def axis(self, split: int) -> Axis:
        return self.axes[self.nodes.feature[split]]

    def children(self, node: int) -> list[int]:
        """In the order that code tests them, so that rule numbers rise."""
        is_leaf = self.nodes.feature[node] == LEAF
        return [] if is_leaf else [*self.nodes.cases(node), self.nodes.fallback[node]]

    def admitted(self, child: int) -> int:
        """The places that lead to a node from its parent."""
        split = self.nodes.parent[child]
        if self.nodes.feature[split] in self._by_code:
            return self._claimed(child)
        left = self._left(split)
        return (
            left if child == self.nodes.child_start[split] else self.axis(split).everything ^ left
        )

    def narrowed(self, box: Box, child: int) -> Box:
        """The part of a box at a split that goes on to one of its children."""
        name = self.axis(self.nodes.parent[child]).name
        return box | {name: box.get(name, -1) & self.admitted(child)}

    def reached(self, split: int, box: Box) -> list[int]:
        """The children that some part of the box goes on to."""
        index = self.nodes.feature[split]
        axis = self.axes[index]
        places = box.get(axis.name, axis.everything)
        if index not in self._by_code:
            left, first = places & self._left(split), self.nodes.child_start[split]
            return [first] if left == places else [first, first + 1] if left else [first + 1]
        children, owners = [], self._owners(split)
        while places:  # by place, since a wide split may have few children that these can reach
            children.append(
                owners.get(self._cells[index][lowest(places)], self.nodes.fallback[split])
            )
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

    def walk(self, max_depth: int | None = None) -> Iterator[tuple[int, int, int]]:
        """Each node under the root, depth first: it, its depth, and what its path leaves of the
        column that its parent tests."""
        feature, starts, fallback = self.nodes.feature, self.nodes.child_start, self.nodes.fallback
        allowed = {index: axis.everything for index, axis in self.axes.items()}
        undo: list[tuple[int, int]] = []  # for each depth on the path: a column, as it was before
        stack: list[tuple[int, int, int, int | None]] = []
        node, depth = 0, 0
        while True:
            if (index := feature[node]) != LEAF and depth != max_depth:
                if index in self._by_code:  # worked out later, as a wide split's would fill memory
                    stack += [(each, depth + 1, index, None) for each in self.children(node)[::-1]]
                else:
                    left, first = allowed[index] & self._left(node), starts[node]
                    low = (first, depth + 1, index, left)
                    high = (first + 1, depth + 1, index, allowed[index] ^ left)
                    stack += (low, high) if fallback[node] == first else (high, low)
            if not stack:
                return
            node, depth, index, places = stack.pop()
            while len(undo) >= depth:
                column, before = undo.pop()
                allowed[column] = before
            if places is None:
                places = allowed[index] & self._claimed(node)
            if feature[node] != LEAF:
                undo.append((index, allowed[index]))
                allowed[index] = places
            yield node, depth, places

    def _left(self, split: int) -> int:
        index, cut = self.nodes.feature[split], self.nodes.cut[split]
        places = below(bisect_right(self.axes[index].highs, cut))
        for place, number in self._singles[index]:
            places |= (number <= cut) << place
        if self.nodes.fallback[split] == self.nodes.child_start[split]:
            return places | self._blank[index]
        return places & ~self._blank[index]

    def _find_owners(self, split: int) -> dict[float | None, int]:
        cases = self.nodes.cases(split)
        return {code: child for child in cases for code in self.nodes.members_of(child)}

    def _find_claimed(self, child: int) -> int:
        split = self.nodes.parent[child]
        by_code, is_fallback = (
            self._by_code[self.nodes.feature[split]],
            child == self.nodes.fallback[split],
        )
        codes = self._owners(split) if is_fallback else self.nodes.members_of(child)
        places = sum(1 << place for code in codes for place in by_code.get(code, ()))
        return self.axis(split).everything ^ places if is_fallback else places
