"""Folds the splits on columns of numbers.

A search parts each raw column into stretches, within which no split changes sides. A split's cuts
are the ends of the stretches after which it does change.
"""

import math
import sys
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from treecomp.core.build import spans
from treecomp.importers.cut_search import States, changes
from treecomp.importers.folding import Folded, Use, Uses
from treecomp.importers.front import Front
from treecomp.importers.raw_columns import Cells, RawColumn, objects
from treecomp.importers.source import Flags, Indices
from treecomp.tree import Floats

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

    def again(self, later: int) -> Flags:
        """For each turn, whether its split also turns this many stretches later."""
        keys = self.stretch * len(self.starts_left) + self.split
        return np.isin(keys + later * len(self.starts_left), keys)

    def without(self, stretch: int, last: int) -> "_Turns":
        """The turns that are still needed once no number lies in this stretch."""
        if stretch in (0, last):
            is_gone = self.stretch == min(stretch, last - 1)
        else:  # only those that turn into it and out again
            is_gone = self.again(1) & (self.stretch == stretch - 1)
            is_gone |= self.again(-1) & (self.stretch == stretch)
        return _Turns(self.left_in(int(stretch == 0)), self.split[~is_gone], self.stretch[~is_gone])


def fold_numbers(uses: Uses, front: Front, folded: Folded) -> None:
    may_change = front.steps or (front.inputs.is_sparse and front.source.absent != 0)
    searched = {raw: each for raw, each in uses.items() if may_change or each[0].missing_range}
    for raw in uses.keys() - searched.keys():
        folded.cut[uses[raw][0].nodes] = uses[raw][0].splits.cut[uses[raw][0].nodes]
    ends = stretch_ends(searched, front)
    values = tree_values(searched, front, {raw: np.append(ends[raw], _LARGEST) for raw in searched})
    blanks = tree_values(searched, front, {i: objects([front.raws[i].blank]) for i in searched})
    for raw, its_uses in searched.items():
        turns = _turns(its_uses, values[raw])
        missing_left = np.concatenate(list(map(Use.go_left, its_uses, blanks[raw])))[:, 0]
        has_bins = any(use.column.reads == "bin" for use in its_uses)
        if not has_bins and (void := _void_stretch(ends[raw], turns)) is not None:
            void_left, fill = turns.left_in(void), None
            # An imputer has the first word on NaN, and the trees on numbers that become missing.
            if needs_fill := not np.array_equal(void_left, missing_left):
                fill = _fill(its_uses, values[raw], blanks[raw], ends[raw], front.raws[raw])
            if fill is not None or not needs_fill:
                low, high = (float(each[void]) + 0.0 for each in _bounds(ends[raw]))
                feature = replace(folded.features[raw], missing_range=(low, high), fill=fill)
                folded.features[raw], missing_left = feature, void_left
                turns = turns.without(void, last=len(ends[raw]))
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
                readings += [use.rank(answers(use.index)) for use in uses[raw]]
                readings += _about_markers(front.raws[raw], its_cells)
                parts[raw].append(_hashed(readings))
        return {raw: np.concatenate(each) for raw, each in parts.items()}

    def hints(raw: int) -> Floats:
        """The cuts of columns that pass unchanged, which then need no search."""
        own = [
            np.append(use.cuts, use.missing_range or ())
            for use in uses[raw]
            if not use.column.reads
        ]
        points = np.concatenate([np.array(list(front.raws[raw].markers), float), *own])
        return np.concatenate((np.nextafter(points, -np.inf), points, np.nextafter(points, np.inf)))

    return changes(states_of, {raw: hints(raw) for raw in uses}, min(_CHEAP_ROWS, front.max_rows))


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
        rank, is_odd = use.cuts.searchsorted(its_values), use.is_missing(its_values) | use.on_set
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


def _bounds(ends: Floats) -> tuple[Floats, Floats]:
    """The first and the last number of each stretch."""
    return np.append(-_LARGEST, np.nextafter(ends, np.inf)), np.append(ends, _LARGEST)


def _void_stretch(ends: Floats, turns: _Turns) -> int | None:
    """The stretch that, if it stood for missing, would spare the most splits a further cut.

    That is a marker, a zero that a sparse matrix leaves out, or where a logarithm has no value.
    """
    is_one_of_several = np.bincount(turns.split)[turns.split] > 1
    if not is_one_of_several.any():
        return None
    is_one_number = np.isclose(*_bounds(ends), rtol=1e-6, atol=1e-30)  # once it is rounded
    n_around = np.bincount(turns.stretch[turns.again(1)] + 1, minlength=len(ends) + 1)
    spared = 2 * n_around * is_one_number
    spared[0] = np.count_nonzero(is_one_of_several & (turns.stretch == 0))
    spared[-1] = np.count_nonzero(is_one_of_several & (turns.stretch == len(ends) - 1))
    return int(spared.argmax()) if spared.any() else None


def _fill(
    uses: list[Use], values: list[Floats], blanks: list[Floats], ends: Floats, raw: RawColumn
) -> float | None:
    """A number that takes the branches that NaN does. Any will do, but an imputer's reads best."""
    pairs = zip(uses, values, blanks, strict=True)
    alike = np.flatnonzero(np.all([u.rank(own) == u.rank(blank) for u, own, blank in pairs], 0))
    fills = [e for e in raw.fills if isinstance(e, int | float) and ends.searchsorted(e) in alike]
    fills += np.append(ends, np.nextafter(ends[-1], np.inf))[alike].tolist()
    return float(fills[0]) + 0.0 if fills else None


def _write(folded: Folded, nodes: Indices, ends: Floats, turns: _Turns, missing: Flags) -> None:
    folded.is_swapped[nodes] = ~turns.starts_left
    folded.missing_left[nodes] = missing == turns.starts_left
    order = np.lexsort((turns.stretch, turns.split))
    turning, cuts = nodes[turns.split[order]], ends[turns.stretch[order]]
    is_first = np.diff(turning, prepend=-1) != 0
    folded.cut[nodes] = math.inf
    folded.cut[turning[is_first]] = cuts[is_first]
    for node, cut in zip(turning[~is_first].tolist(), cuts[~is_first].tolist(), strict=True):
        folded.further_cuts.setdefault(node, []).append(cut)
