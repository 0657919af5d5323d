"""Where two trees answer differently, however each is arranged."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, count, islice
from numbers import Real
from typing import Any, Unpack

import numpy as np

from treecomp.features import Category
from treecomp.inspection.axes import shared_axes
from treecomp.inspection.conditions import Condition
from treecomp.inspection.digest import Digest
from treecomp.inspection.inspect_options import DEFAULT_LIMIT, DiffOptions
from treecomp.inspection.sieve import Box
from treecomp.support.errors import TreecompError
from treecomp.support.phrases import percent, printable, rounded, word
from treecomp.support.results import Result
from treecomp.support.text import counted, quoted
from treecomp.tables.keywords import split_options
from treecomp.tables.read_options import ReadOptions
from treecomp.tree import Forest

Pair = tuple[int, int]  # a node of the old tree, and one of the new


@dataclass(frozen=True)
class Region:
    """The records that match one old rule and one new rule, whose answers differ."""

    old_rule: int
    new_rule: int
    old_answer: Category
    new_answer: Category
    conditions: tuple[Condition, ...]
    example: dict[str, Category | None]  # has each column that either model reads
    rows: int | None  # the rows of the data that lie in it, if data was given

    def __str__(self) -> str:
        rows = "" if self.rows is None else f"; {counted(self.rows, 'row')}"
        change = _change_text(self.old_answer, self.new_answer)
        lines = [f"{change}  [old rule {self.old_rule}, new rule {self.new_rule}{rows}]"]
        if not self.conditions:
            return f"{lines[0]}\n  for every record"
        lines += [f"  {'  and' if n else 'where'} {each}" for n, each in enumerate(self.conditions)]
        columns = (condition.column for condition in self.conditions)
        example = ", ".join(f"{printable(name)} = {word(self.example[name])}" for name in columns)
        return "\n".join([*lines, f"  for example: {example}"])


@dataclass(frozen=True)
class Flip:
    """The rows of the data that go from one old rule to one new rule, and change their answer."""

    old_rule: int
    new_rule: int
    old_answer: Category
    new_answer: Category
    rows: int


@dataclass(frozen=True, repr=False)
class Difference(Result):
    equivalent: bool
    ok: bool  # equivalent or, with `fail_over`, few enough flips
    regions: tuple[Region, ...]  # those with the most flips first, then the broadest
    complete: bool  # whether those are all the regions
    rows: int | None  # of the data
    flipped: int | None
    flips: tuple[Flip, ...]  # every group, whatever the limit
    notes: tuple[str, ...]

    def __bool__(self) -> bool:
        """Whether there is any difference."""
        return not self.equivalent

    def __str__(self) -> str:
        if self.equivalent:
            verdict = "The models are equivalent: they agree on every record."
        elif self.complete:
            verdict = f"The models differ in {counted(len(self.regions), 'region')}."
        else:
            verdict = (
                f"The models differ in more than {counted(len(self.regions), 'region')}. "
                "A higher limit lists more, and a limit of 0 lists all."
            )
        head = [verdict, *self.notes]
        if self.rows is not None and self.flipped is not None:
            share = percent(self.flipped / max(self.rows, 1))
            groups = f", in {counted(len(self.flips), 'group')} by old and new rule"
            head.append(
                f"{self.flipped:,} of {counted(self.rows, 'row')} flip ({share})"
                f"{groups if self.flips else ''}."
            )
        return "\n\n".join(["\n".join(head), *map(str, self.regions)])


def diff(old: Forest, new: Forest, data: Any = None, **options: Unpack[DiffOptions]) -> Difference:
    own, reading = split_options(options, DiffOptions, data)
    limit, fail_over = own.get("limit", DEFAULT_LIMIT), own.get("fail_over")
    tolerance = own.get("tolerance", 0.0)
    _check_bounds(old, new, data, tolerance, fail_over)
    axes = shared_axes([old, new])
    trees = _Trees(Digest(old, axes), Digest(new, axes), tolerance)

    n_rows, flips = (None, {}) if data is None else trees.flips(data, reading)
    if fail_over is not None and not n_rows:
        raise TreecompError("fail_over is a share of the rows, but the data has none")
    # Rows name their regions directly, so the search only has to find those that no row is in.
    with_rows = ((pair, trees.overlap(pair)) for pair in flips)
    others = (found for found in trees.disagreements() if found[0] not in flips)
    inhabited = (found for found in chain(with_rows, others) if all(found[1].values()))
    found = list(islice(inhabited, limit + 1 if limit else None))

    free = {name: axis.example(axis.everything) for name, axis in axes.items()}
    regions = [
        Region(
            *trees.rules_and_answers(pair),
            conditions=tuple(
                axes[name].condition(places)
                for name, places in box.items()
                if places != axes[name].everything
            ),
            example=free | {name: axes[name].example(places) for name, places in box.items()},
            rows=None if data is None else flips.get(pair, 0),
        )
        for pair, box in found[: limit or None]
    ]
    flipped = sum(flips.values())
    return Difference(
        equivalent=not found,
        ok=not found if fail_over is None else flipped / (n_rows or 1) <= fail_over,
        regions=tuple(regions),
        complete=len(regions) == len(found),
        rows=n_rows,
        flipped=None if data is None else flipped,
        flips=tuple(Flip(*trees.rules_and_answers(pair), rows) for pair, rows in flips.items()),
        notes=tuple(dict.fromkeys(_notes(trees))),
    )


@dataclass(frozen=True)
class _Trees:
    old: Digest
    new: Digest
    tolerance: float

    def rules_and_answers(self, pair: Pair) -> tuple[int, int, Category, Category]:
        old, new = pair
        return self.old.rule[old], self.new.rule[new], self.old.answers[old], self.new.answers[new]

    def differ(self, pair: Pair) -> bool:
        old, new = self.old.answers[pair[0]], self.new.answers[pair[1]]
        return abs(float(old) - float(new)) > self.tolerance if self.tolerance else old != new

    def overlap(self, pair: Pair) -> Box:
        return self.new.sieve.box(pair[1], within=self.old.sieve.box(pair[0]))

    def disagreements(self) -> Iterator[tuple[Pair, Box]]:
        """Each pair of leaves with different answers that some record reaches, and their overlap.

        Both trees cut up the input together, so trees that are alike cost no more than one. The
        piece likeliest to hold a training row goes next, so the broadest regions come first.
        """
        trees, ties = (self.old, self.new), count()
        # A piece waits as its parent's box, and the tree that cut it: a wide split's own boxes
        # would fill memory.
        pieces: list[tuple[float, int, Pair, Box, int | None]] = [(-1.0, 0, (0, 0), {}, None)]
        while pieces:
            share, _, pair, box, side = heapq.heappop(pieces)
            if side is not None:
                box = trees[side].sieve.narrowed(box, pair[side])
            old, old_parts = self.old.sieve.descend(pair[0], box)
            new, new_parts = self.new.sieve.descend(pair[1], box)
            if not old_parts and not new_parts:
                if self.differ((old, new)):
                    yield (old, new), box
                continue
            is_heavier = self.new.rows[new] > self.old.rows[old]
            side = 1 if new_parts and (is_heavier or not old_parts) else 0
            weights = {part: trees[side].rows[part] or 1.0 for part in (old_parts, new_parts)[side]}
            scale = share / sum(weights.values())
            for part, weight in weights.items():
                pair = (old, part) if side else (part, new)
                heapq.heappush(pieces, (scale * weight, -next(ties), pair, box, side))

    def flips(self, data: Any, reading: ReadOptions) -> tuple[int, dict[Pair, int]]:
        """The number of rows, and of those in each pair of leaves that differ, most first."""
        from treecomp.inspection.placing import rereadable, rule_leaves

        data, reading = rereadable(data, reading)
        old_leaves, new_leaves = (rule_leaves(each, data, reading) for each in (self.old, self.new))
        width = self.new.tree.n_nodes
        keys, sizes = np.unique(
            old_leaves.astype(np.int64) * width + new_leaves, return_counts=True
        )
        order = np.argsort(-sizes, kind="stable")
        pairs = zip((keys[order] // width).tolist(), (keys[order] % width).tolist(), strict=True)
        groups = zip(pairs, sizes[order].tolist(), strict=True)
        return len(old_leaves), {pair: size for pair, size in groups if self.differ(pair)}


def _check_bounds(old: Forest, new: Forest, data: Any, tolerance: float, fail_over: Any) -> None:
    if not tolerance >= 0:
        raise TreecompError(f"tolerance must be a number from 0 up, not {tolerance!r}")
    if tolerance and (old.classes or new.classes):
        raise TreecompError("tolerance is for regression; classes are the same or they are not")
    if fail_over is None:
        return
    if not isinstance(fail_over, Real) or not 0 <= float(fail_over) <= 1:
        raise TreecompError(
            f"fail_over is a share of the rows from 0 to 1, such as 0.05 for 5%, not {fail_over!r}"
        )
    if data is None:
        raise TreecompError("fail_over is a share of the rows, so it needs data (--data FILE)")


def _notes(trees: _Trees) -> Iterator[str]:
    """Changes that a caller of the new model has to know of, whatever the answers."""
    old, new = trees.old.forest, trees.new.forest
    if old.target != new.target:
        yield f"The target was {quoted(old.target)}, and is now {quoted(new.target)}."
    before, after = ({f.features[i].name: f.features[i] for i in f.used} for f in (old, new))
    for verb, names in (
        ("also reads", [name for name in after if name not in before]),
        ("no longer reads", [name for name in before if name not in after]),
    ):
        if names:
            yield f"The new model {verb} {', '.join(map(quoted, names))}."
    for name, feature in after.items():
        if before.get(name, feature).kind != feature.kind:
            yield (
                f"Column {quoted(name)} was {before[name].kind}, and is now {feature.kind}. "
                "Text that is no number, which one model refuses, is not compared."
            )
    yield from (note for note in trees.old.notes if note in trees.new.notes)


def _change_text(old: Category, new: Category) -> str:
    """The shortest wording that tells the two apart."""
    if isinstance(old, float) and isinstance(new, float) and rounded(old) != rounded(new):
        return f"{rounded(old)} → {rounded(new)}"
    return f"{word(old)} → {word(new)}" if word(old) != word(new) else f"{old!r} → {new!r}"
