"""Where two models answer differently, however each is arranged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from numbers import Real
from typing import Any, Unpack

from treecomp.features import Category
from treecomp.inspection.axes import Axis, shared_axes
from treecomp.inspection.contrasts import (
    ROUNDING,
    Difference,
    Example,
    Flip,
    OnData,
    Outcome,
    Region,
)
from treecomp.inspection.digest import Digest
from treecomp.inspection.inspect_options import DEFAULT_LIMIT, DiffOptions
from treecomp.inspection.mismatches import (
    interface_notes,
    is_comparable,
    misreadings,
    shared_columns,
    with_seconds_like,
)
from treecomp.inspection.overlaps import Pair, largest_shift, overlaps
from treecomp.inspection.overview import reading_notes
from treecomp.inspection.sieve import Box
from treecomp.support.errors import TreecompError
from treecomp.support.text import counted
from treecomp.tables.keywords import split_options
from treecomp.tree import Forest


def diff(old: Forest, new: Forest, data: Any = None, **options: Unpack[DiffOptions]) -> Difference:
    own, reading = split_options(options, DiffOptions, data)
    limit, fail_over = own.get("limit", DEFAULT_LIMIT), own.get("fail_over")
    tolerance = own.get("tolerance", 0.0)
    labels_only = own.get("labels_only", False) and bool(old.classes or new.classes)
    _check_bounds(data, tolerance, fail_over)
    old, new = with_seconds_like(old, new), with_seconds_like(new, old)
    changes = None
    if data is not None:
        from treecomp.inspection.row_changes import RowChanges

        changes = RowChanges(old, new, data, reading, tolerance)
        if fail_over is not None and not changes.n_rows:
            raise TreecompError("fail_over is a share of the rows, but the data has none")

    flips: list[Flip] = []
    if not all(is_comparable(*pair) for pair in shared_columns(old, new)):
        outcome, flips = Outcome(tried=0), changes.by_labels() if changes else []
    elif old.combine or new.combine:
        from treecomp.inspection.trials import try_records

        outcome = try_records(old, new, shared_axes([old, new]), tolerance)
        flips = changes.by_labels() if changes else []
    else:
        axes = shared_axes([old, new])
        trees = _Trees(Digest(old, None, axes), Digest(new, None, axes), axes, tolerance)
        rows = changes.by_leaves(trees.old, trees.new) if changes else None
        outcome = Outcome(None, trees.regions(rows, limit))
        outcome = outcome if labels_only else trees.with_shift(outcome)
        flips = [Flip(*trees.rules_and_answers(pair), n) for pair, n in (rows or {}).items()]
    if labels_only:
        outcome = replace(outcome, shift=None, shift_at=None)

    found = changes.findings(flips, limit, labels_only) if changes else OnData()
    misread = list(misreadings(old, new))
    differs = bool(outcome.regions or outcome.shift or misread or found.flipped or found.shifted)
    equivalent = False if differs else outcome.tried is None or None
    ok = bool(equivalent)
    if changes and fail_over is not None:
        ok = changes.share_changed("tolerance" in own and not labels_only) <= fail_over
    regions, is_exact = outcome.regions[: limit or None], not (old.combine or new.combine)
    common_notes = [note for note in reading_notes(old) if note in reading_notes(new)]
    return Difference(
        **vars(found),
        equivalent=equivalent,
        ok=ok,
        regions=tuple(regions),
        complete=outcome.tried is None and len(outcome.regions) == len(regions) * is_exact,
        shift=outcome.shift,
        shift_at=outcome.shift_at,
        tried=outcome.tried or None,
        verdict=_verdict(outcome, found, len(regions), bool(misread), labels_only),
        notes=(*misread, *interface_notes(old, new), *common_notes),
    )


@dataclass(frozen=True)
class _Trees:
    """Two lone trees, which are compared exactly."""

    old: Digest
    new: Digest
    axes: Mapping[str, Axis]
    tolerance: float

    def rules_and_answers(self, pair: Pair) -> tuple[int, int, Category, Category]:
        old, new = pair
        return self.old.rule[old], self.new.rule[new], self.old.answers[old], self.new.answers[new]

    def differ(self, pair: Pair) -> bool:
        old, new = self.old.answers[pair[0]], self.new.answers[pair[1]]
        if self.old.forest.classes or self.new.forest.classes:
            return old != new
        return abs(float(old) - float(new)) > self.tolerance

    def regions(self, rows: Mapping[Pair, int] | None, limit: int) -> Sequence[Region]:
        """One more than the limit, if there are so many."""
        old, new, known = self.old.sieve, self.new.sieve, rows or {}
        # Rows name their regions directly, so the search only has to find those that no row is in.
        with_rows = ((pair, new.box(pair[1], within=old.box(pair[0]))) for pair in known)
        others = ((p, box) for _, p, box in overlaps(old, new) if self.differ(p) and p not in known)
        inhabited = (found for found in chain(with_rows, others) if all(found[1].values()))
        if None not in (self.old.only_label, self.new.only_label):
            first_leaves = self.old.rule.index(1), self.new.rule.index(1)
            if not self.differ(first_leaves):  # however many pieces their probabilities make
                return []
        return [
            self._region(pair, box, None if rows is None else rows.get(pair, 0))
            for pair, box in islice(inhabited, limit + 1 if limit else None)
        ]

    def with_shift(self, outcome: Outcome) -> Outcome:
        old, new = self.old, self.new
        if (old.forest.classes is None) != (new.forest.classes is None):
            return outcome
        floor = max(self.tolerance, ROUNDING * bool(old.forest.classes))
        fine = [
            Digest(each.forest, "probability", self.axes) if each.forest.classes else each
            for each in (old, new)
        ]
        if (found := largest_shift(fine[0], fine[1], floor)) is None:
            return outcome
        shift, _, box = found
        # The rules that it cites are those that `rules` lists unasked.
        pair = old.sieve.descend(0, box)[0], new.sieve.descend(0, box)[0]
        return replace(outcome, shift=shift, shift_at=self._region(pair, box, None))

    def _region(self, pair: Pair, box: Box, rows: int | None) -> Region:
        asked = {name: held for name, held in box.items() if held != self.axes[name].everything}
        conditions = tuple(self.axes[name].condition(held) for name, held in asked.items())
        example = self._any_record | {name: self.axes[name].example(box[name]) for name in box}
        return Region(*self.rules_and_answers(pair), conditions, example, rows)

    @cached_property
    def _any_record(self) -> Example:
        return {name: axis.example(axis.everything) for name, axis in self.axes.items()}


def _verdict(outcome: Outcome, found: OnData, listed: int, misread: bool, labels_only: bool) -> str:
    tried = outcome.tried and counted(outcome.tried, "derived record")
    if outcome.regions and outcome.regions[0].old_rule is not None:
        if listed == len(outcome.regions):
            return f"The models differ in {counted(listed, 'region')}."
        return (
            f"The models differ in more than {counted(listed, 'region')}. "
            "A higher limit lists more, and a limit of 0 lists all."
        )
    if outcome.regions or found.flipped:
        return "The models differ: some records get another answer."
    if (outcome.shift or found.shifted) and tried:
        return f"The models differ in their probabilities. No label differs on {tried}."
    if outcome.shift:
        return "The models give every record the same label, but differ in their probabilities."
    if misread:
        return "The models differ in how they read their columns."
    if tried:
        return (
            f"No difference shows on {tried}. That does not prove that there is none: "
            "the trees do not match one by one, and there are too many inputs to try them all."
        )
    what = "on every record's label" if labels_only else "on every record"
    return f"The models are equivalent: they agree {what}."


def _check_bounds(data: Any, tolerance: float, fail_over: Any) -> None:
    if not tolerance >= 0:
        raise TreecompError(f"tolerance must be a number from 0 up, not {tolerance!r}")
    if fail_over is None:
        return
    if not isinstance(fail_over, Real) or not 0 <= float(fail_over) <= 1:
        raise TreecompError(
            f"fail_over is a share of the rows from 0 to 1, such as 0.05 for 5%, not {fail_over!r}"
        )
    if data is None:
        raise TreecompError("fail_over is a share of the rows, so it needs data (--data FILE)")
