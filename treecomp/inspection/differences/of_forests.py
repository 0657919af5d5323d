"""Compares forests, whose regions are too many to list, on records derived from their trees.

A record here is a row of places, one for each axis. Agreement counts as shown only if the trees
match one by one, or if the records stand for every input.
"""

import math
from collections.abc import Iterator
from itertools import islice, zip_longest

import numpy as np
from numpy.typing import NDArray

from treecomp.core.totals import leaf_values
from treecomp.inspection.axes import Box, lowest, runs, shared_axes
from treecomp.inspection.differences.moves import Moves, moves_of
from treecomp.inspection.differences.of_trees import overlaps
from treecomp.inspection.differences.result import Criteria, Outcome, Region
from treecomp.inspection.sieve import Sieve, readings_of
from treecomp.scoring.predictor import Predictor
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


def compare_forests(old: Forest, new: Forest, criteria: Criteria) -> Outcome:
    trial = _Trial(old, new, criteria)
    boxes = trial.telling_boxes()
    if not boxes and (old.combine, old.classes) == (new.combine, new.classes):
        return Outcome(None)
    if (every := trial.every_input()) is None:
        trial.search(boxes)
    else:
        trial.score(every)
    return trial.outcome(is_all=every is not None)


def _is_same_tree(one: Tree, other: Tree) -> bool:
    return all(np.array_equal(getattr(one, name), getattr(other, name)) for name in _CONTENT)


