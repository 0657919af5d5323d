"""What two models do to the rows of a table: which flip, how far they shift, and why."""

from collections import Counter
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.inspection.differences.moves import Moves, Side, moves_of
from treecomp.inspection.differences.result import ROUNDING, ChangedRow, Criteria, Flip, OnData
from treecomp.inspection.rows import ByFeature, read_rows, rereadable, rule_numbers
from treecomp.inspection.views import LoneView
from treecomp.scoring.forest.links import Links, apply_links
from treecomp.scoring.predictor import Predictor
from treecomp.support.errors import TreecompError
from treecomp.support.threads import thread_count
from treecomp.tables.read_options import ReadOptions
from treecomp.tree import Floats, Forest

Rows = NDArray[np.intp]
# Contributions cost by the leaf, so larger forests are explained on fewer of the changed rows.
_LEAVES_TO_EXPLAIN, _FEWEST_ROWS, _MOST_ROWS = 20_000_000, 10, 2000
_MOST_CAUSES = 5  # for one row
_STEPS = 8  # along the way from the base to a row's scores


def compare_rows(
    old: Forest, new: Forest, data: Any, reading: ReadOptions, criteria: Criteria
) -> tuple[OnData, int]:
    """Also gives the number of rows that flip or shift."""
    data, reading = rereadable(data, reading)
    before, n_rows = read_rows(old, data, reading)
    after, n_after = read_rows(new, data, reading)
    if n_rows != n_after:  # each looks for a header with its own columns
        raise TreecompError("each model finds other rows in the data; give --header or --sheet")
    sides = [(Predictor(old), before), (Predictor(new), after)]
    moves = moves_of(sides, n_rows, criteria.tolerance)
    flipped, is_shifted = np.flatnonzero(moves.flips), moves.sizes > criteria.tolerance
    changed = flipped if criteria.labels_only else np.flatnonzero(moves.flips | is_shifted)
    ranked = changed[np.lexsort((-moves.sizes[changed], ~moves.flips[changed]))]
    listed = ranked[: criteria.limit or None]
    causes, columns = _causes(sides, moves, changed, listed)

    def described(row: int) -> ChangedRow:
        shift = moves.shift(row) if moves.sizes[row] else None
        return ChangedRow(row + 1, *moves.answers(row), shift, causes.get(row, {}))

    return OnData(
        rows=n_rows,
        flipped=len(flipped),
        flips=_groups(sides, moves, flipped),
        flipped_rows=tuple((flipped + 1).tolist()),
        shifted=None if criteria.labels_only else int(is_shifted.sum()),
        mean_shift=float(moves.sizes.mean()) if n_rows else None,
        changed_rows=tuple(map(described, listed.tolist())),
        columns=columns,
    ), len(changed)


def _groups(sides: list[Side], moves: Moves, flipped: Rows) -> tuple[Flip, ...]:
    """The largest first. A forest's numbers form none."""
    forests = [predictor.forest for predictor, _ in sides]
    rules: list[Any] = [repeat(None)] * 2
    if not any(forest.combine for forest in forests):
        rules = [
            rule_numbers(LoneView(predictor.forest), cells, len(moves.old))[flipped].tolist()
            for predictor, cells in sides
        ]
    elif not all(forest.classes for forest in forests):
        return ()
    answers = moves.old[flipped].tolist(), moves.new[flipped].tolist()
    sizes = Counter(zip(*rules, *answers, strict=False))
    groups = (Flip(a, b, was, now, size) for (a, b, was, now), size in sizes.items())
    return tuple(sorted(groups, key=lambda each: (-each.rows, each.old_rule, each.new_rule)))


def _causes(
    sides: list[Side], moves: Moves, changed: Rows, listed: Rows
) -> tuple[dict[int, dict[str, float]], dict[str, float]]:
    """How much of a shift each column accounts for, which is the change in its contribution: for
    the first rows listed, and on average. Two lone trees have their rules instead."""
    old, new = (predictor.forest for predictor, _ in sides)
    is_mixed = bool(old.classes) != bool(new.classes)
    if is_mixed or not len(changed) or not (old.combine or new.combine):
        return {}, {}
    size = sum(len(tree.values) for tree in old.trees + new.trees)
    most = min(max(_LEAVES_TO_EXPLAIN // (size or 1), _FEWEST_ROWS), _MOST_ROWS)
    first, sample = listed[:most], np.random.default_rng(0).permutation(changed)[:most]
    rows = np.concatenate((first, sample))
    before, after = (_effects(*side, rows, moves.label[rows]) for side in sides)
    parts = {name: after.get(name, 0.0) - before.get(name, 0.0) for name in before | after}
    table = np.array(list(parts.values())).reshape(len(parts), len(rows)).T

    def largest(amounts: Floats, sign: float, most: int | None) -> dict[str, float]:
        ranked = sorted(zip(parts, amounts.tolist(), strict=True), key=lambda each: -sign * each[1])
        return {name: amount for name, amount in ranked[:most] if sign * amount > ROUNDING}

    # A row's causes are those that push the way that it went.
    by_row = {
        row: largest(amounts, np.sign(moves.after[row] - moves.before[row]), _MOST_CAUSES)
        for row, amounts in zip(first.tolist(), table, strict=False)
    }
    return by_row, largest(np.abs(table[len(first) :]).mean(axis=0), 1, None)


def _effects(
    predictor: Predictor, cells: ByFeature, rows: Rows, labels: NDArray[Any]
) -> dict[str, Floats]:
    """Each column's contribution to these rows' numbers, or to their labels' probabilities.

    Two models' scores may be on unlike scales. So each contribution is taken through the links in
    small steps, on the straight way from the base to the row's scores.
    """
    forest, each_row = predictor.forest, np.arange(len(rows))
    picked = {index: column[rows] for index, column in cells.items()}
    amounts = predictor.contributions(picked, len(rows), thread_count(None))
    amounts = amounts.reshape(len(rows), len(forest.features), -1)
    # The score that moves each label, and which way. A class that the model lacks has none.
    scores = {label: (place, 1) for place, label in enumerate(forest.classes or [None])}
    if forest.classes and amounts.shape[2] < len(forest.classes):
        scores = {forest.classes[0]: (0, -1), forest.classes[1]: (0, 1)}
    outputs, signs = np.array([scores.get(label, (0, 0)) for label in labels]).T
    if not (forest.combine and forest.combine.links):
        return {forest.features[i].name: signs * amounts[each_row, i, outputs] for i in forest.used}
    links, total = Links.of(forest.combine), amounts.sum(axis=1)
    middles = [predictor.contribution_base + total * (n + 0.5) / _STEPS for n in range(_STEPS)]

    def linked(sums: Floats) -> Any:
        by_output = np.ascontiguousarray(sums.T)
        apply_links(*links, by_output, len(rows))
        return by_output[outputs, each_row]

    def effect(half_step: Floats) -> Any:
        return signs * sum(linked(at + half_step) - linked(at - half_step) for at in middles)

    return {forest.features[i].name: effect(amounts[:, i] / (2 * _STEPS)) for i in forest.used}
