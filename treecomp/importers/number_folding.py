"""Folds the splits on columns of numbers.

A search parts each raw column into stretches, within which no split changes sides. A split's cuts
are the ends of the stretches after which it does change.
"""

import math
import sys
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treecomp.core.build import spans
from treecomp.features import Feature
from treecomp.importers.asking import Front
from treecomp.importers.cut_search import States, changes
from treecomp.importers.folded import Folded, Use
from treecomp.importers.raw_columns import Cells, RawColumn, objects
from treecomp.importers.source import Flags, Indices
from treecomp.tree import Floats

Uses = Mapping[int, list[Use]]  # by raw column
_LARGEST = sys.float_info.max
_CHEAP_ROWS = 2048  # about as many as a pipeline transforms in the time that it takes to start


@dataclass(frozen=True, eq=False)
class _Turns:
    """Where the splits on a raw column, numbered through all its uses, change sides."""

    starts_left: Flags  # by split
    split: Indices  # with `stretch`: the split changes sides after that stretch
    stretch: Indices

    def left_in(self, stretch: int) -> Flags:
        n_turns = np.bincount(self.split[self.stretch < stretch], minlength=len(self.starts_left))
        sides: Flags = self.starts_left ^ (n_turns % 2 == 1)
        return sides


def fold_numbers(uses: Uses, front: Front, folded: Folded) -> None:
    searched = {}
    for raw, its_uses in uses.items():
        if front.changes_numbers or its_uses[0].missing_range:
            searched[raw] = its_uses
        else:
            folded.cut[its_uses[0].nodes] = its_uses[0].splits.cut[its_uses[0].nodes]
    if not searched:
        return
    raws, ends = front.inputs.columns, stretch_ends(searched, front)
    values = tree_values(
        searched, front, {raw: np.append(each, _LARGEST) for raw, each in ends.items()}
    )
    blanks = tree_values(searched, front, {raw: objects([raws[raw].blank]) for raw in searched})
    for raw, its_uses in searched.items():
        turns = _turns(its_uses, values[raw])
        missing_left = np.concatenate(list(map(Use.go_left, its_uses, blanks[raw])))[:, 0]
        if not any(use.column.reads == "bin" for use in its_uses):
            folded.features[raw], turns, missing_left = _with_missing_range(
                folded.features[raw], raws[raw], ends[raw], turns, missing_left
            )
        nodes = np.concatenate([use.nodes for use in its_uses])
        _write(folded, nodes, ends[raw], turns, missing_left)


def stretch_ends(uses: Uses, front: Front) -> dict[int, Floats]:
    """By raw column, the last number of each stretch but the last."""
    gauges = {raw: {g for use in each for g in use.column.gauges} for raw, each in uses.items()}

    def states_of(numbers: dict[int, Floats]) -> dict[int, States]:
        parts = defaultdict(list)
        for cells in front.in_turns(numbers):
            answers = front.ask(cells)
            for raw, its_cells in cells.items():
                readings = [gauge()[: len(its_cells)] for gauge in gauges[raw]]
                readings += [_rank(use, answers(use.index)) for use in uses[raw]]
                readings += _about_markers(front.inputs.columns[raw], its_cells)
                parts[raw].append(_hashed(readings))
        return {raw: np.concatenate(each) for raw, each in parts.items()}

    def hints(raw: int) -> Floats:
        """The cuts of columns that pass unchanged, which then need no search."""
        own = [
            np.append(use.cuts, use.missing_range or ())
            for use in uses[raw]
            if not use.column.reads
        ]
        points = np.concatenate([np.array(list(front.inputs.columns[raw].markers), float), *own])
        return np.concatenate((np.nextafter(points, -np.inf), points, np.nextafter(points, np.inf)))

    return changes(states_of, {raw: hints(raw) for raw in uses}, min(_CHEAP_ROWS, front.max_rows))


def _rank(use: Use, values: Floats) -> States:
    """The same for two values only if every split sends them, and all between, the same way."""
    if use.on_set:
        return np.nan_to_num(values, nan=-1).astype(np.int64)
    ranks = np.searchsorted(use.cuts, values) + (values > (use.missing_range or (0, np.inf))[1])
    return np.where(use.is_missing(values), -1, ranks)


def _about_markers(raw: RawColumn, numbers: Floats) -> list[States]:
    """A marker is imputed, so its rank may be that of numbers far from it."""
    if not raw.markers:
        return []
    markers, numbers = raw.typed(np.array(sorted(raw.markers), np.float64)), raw.typed(numbers)
    return [markers.searchsorted(numbers, "left"), markers.searchsorted(numbers, "right")]


def _hashed(readings: list[States]) -> States:
    state = readings[0]
    for reading in readings[1:]:
        state = state * 0x5851F42D4C957F2D + reading  # wraps around
    return state


def tree_values(uses: Uses, front: Front, numbers: Cells) -> dict[int, list[Floats]]:
    """By raw column and use, what the trees are given."""
    parts = defaultdict(list)
    for cells in front.in_turns(numbers):
        answers = front.ask(cells)
        for raw in cells:
            parts[raw].append([answers(use.index) for use in uses[raw]])
    return {raw: list(np.hstack(each)) for raw, each in parts.items()}


