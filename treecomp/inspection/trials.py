"""Compares forests, whose regions are too many to list, on records derived from their trees.

A record here is a row of places, one for each axis. Agreement counts as shown only if the trees
match one by one, or if the records stand for every input.
"""

import math
from collections.abc import Iterator, Mapping
from itertools import islice, zip_longest

import numpy as np
from numpy.typing import NDArray

from treecomp.core.totals import leaf_values
from treecomp.inspection.axes import Axis, lowest, runs
from treecomp.inspection.comparison import Moves, Scorers
from treecomp.inspection.contrasts import Outcome, Region
from treecomp.inspection.overlaps import overlaps
from treecomp.inspection.placing import scoring_cells
from treecomp.inspection.sieve import Box, Sieve, meshes_of
from treecomp.tree import LEAF, Forest, Tree

Places = NDArray[np.intp]  # [record, axis]

_MOST_CELLS = 4_000_000  # records × columns
_MOST_WALKS = 200_000_000  # records × trees, to try every input
_MOST_PIECES = 50_000  # steps down the trees, to list every piece
_MOST_BOXES = 2000  # in which two trees are known to differ
_RANDOM = 10_000  # records
_FILLS = 4  # records in each box
_BROOD, _ROUNDS = 1000, 10  # of a search: the records in each round, and the rounds
_CONTENT = (
    *("values", "cut", "feature", "otherwise", "child_start", "member_start", "members"),
    *("value_start", "outputs"),
)


def try_records(old: Forest, new: Forest, axes: Mapping[str, Axis], tolerance: float) -> Outcome:
    if _is_same_sum(old, new) and _is_same_trees(old, new):
        return Outcome(None)
    search = _Search(old, new, axes, tolerance)
    boxes = search.telling_boxes()
    if not boxes and _is_same_sum(old, new):
        return Outcome(None)
    if (every := search.every_input()) is not None:
        return search.outcome(every, is_all=True)
    return search.outcome(search.searched(boxes), is_all=False)


def _is_same_sum(old: Forest, new: Forest) -> bool:
    return (old.combine, old.classes, len(old.trees)) == (new.combine, new.classes, len(new.trees))


def _is_same_trees(old: Forest, new: Forest) -> bool:
    return old.features == new.features and all(map(_is_same_tree, old.trees, new.trees))


def _is_same_tree(one: Tree, other: Tree) -> bool:
    return all(np.array_equal(getattr(one, name), getattr(other, name)) for name in _CONTENT)


