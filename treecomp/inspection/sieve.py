"""Sends whole sets of values down a tree, where the reference walk sends one record."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache, reduce

from treecomp.features import Feature
from treecomp.inspection.axes import Axis, Cell, below, lowest
from treecomp.support.phrases import printable
from treecomp.tree import LEAF, Forest, Tree

Box = dict[str, int]  # the places that each column may take; an absent column is free


class Mesh:
    """How one model reads the places of one axis. All of its trees can share it."""

    def __init__(self, feature: Feature, axis: Axis) -> None:
        self.axis, self.cells = axis, axis.cells(feature)
        self.is_categorical = feature.is_categorical
        is_plain = not (feature.is_categorical or feature.missing_range or feature.dates)
        self.plain_name = printable(feature.name) if is_plain else None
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


def meshes_of(forest: Forest, axes: Mapping[str, Axis]) -> dict[int, Mesh]:
    used = {index: forest.features[index] for index in forest.used}
    return {index: Mesh(feature, axes[feature.name]) for index, feature in used.items()}


class Sieve:
    """A tree's tests as sets of places."""

    def __init__(self, tree: Tree, meshes: Mapping[int, Mesh]) -> None:
        self.tree, self.nodes, self.meshes = tree, tree.lists, meshes
        self._claimed = lru_cache(4096)(self._find_claimed)
        self._owners = cache(self._find_owners)

    def axis(self, split: int) -> Axis:
        return self.meshes[self.nodes.feature[split]].axis

    def children(self, node: int) -> list[int]:
        """In the order that code tests them, so that rule numbers rise."""
        is_leaf = self.nodes.feature[node] == LEAF
        return [] if is_leaf else [*self.nodes.cases(node), self.nodes.fallback[node]]

    def admitted(self, child: int) -> int:
        """The places that lead to a node from its parent."""
        split = self.nodes.parent[child]
        mesh = self.meshes[self.nodes.feature[split]]
        if mesh.is_categorical:
            return self._claimed(child)
        left = self._left(split, mesh)
        return left if child == self.nodes.child_start[split] else mesh.axis.everything ^ left

    def narrowed(self, box: Box, child: int) -> Box:
        """The part of a box at a split that goes on to one of its children."""
        name = self.axis(self.nodes.parent[child]).name
        return box | {name: box.get(name, -1) & self.admitted(child)}

    def reached(self, split: int, box: Box) -> list[int]:
        """The children that some part of the box goes on to."""
        mesh = self.meshes[self.nodes.feature[split]]
        places = box.get(mesh.axis.name, mesh.axis.everything)
        if not mesh.is_categorical:
            left, first = places & self._left(split, mesh), self.nodes.child_start[split]
            return [first] if left == places else [first, first + 1] if left else [first + 1]
        children, owners, fallback = [], self._owners(split), self.nodes.fallback[split]
        while places:  # by place, since a wide split may have few children that these can reach
            children.append(owners.get(mesh.cells[lowest(places)], fallback))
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
        tested = set(feature) - {LEAF}
        allowed = {index: self.meshes[index].axis.everything for index in tested}
        undo: list[tuple[int, int]] = []  # for each depth on the path: a column, as it was before
        stack: list[tuple[int, int, int, int | None]] = []
        node, depth = 0, 0
        while True:
            if (index := feature[node]) != LEAF and depth != max_depth:
                mesh = self.meshes[index]
                if mesh.is_categorical:  # worked out later, as a wide split's would fill memory
                    stack += [(each, depth + 1, index, None) for each in self.children(node)[::-1]]
                else:
                    left, first = allowed[index] & self._left(node, mesh), starts[node]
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

    def _left(self, split: int, mesh: Mesh) -> int:
        cut = self.nodes.cut[split]
        places = below(bisect_right(mesh.axis.highs, cut))
        for place, number in mesh.singles:
            places |= (number <= cut) << place
        if self.nodes.fallback[split] == self.nodes.child_start[split]:
            return places | mesh.blank
        return places & ~mesh.blank

    def _find_owners(self, split: int) -> dict[Cell, int]:
        cases = self.nodes.cases(split)
        return {code: child for child in cases for code in self.nodes.members_of(child)}

    def _find_claimed(self, child: int) -> int:
        split = self.nodes.parent[child]
        mesh = self.meshes[self.nodes.feature[split]]
        is_fallback = child == self.nodes.fallback[split]
        codes = self._owners(split) if is_fallback else self.nodes.members_of(child)
        places = sum(1 << place for code in codes for place in mesh.by_code.get(code, ()))
        return mesh.axis.everything ^ places if is_fallback else places