class _Trial:
    """Derives records, and keeps all that it has scored."""

    def __init__(self, old: Forest, new: Forest, criteria: Criteria) -> None:
        axes = shared_axes([old, new])
        self._forests, self._terms, self._axes = (old, new), criteria, list(axes.values())
        self._readings = readings_of(old, axes), readings_of(new, axes)
        self._predictors = Predictor(old), Predictor(new)
        self._column = {axis: column for column, axis in enumerate(self._axes)}
        self._most = max(_MOST_CELLS // (len(axes) or 1), 100)
        self._rng = np.random.default_rng(0)
        self._scored: list[tuple[Places, Moves]] = []
        # For each model and feature: its column of places, and the cell at each place.
        self._cells = [
            {i: (self._column[r.axis], r.axis.stated_cells(f.features[i])) for i, r in own.items()}
            for f, own in zip(self._forests, self._readings, strict=True)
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
            boxes += islice(self._boxes(one, other), max(_MOST_BOXES // len(pairs), 4))
            if len(boxes) >= _MOST_BOXES:
                break
        return boxes

    def _boxes(self, one: Tree | None, other: Tree | None) -> Iterator[Box]:
        sieves = [Sieve(t, own) for t, own in zip((one, other), self._readings, strict=True) if t]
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
        sizes = [axis.size for axis in self._axes]
        trees = [
            (t, own) for f, own in zip(self._forests, self._readings, strict=True) for t in f.trees
        ]
        if (n_records := math.prod(sizes)) <= min(self._most, _MOST_WALKS // len(trees)):
            return np.indices(sizes).reshape(len(sizes), n_records).T
        if sum(tree.n_nodes for tree, _ in trees) > _MOST_PIECES:
            return None
        sieves, records = [Sieve(*each) for each in trees], []
        pending: list[tuple[int, int, Box]] = [(0, 0, {})]  # a tree, a node of it, and a box
        for _ in range(_MOST_PIECES):
            turn, node, box = pending.pop()
            if children := sieves[turn].descend(node, box)[1]:
                pending += [(turn, child, sieves[turn].narrowed(box, child)) for child in children]
            elif turn + 1 < len(sieves):
                pending.append((turn + 1, 0, box))
            else:
                records.append(box)
            if not pending:
                return np.array([[lowest(box.get(a, 1)) for a in self._axes] for box in records])
        return None

    def search(self, boxes: list[Box]) -> None:
        """Random records, some within the boxes; then records bred from the most telling."""
        tried = np.concatenate((self._within(boxes), self._random(min(_RANDOM, self._most))))
        moves, size = self.score(tried), min(_BROOD, self._most // _ROUNDS)
        brood, shifts = tried, moves.sizes
        for _ in range(_ROUNDS):
            # The largest shifts live on, and one column changes in their young.
            best = np.argsort(-shifts, kind="stable")[: size // 10 + 1]
            young = brood[best[self._rng.integers(len(best), size=size)]]
            at = np.arange(size), self._rng.integers(len(self._axes), size=size)
            young[at] = self._random(size)[at]
            brood = np.concatenate((brood[best], young))
            shifts = np.concatenate((shifts[best], self.score(young).sizes))
        if self._forests[0].classes and not moves.flips.any():
            self._approach_border(tried, moves, size)

    def _approach_border(self, tried: Places, moves: Moves, size: int) -> None:
        """A small shift flips a label only at the border, so this bisects its way there."""
        ones = np.argsort(-moves.sizes, kind="stable")[:size]
        others = self._rng.integers(len(tried), size=len(ones))
        is_apart = moves.old[ones] != moves.old[others]
        near, far = tried[ones[is_apart]], tried[others[is_apart]]
        for _ in range(2 * _ROUNDS if len(near) else 0):
            between = near + np.rint((far - near) * self._rng.random(near.shape)).astype(np.intp)
            stays = (self.score(between).old == moves.old[ones[is_apart]])[:, None]
            near, far = np.where(stays, between, near), np.where(stays, far, between)

    def _random(self, n_records: int) -> Places:
        """Few cells are missing or unseen, as in real rows."""
        ordinary = [max(axis.missing_place, 1) for axis in self._axes]
        is_odd = self._rng.random((n_records, len(ordinary))) < 0.1
        return self._rng.integers(np.where(is_odd, [axis.size for axis in self._axes], ordinary))

    def _within(self, boxes: list[Box]) -> Places:
        boxes = boxes[: self._most // _FILLS]
        places = self._random(len(boxes) * _FILLS)
        for number, box in enumerate(boxes):
            for axis, held in box.items():
                first, stop = max(runs(held), key=lambda run: run[1] - run[0])
                rows = places[number * _FILLS : (number + 1) * _FILLS, self._column[axis]]
                rows[:] = first + rows % (stop - first)
        return places

    def score(self, places: Places) -> Moves:
        sides = [
            (predictor, {index: cells[places[:, column]] for index, (column, cells) in own.items()})
            for predictor, own in zip(self._predictors, self._cells, strict=True)
        ]
        moves = moves_of(sides, len(places), self._terms.tolerance)
        self._scored.append((places, moves))
        return moves

    def outcome(self, is_all: bool) -> Outcome:
        batches, their_moves = zip(*self._scored, strict=True)
        places = np.concatenate(batches)
        moves = Moves(*map(np.concatenate, zip(*their_moves, strict=True)))

        def region(row: int) -> Region:
            cells = zip(self._axes, places[row].tolist(), strict=True)
            example = {axis.name: axis.example(1 << place) for axis, place in cells}
            return Region(None, None, *moves.answers(row), (), example)

        # One example of each change of label: the one with the fewest missing or unseen cells.
        oddness = (places >= [axis.missing_place for axis in self._axes]).sum(axis=1)
        flipped = np.flatnonzero(moves.flips)
        flipped = flipped[np.lexsort((-moves.sizes[flipped], oddness[flipped]))]
        firsts: dict[object, int] = {}
        for row in flipped[: None if all(f.classes for f in self._forests) else 1].tolist():
            firsts.setdefault(moves.answers(row), row)
        tried, regions = None if is_all else len(places), list(map(region, firsts.values()))
        furthest = int(np.lexsort((oddness, -moves.sizes))[0])
        if self._terms.labels_only or moves.sizes[furthest] <= self._terms.tolerance:
            return Outcome(tried, regions)
        return Outcome(tried, regions, moves.shift(furthest), region(furthest))