class _Search:
    def __init__(self, old: Forest, new: Forest, axes: Mapping[str, Axis], tolerance: float):
        self._forests, self._axes = (old, new), axes
        self._meshes = meshes_of(old, axes), meshes_of(new, axes)
        self._scorers = Scorers(old, new, tolerance)
        self._column = {name: column for column, name in enumerate(axes)}
        self._most = max(_MOST_CELLS // (len(axes) or 1), 100)
        self._rng = np.random.default_rng(0)
        self._stated = [
            {
                index: mesh.axis.stated_cells(forest.features[index])
                for index, mesh in meshes.items()
            }
            for forest, meshes in zip(self._forests, self._meshes, strict=True)
        ]

    def telling_boxes(self) -> list[Box]:
        """Where a tree adds something else than the tree in its place. Empty only if none does."""
        old, new = self._forests
        pairs = list(zip_longest(old.trees, new.trees))
        if not (old.combine and new.combine):  # a lone tree is like none of a forest's
            pairs = [(old.trees[0], None), (None, new.trees[0]), *pairs[1:]]
        elif old.features == new.features:
            pairs = [(a, b) for a, b in pairs if not (a and b and _is_same_tree(a, b))]
        boxes: list[Box] = []
        for one, other in pairs:
            boxes += islice(self._boxes(one, other), max(_MOST_BOXES // len(pairs), 2))
            if len(boxes) >= _MOST_BOXES:
                break
        return boxes

    def _boxes(self, one: Tree | None, other: Tree | None) -> Iterator[Box]:
        sieves = [Sieve(t, m) for t, m in zip((one, other), self._meshes, strict=True) if t]
        if one and other:
            # Depth first: unrelated trees have too many broad pieces to open them all.
            found = overlaps(sieves[0], sieves[1], lambda worth, parts, _: [worth + 1] * len(parts))
            return (box for _, (a, b), box in found if one.values_of(a) != other.values_of(b))
        tree = sieves[0].tree
        leaves = np.flatnonzero(tree.feature == LEAF)
        boldest = leaves[np.argsort(-np.abs(leaf_values(tree)[leaves]), kind="stable")]
        return (box for box in map(sieves[0].box, boldest.tolist()) if all(box.values()))

    def every_input(self) -> Places | None:
        """A record for each set of inputs that no tree tells apart, if those are few enough."""
        sizes = [axis.size for axis in self._axes.values()]
        n_trees = sum(len(forest.trees) for forest in self._forests)
        if (n_records := math.prod(sizes)) <= min(self._most, _MOST_WALKS // n_trees):
            return np.indices(sizes).reshape(len(sizes), n_records).T
        if sum(tree.n_nodes for forest in self._forests for tree in forest.trees) > _MOST_PIECES:
            return None
        pairs = zip(self._forests, self._meshes, strict=True)
        sieves = [Sieve(tree, meshes) for forest, meshes in pairs for tree in forest.trees]
        pieces: list[Box] = []
        pending: list[tuple[int, int, Box]] = [(0, 0, {})]  # a tree, a node of it, and a box
        for _ in range(_MOST_PIECES):
            turn, node, box = pending.pop()
            sieve = sieves[turn]
            if children := sieve.descend(node, box)[1]:
                pending += [(turn, child, sieve.narrowed(box, child)) for child in children]
            elif turn + 1 < len(sieves):
                pending.append((turn + 1, 0, box))
            else:
                pieces.append(box)
            if not pending:
                firsts = [[lowest(each.get(name, 1)) for name in self._axes] for each in pieces]
                return np.array(firsts, np.intp)
        return None

    def searched(self, boxes: list[Box]) -> Places:
        """Random records, some within the boxes; then records bred from the most telling."""
        tried = np.concatenate((self._within(boxes), self._random(min(_RANDOM, self._most))))
        moves = self._moves(tried)
        found, size = [tried], min(_BROOD, self._most // _ROUNDS)
        best = tried[np.argsort(-moves.sizes, kind="stable")[: size // 10 + 1]]
        for _ in range(_ROUNDS):  # one column changes, and the largest shifts live on
            young = best[self._rng.integers(len(best), size=size)]
            at = np.arange(size), self._rng.integers(len(self._axes), size=size)
            young[at] = self._random(size)[at]
            brood = np.concatenate((best, young))
            best = brood[np.argsort(-self._moves(brood).sizes, kind="stable")[: len(best)]]
            found.append(young)
        if self._scorers.labels and not moves.flips.any():
            found += self._near_the_border(tried, moves, size)
        return np.concatenate(found)

    def _near_the_border(self, tried: Places, moves: Moves, size: int) -> Iterator[Places]:
        """A small shift flips a label only at the border, so this bisects its way there."""
        ones = np.argsort(-moves.sizes, kind="stable")[:size]
        others = self._rng.integers(len(tried), size=len(ones))
        is_apart = moves.old[ones] != moves.old[others]
        near, far, labels = (
            tried[ones[is_apart]],
            tried[others[is_apart]],
            moves.old[ones[is_apart]],
        )
        for _ in range(2 * _ROUNDS * bool(len(near))):
            between = near + np.rint((far - near) * self._rng.random(near.shape)).astype(np.intp)
            stays = (self._moves(between).old == labels)[:, None]
            near, far = np.where(stays, between, near), np.where(stays, far, between)
            yield between

    def _random(self, n_records: int) -> Places:
        """Few cells are missing or unseen, as in real rows."""
        ordinary = [max(axis.missing_place, 1) for axis in self._axes.values()]
        anything = [axis.size for axis in self._axes.values()]
        is_odd = self._rng.random((n_records, len(ordinary))) < 0.1
        return self._rng.integers(np.where(is_odd, anything, ordinary))

    def _within(self, boxes: list[Box]) -> Places:
        boxes = boxes[: self._most // _FILLS]
        places = self._random(len(boxes) * _FILLS)
        for number, box in enumerate(boxes):
            for name, held in box.items():
                first, stop = max(runs(held), key=lambda run: run[1] - run[0])
                rows = places[number * _FILLS : (number + 1) * _FILLS, self._column[name]]
                rows[:] = first + rows % (stop - first)
        return places

    def _moves(self, places: Places) -> Moves:
        old, new = (
            scoring_cells(
                forest,
                {
                    i: cells[places[:, self._column[forest.features[i].name]]]
                    for i, cells in stated.items()
                },
            )
            for forest, stated in zip(self._forests, self._stated, strict=True)
        )
        return self._scorers.moves((old, new), len(places))

    def outcome(self, places: Places, is_all: bool) -> Outcome:
        moves, scorers = self._moves(places), self._scorers

        def region(row: int) -> Region:
            cells = zip(self._axes.items(), places[row].tolist(), strict=True)
            example = {name: axis.example(1 << place) for (name, axis), place in cells}
            return Region(None, None, *scorers.answers(moves, row), (), example)

        # One example of each change of label: the one with the fewest missing or unseen cells.
        oddness = (places >= [axis.missing_place for axis in self._axes.values()]).sum(axis=1)
        flipped = np.flatnonzero(moves.flips)
        flipped = flipped[np.lexsort((-moves.sizes[flipped], oddness[flipped]))]
        if all(forest.classes for forest in self._forests):
            kinds = moves.old[flipped] * len(scorers.labels) + moves.new[flipped]
            flipped = flipped[np.sort(np.unique(kinds, return_index=True)[1])]
        else:
            flipped = flipped[:1]
        furthest = int(np.lexsort((oddness, -moves.sizes))[0])
        is_shifted = moves.sizes[furthest] > scorers.tolerance
        return Outcome(
            None if is_all else len(places),
            [region(row) for row in flipped.tolist()],
            scorers.shift(moves, furthest) if is_shifted else None,
            region(furthest) if is_shifted else None,
        )
