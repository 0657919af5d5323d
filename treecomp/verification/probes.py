"""Derives the records that would show any one mistake in a file's branches."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from treecomp.codegen.program import Program
from treecomp.codegen.walks import Walk
from treecomp.tree import LEAF, Floats, Forest
from treecomp.verification.regions import Domain, Record, Region, Regions

_SEARCH_STEPS = 20_000  # for one probe; only subtrees that are large and alike need so many
_ONLY_MISSING = (math.inf, -math.inf, True)
_MIXED = -1  # in place of an answer, for a node whose leaves differ


@dataclass(frozen=True)
class Derived:
    cells: Floats  # a row for each record, and a column for each of `forest.used`
    n_reachable: int  # leaves
    n_covered: int
    # The row and column of each cell that was put there to decide an answer, once for each value.
    deciding: list[tuple[int, int]]
    chance: float  # the share of the records that was kept


def derive(program: Program, sample: int | None = None) -> Derived:
    """With `sample`, about that many of the records, chosen at random with a fixed seed."""
    forest = program.forest
    domain = Domain(forest.features, program.number_type, program.refuses)
    walks = [walk for walk in program.walks if walk.gives != "rule"]
    expected = sum(tree.n_leaves for tree in forest.trees)
    expected += sum(2 * walk.tree.n_nodes + len(walk.tree.members) for walk in walks)
    chance, rng = (sample or math.inf) / expected, random.Random(0)

    records: list[Record] = [{}]
    n_reachable = n_covered = 0
    for tree in forest.trees:
        regions = Regions(tree, domain)
        for node, region in regions.reachable():
            if regions.feature[node] == LEAF:
                n_reachable += 1
                if rng.random() < chance:
                    n_covered += 1
                    records.append(domain.simplest(region))
    deciding: dict[tuple[int, float | None], int] = {}  # a feature and its value, and a record
    for walk in walks:
        prober = _Prober(walk, domain)
        for node, region in prober.reachable():
            for value, right, wrong in prober.probes(node) if prober.feature[node] != LEAF else ():
                if (
                    rng.random() < chance
                    and (found := prober.record(region, node, value, right, wrong)) is not None
                ):
                    deciding.setdefault(
                        (prober.feature[node], value if value == value else None), len(records)
                    )
                    records.append(found)
    for index in program.used:  # on their own, in case one is refused off the record's path
        if (feature := forest.features[index]).is_categorical:
            known = range(feature.unseen_code * program.refuses)
            for code in (feature.unseen_code, *(each for each in known if rng.random() < chance)):
                deciding.setdefault((index, code), len(records))
                records.append({index: code})
    cells, rows = _cells(records, forest)
    place = {index: position for position, index in enumerate(forest.used)}
    cells_at = [(rows[record], place[index]) for (index, _), record in deciding.items()]
    return Derived(cells, n_reachable, n_covered, cells_at, chance)


def _cells(records: list[Record], forest: Forest) -> tuple[Floats, list[int]]:
    """The distinct records, and the row of each."""
    features, used = forest.features, forest.used
    place = {index: position for position, index in enumerate(used)}
    blank = [features[i].blank_code if features[i].is_categorical else math.nan for i in used]
    distinct: dict[frozenset[tuple[int, float]], int] = {}
    row_of = [distinct.setdefault(frozenset(each.items()), len(distinct)) for each in records]
    cells = np.tile(np.array(blank, np.float64), (len(distinct), 1))
    rows = np.repeat(np.arange(len(distinct)), [len(record) for record in distinct])
    columns = np.array([place[index] for record in distinct for index, _ in record], np.intp)
    cells[rows, columns] = [value for record in distinct for _, value in record]
    return cells, row_of


class _Prober(Regions):
    """A value on a cut shows nothing unless the branch that it must not take answers otherwise.

    So each probe names that wrong branch, and the rest of its record is chosen to tell them apart.
    """

    def __init__(self, walk: Walk, domain: Domain) -> None:
        super().__init__(walk.tree, domain)
        numbers: dict[object, int] = {}
        self._answer = [numbers.setdefault(answer, len(numbers)) for answer in walk.answers]
        for node in reversed(range(len(self._answer))):
            if below := {self._answer[child] for child in self.children(node)}:
                self._answer[node] = below.pop() if len(below) == 1 else _MIXED

    def probes(self, split: int) -> Iterator[tuple[float, int, int]]:
        """Each raw value to bring to a split, its right branch, and a wrong one."""
        index, last = self.feature[split], self.last[split]
        feature, children = self.domain.features[index], self.children(split)
        if feature.is_categorical:
            cases = self.cases(split)
            listed = {code: child for child in cases for code in self.members_of(child)}
            yield from ((code, child, last) for code, child in listed.items())
            yield from ((code, last, cases[0]) for code in self.members_of(last))
            for code in {feature.missing_code, feature.unseen_code} - listed.keys():
                yield from ((code, last, child) for child in cases)
            return
        low, high = self.low[split], self.high[split]
        below = self.domain.next(index, low, -math.inf)
        for value in (low, high, below, math.nan, *self.domain.range_ends(index)):
            number = feature.number(value)
            right = children[0] if number <= low else children[1] if number > low else last
            yield value, right, sum(children) - right

    def record(
        self, region: Region, split: int, value: float, right: int, wrong: int
    ) -> Record | None:
        """None if the value cannot come to the split."""
        index = self.feature[split]
        feature = self.domain.features[index]
        allowed = region.get(index) or self.domain.whole[index]
        if feature.is_categorical:
            pinned: object = allowed & 1 << int(value)
        elif math.isnan(number := feature.number(value)):
            pinned = allowed[2] and _ONLY_MISSING
        else:
            pinned = allowed[0] <= number <= allowed[1] and (number, number, False)
        if not pinned:
            return None
        region = {**region, index: pinned}
        telling = self._telling(region, right, wrong) or region
        del telling[index]
        record = self.domain.simplest(telling)
        if value == value and not (feature.is_categorical and value == feature.blank_code):
            record[index] = value
        return record

    def _telling(self, region: Region, right: int, wrong: int) -> Region | None:
        """A part of the region in which two subtrees give different answers."""
        pending = [iter([(right, wrong, region)])]
        for _ in range(_SEARCH_STEPS):
            if not pending:
                break
            if (found := next(pending[-1], None)) is None:
                pending.pop()
                continue
            one, other, region = found
            one, other = self._past_missing(region, one), self._past_missing(region, other)
            if self._answer[one] != _MIXED:
                one, other = other, one
            if self._answer[one] == _MIXED:
                pending.append(self._descents(region, one, other))
            elif self._answer[one] != self._answer[other]:
                return region
        return None

    def _past_missing(self, region: Region, node: int) -> int:
        """A short cut down a chain of splits on the number that the probe leaves out."""
        while region.get(self.feature[node]) is _ONLY_MISSING:
            node = self.last[node]
        return node

    def _descents(
        self, region: Region, split: int, other: int
    ) -> Iterator[tuple[int, int, Region]]:
        """Leaves come first, so that a long chain is left at once."""
        for to_leaves in (True, False):
            for child in self.children(split):
                is_next = (self._answer[child] != _MIXED) == to_leaves
                if is_next and (narrowed := self.narrowed(region, split, child)):
                    yield child, other, narrowed
