"""Where two models answer differently, however each is arranged."""

from numbers import Real
from typing import Any, Unpack

from treecomp.inspection.differences.of_columns import (
    are_comparable,
    interface_notes,
    misreadings,
    with_seconds_like,
)
from treecomp.inspection.differences.of_trees import compare_trees
from treecomp.inspection.differences.result import Criteria, Difference, OnData, Outcome
from treecomp.inspection.inspect_options import DEFAULT_LIMIT, DiffOptions
from treecomp.inspection.overview import reading_notes
from treecomp.support.errors import TreecompError
from treecomp.support.phrases import exact
from treecomp.support.text import counted
from treecomp.tables.keywords import split_options
from treecomp.tree import Forest


def diff(old: Forest, new: Forest, data: Any = None, **options: Unpack[DiffOptions]) -> Difference:
    """Two lone trees need no kernel, so what scores rows is imported only if it is needed."""
    own, reading = split_options(options, DiffOptions, data)
    labels_only = own.get("labels_only", False) and bool(old.classes or new.classes)
    criteria = Criteria(own.get("tolerance", 0.0), labels_only, own.get("limit", DEFAULT_LIMIT))
    fail_over, has_forest = own.get("fail_over"), bool(old.combine or new.combine)
    _check_bounds(data, criteria.tolerance, fail_over)
    old, new = with_seconds_like(old, new), with_seconds_like(new, old)

    found, is_within_bound = OnData(), None
    if data is not None:
        from treecomp.inspection.differences.of_rows import compare_rows

        found, n_changed = compare_rows(old, new, data, reading, criteria)
        if fail_over is not None:
            if not found.rows:
                raise TreecompError("fail_over is a share of the rows, but the data has none")
            n_failing = n_changed if "tolerance" in own else len(found.flipped_rows)
            is_within_bound = n_failing / found.rows <= fail_over

    if not are_comparable(old, new):
        outcome = Outcome(tried=0)
    elif has_forest:
        from treecomp.inspection.differences.of_forests import compare_forests

        outcome = compare_forests(old, new, criteria)
    else:
        outcome = compare_trees(old, new, found, criteria)

    misread = list(misreadings(old, new))
    differs = outcome.regions or outcome.shift or misread or found.flipped or found.shifted
    equivalent = False if differs else True if outcome.tried is None else None
    regions = outcome.regions[: criteria.limit or None]
    is_all_listed = len(outcome.regions) == (0 if has_forest else len(regions))  # else examples
    common_notes = [note for note in reading_notes(old) if note in reading_notes(new)]
    return Difference(
        **vars(found),
        equivalent=equivalent,
        ok=bool(equivalent if is_within_bound is None else is_within_bound),
        regions=tuple(regions),
        complete=outcome.tried is None and is_all_listed,
        shift=outcome.shift,
        shift_at=outcome.shift_at,
        tried=outcome.tried or None,
        verdict=_verdict(outcome, found, bool(misread), criteria),
        notes=(*misread, *interface_notes(old, new), *common_notes),
    )


def _verdict(outcome: Outcome, found: OnData, misread: bool, criteria: Criteria) -> str:
    tried = outcome.tried and counted(outcome.tried, "derived record")
    if outcome.regions and outcome.regions[0].old_rule is not None:
        if not 0 < criteria.limit < len(outcome.regions):
            return f"The models differ in {counted(len(outcome.regions), 'region')}."
        return (
            f"The models differ in more than {counted(criteria.limit, 'region')}. "
            "A higher limit lists more, and a limit of 0 lists all."
        )
    if outcome.regions or found.flipped:
        return "The models differ: some records get another answer."
    if misread:
        return "The models differ in how they read their columns."
    if (outcome.shift or found.shifted) and tried:
        return f"The models differ in their probabilities. No label differs on {tried}."
    if outcome.shift:
        return "The models give every record the same label, but differ in their probabilities."
    if tried:
        return (
            f"No difference shows on {tried}. That does not prove that there is none: "
            "the trees do not match one by one, and there are too many inputs to try them all."
        )
    what = "on every record"
    if criteria.labels_only:
        what += "'s label"
    elif criteria.tolerance:
        what += f", to within {exact(criteria.tolerance)}"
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