def _turns(uses: list[Use], values: list[Floats]) -> _Turns:
    starts_left, splits, stretches, first = [], [], [], 0
    for use, its_values in zip(uses, values, strict=True):
        # Between two numbers, the splits turn whose cuts lie between. Any other pair is tried.
        rank, is_odd = (
            np.searchsorted(use.cuts, its_values),
            use.is_missing(its_values) | use.on_set,
        )
        is_tried = is_odd[:-1] | is_odd[1:]
        n_turning = np.abs(np.diff(rank)) * ~is_tried
        tried = np.flatnonzero(is_tried)
        split, place = np.nonzero(
            use.go_left(its_values[tried]) != use.go_left(its_values[tried + 1])
        )
        by_cut = use.by_cut[spans(np.minimum(rank[:-1], rank[1:]), n_turning)]
        splits += [first + by_cut, first + split]
        stretches += [np.repeat(np.arange(len(n_turning)), n_turning), tried[place]]
        starts_left.append(use.go_left(its_values[:1])[:, 0])
        first += len(use.nodes)
    return _Turns(np.concatenate(starts_left), np.concatenate(splits), np.concatenate(stretches))


def _with_missing_range(
    feature: Feature, raw: RawColumn, ends: Floats, turns: _Turns, missing_left: Flags
) -> tuple[Feature, _Turns, Flags]:
    """Makes one stretch stand for missing, if splits that turn several times then need not.

    That is a marker, a zero that a sparse matrix leaves out, or where a logarithm has no value.
    """
    n_splits, last = len(missing_left), len(ends)
    is_extra = np.bincount(turns.split, minlength=n_splits)[turns.split] > 1
    if not is_extra.any():
        return feature, turns, missing_left
    keys = turns.stretch * n_splits + turns.split
    turns_back = np.isin(keys + n_splits, keys)  # at the end of the next stretch
    starts = np.concatenate(([-_LARGEST], np.nextafter(ends, np.inf)))
    stops = np.append(ends, _LARGEST)
    is_one_number = np.isclose(starts, stops, rtol=1e-6, atol=1e-30)  # once it is rounded
    savings = 2 * is_one_number * np.bincount(turns.stretch[turns_back] + 1, minlength=last + 1)
    for outer, end in ((0, 0), (last, last - 1)):
        savings[outer] = np.count_nonzero(is_extra & (turns.stretch == end))
    if not savings[void := int(savings.argmax())]:
        return feature, turns, missing_left
    low, high = float(starts[void]) + 0.0, float(stops[void]) + 0.0
    void_left, fill = turns.left_in(void), None
    if not np.array_equal(void_left, missing_left):
        # An imputer has the first word on NaN, and the trees on the numbers that become missing.
        # Any number that takes NaN's branches will do as the fill, but the imputer's reads best.
        wrong = np.where(turns.starts_left == missing_left, 1, -1)[turns.split]
        order = np.lexsort((turns.stretch, turns.split))
        nth = np.arange(len(order)) - np.searchsorted(turns.split[order], turns.split[order])
        wrong[order] *= 1 - 2 * (nth % 2)
        n_wrong = np.bincount(turns.stretch + 1, wrong, last + 1).cumsum()
        alike = np.flatnonzero(n_wrong + np.count_nonzero(turns.starts_left != missing_left) == 0)
        fills: list[Any] = [each for each in raw.fills if isinstance(each, int | float)]
        fills = [each for each in fills if np.searchsorted(ends, each) in alike]
        fills += [ends[each] if each < last else starts[each] for each in alike]
        if not fills:
            return feature, turns, missing_left
        fill = float(fills[0]) + 0.0
    if void in (0, last):
        is_gone = turns.stretch == min(void, last - 1)
    else:
        is_paired = turns_back & (turns.stretch == void - 1)
        is_gone = is_paired | np.isin(keys, keys[is_paired] + n_splits)
    rest = _Turns(turns.left_in(int(void == 0)), turns.split[~is_gone], turns.stretch[~is_gone])
    return replace(feature, missing_range=(low, high), fill=fill), rest, void_left


def _write(folded: Folded, nodes: Indices, ends: Floats, turns: _Turns, missing: Flags) -> None:
    """The lowest numbers always go left, so the children of some splits change places."""
    swapped = nodes[~turns.starts_left]
    folded.left[swapped], folded.right[swapped] = folded.right[swapped], folded.left[swapped]
    folded.missing_left[nodes] = missing == turns.starts_left
    order = np.lexsort((turns.stretch, turns.split))
    turning, cuts = nodes[turns.split[order]], ends[turns.stretch[order]]
    is_first = np.diff(turning, prepend=-1) != 0
    folded.cut[nodes] = math.inf
    folded.cut[turning[is_first]] = cuts[is_first]
    for node, cut in zip(turning[~is_first].tolist(), cuts[~is_first].tolist(), strict=True):
        folded.further_cuts.setdefault(node, []).append(cut)
