"""Learns the width of the numbers that a source is given, which most steps do not record.

A step rounds otherwise in 32 bits than in 64. That changes the answer for a value that lies on a
cut, as 21 does on the cut between 20 and 22. The user's rows show the width. Without them the cuts
do: each was made from two neighbours among the training values, and as a rule only the true width
makes that very cut from the plain numbers beside it.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treecomp.importers.folding import Use, Uses
from treecomp.importers.front import Front
from treecomp.importers.number_folding import stretch_ends, tree_values
from treecomp.importers.raw_columns import (
    FLOAT32,
    FLOAT64,
    OBJECT,
    RawColumn,
    fits_in,
    looks_narrow,
)
from treecomp.importers.source import GIVE_DATA, unsupported
from treecomp.importers.user_rows import ROWS_FOR_TYPES
from treecomp.support.errors import TreecompError
from treecomp.tree import Floats

_FLOAT16 = np.dtype(np.float16)  # in which NumPy takes the logarithm of a byte or a boolean
# The width that numbers come in, and that they are computed in.
_WAYS = (FLOAT64, FLOAT64), (FLOAT32, FLOAT32), (_FLOAT16, _FLOAT16), (FLOAT32, FLOAT64)
_SURE, _LIKELY = 6.0, 2.0  # logarithms of odds
_CHANCE = 0.02  # that the true width does not make a cut, whose neighbours were further apart
_CUTS = 400  # that are looked at, in all
_THOUSANDTHS = 10 ** np.arange(7)  # the units that plain numbers come in, from 0.001 to 1,000
_MOST_UNITS = 50_000  # in a plain number; some longer one would lie on any cut
_AROUND = np.arange(-4, 5)  # units from a cut
_LOW, _HIGH = np.triu_indices(len(_AROUND), 1)  # the pairs of those


def with_given_widths(front: Front, float32: bool | None) -> Front:
    """Those that the user shows or states. Whole numbers count as floats, if the steps agree."""
    sample, short = front.sample, {}
    if not sample or sample.is_text:
        for raw in front.raws:
            if float32 is not None and raw.rounder is not None:
                raw.dtype, raw.rounder = FLOAT32 if float32 else FLOAT64, None
        return front
    for index, raw in enumerate(front.raws):
        dtype, raw.rounder = sample.dtype(index), None
        if raw.dtype != OBJECT:
            raw.dtype = dtype if dtype.kind == "f" else FLOAT64
            if raw.categories is None and dtype.kind in "iub" and dtype.itemsize <= 2:
                short[index] = dtype  # NumPy computes on these in short floats
    made = [i for i, each in enumerate(front.columns) if each.reads in ("number", "bin")]
    if not (short and made):
        return front
    raws, typed = {front.columns[index].raw for index in made}, front.with_types(short)
    cells = {raw: sample.column(raw)[:ROWS_FOR_TYPES] for raw in raws}
    as_floats, as_given = front.ask(cells), typed.ask(cells)
    is_same = all(np.array_equal(as_floats(i), as_given(i), equal_nan=True) for i in made)
    return front if is_same else typed


@dataclass(frozen=True)
class _Evidence:
    """What the cuts on one column show. Odds are logarithms, and against 64 bits."""

    odds_of_32: float = 0.0
    odds_of_16: float = 0.0
    disputed: float | None = None  # a number like its own that goes another way in 32 bits


def settle_widths(uses: Uses, front: Front) -> list[str]:
    """Gives a width to each column that has none, or makes its cuts suit both; and says so."""
    raws, groups = front.raws, defaultdict(list)
    for index, raw in enumerate(raws):
        if raw.rounder is not None:  # a scaler computes in one width, and an array has only one
            groups[id(raw.rounder) if front.inputs.is_frame else 0].append(index)
    uses = {index: each for index, each in uses.items() if raws[index].rounder is not None}
    if not uses:
        return []
    evidence, only_64 = defaultdict(_Evidence, _evidence(uses, front)), _only_64(uses, front)

    def odds_of(group: list[int]) -> float:
        if only_64.intersection(group):
            return -np.inf
        # Where only some columns show float32, the others may be int64, which widens them all.
        shown = [raws[index].shows_float32 for index in group]
        kept = 2 * _SURE * min(shown) or _SURE / 2 * max(shown)
        return kept + sum(evidence[index].odds_of_32 for index in group)

    for group in groups.values():
        shared = odds_of(group)
        for index in group:
            odds = shared
            if hasattr(raws[index].rounder, "func") and front.inputs.is_frame:
                # A function takes each column of a frame as it is, so its own odds come first.
                alone = _SURE * raws[index].shows_float32 or odds_of([index])
                odds = alone if abs(alone) >= _SURE else max(shared, min(alone, 0))
            _settle(raws[index], odds, evidence[index], front.source.cuts_at_values)
    remarks, used = [], [raws[index] for index in uses]
    if any(raw.dtype == FLOAT32 for raw in used):
        remarks += ["The fitted pipeline shows that it is given float32, so it is imported so."]
    if any(raw.either_width for raw in used):
        remarks += ["The cuts suit both 32 and 64 bits; with data= they are exact to the last bit."]
    elif any(raw.rounder is not None for raw in used):
        remarks += ["Nothing shows that its steps are given float32; if they are, give data=."]
    return remarks


def _settle(raw: RawColumn, odds_of_32: float, own: _Evidence, cuts_at_values: bool) -> None:
    if own.odds_of_16 >= _SURE + max(own.odds_of_32, 0):
        raise unsupported(
            f'a pipeline that seems to get column "{raw.name}" as bytes, booleans or float16, on '
            "which NumPy computes in 16 bits",
            GIVE_DATA,
        )
    if abs(odds_of_32) >= _SURE:
        raw.dtype, raw.rounder = FLOAT32 if odds_of_32 > 0 else FLOAT64, None
    elif cuts_at_values and not raw.jumps:
        raw.either_width = True
    elif own.disputed is not None and (raw.jumps or odds_of_32 >= _LIKELY):
        raise unsupported(
            f'a pipeline that sends {own.disputed:g} in column "{raw.name}" one way in 32 bits and '
            "the other in 64, and does not record which it is given",
            f"{GIVE_DATA}, or say float32=True or False",
        )


def _in_width(front: Front, dtype: np.dtype[Any]) -> Front:
    unsettled = [index for index, raw in enumerate(front.raws) if raw.rounder is not None]
    return front.with_types(dict.fromkeys(unsettled, dtype))


def _evidence(uses: Uses, front: Front) -> dict[int, _Evidence]:
    """From the splits with the most rows, since their neighbours were nearest."""
    computed = [u for each in uses.values() for u in each if u.column.reads and not u.on_set]
    heaviest: Uses = {}
    for use in sorted(computed, key=lambda use: -use.splits.rows[use.nodes].sum())[:_CUTS]:
        by_rows = use.nodes[np.argsort(-use.splits.rows[use.nodes], kind="stable")]
        firsts = np.sort(np.unique(use.splits.cut[by_rows], return_index=True)[1])
        nodes = by_rows[firsts[: max(_CUTS // len(uses), 4)]]
        heaviest.setdefault(use.column.raw, [replace(use, nodes=nodes)])
    ends = {raw: each for raw, each in stretch_ends(heaviest, front).items() if len(each)}
    at_ends, plain = tree_values(heaviest, front, ends), {}
    for raw, its_ends in ends.items():  # by end, unit and place around it
        units = np.rint(its_ends[:, None] * 1000 / _THOUSANDTHS)[..., None] + _AROUND
        plain[raw] = units.clip(-_MOST_UNITS, _MOST_UNITS) * _THOUSANDTHS[:, None] / 1000
    values = []
    for stored, dtype in _WAYS:
        asked = {raw: each.ravel().astype(stored) for raw, each in plain.items()}
        with suppress(TreecompError):  # some steps take no 16 bits, and so were given none
            given = tree_values(heaviest, _in_width(front, dtype), asked)
        values.append(given)
    found = {}
    for raw, numbers in plain.items():
        by_width = np.array([each[raw][0].reshape(numbers.shape) for each in values])
        found[raw] = _weighed(heaviest[raw][0], at_ends[raw][0], numbers, by_width, front)
    return found


def _weighed(use: Use, at_ends: Floats, plain: Floats, values: Floats, front: Front) -> _Evidence:
    """`values` has, for each of the ways, what the trees are given for the `plain` numbers."""
    cuts = use.cuts[np.abs(use.cuts - at_ends[:, None]).argmin(axis=1)]
    low, high = values[..., _LOW], values[..., _HIGH]
    made = front.source.cut_between(np.minimum(low, high), np.maximum(low, high))
    fit = ((made == cuts[:, None, None]) & (low != high)) @ (1 / (_HIGH - _LOW) ** 2)
    # The column comes in the largest unit that explains about as many cuts as any does.
    n_explained = fit.any(axis=0).sum(axis=0)
    unit = np.flatnonzero(n_explained >= 0.7 * n_explained.max())[-1]
    fit, odds = fit[..., unit], np.zeros(len(_WAYS))
    jumps = front.raws[use.column.raw].jumps
    # Steps that jump make the same cuts from any numbers, and a few cuts are made by chance.
    if use.column.reads == "number" and not jumps and n_explained[unit] >= len(cuts) / 4:
        odds = np.log(fit + _CHANCE).sum(axis=1)
        odds -= max(odds[0], odds[-1])
    # A cut that is not rounded again shows the width by its length, whatever the numbers were.
    if looks_narrow(made[1], 28).any() and not looks_narrow(made[0], 28).any():
        odds[1:] += _SURE * (looks_narrow(cuts, 28).sum() - (~fits_in(cuts, 45)).sum())
    differs = use.rank(values[0]) != use.rank(values[1])
    if jumps:  # float32's 2.2 is above a threshold of 2.2, but only once it is widened
        differs |= use.rank(values[-1]) != use.rank(values[1])
    disputed = plain[differs] if jumps else plain[:, unit][differs[:, unit]]
    return _Evidence(odds[1], odds[2], float(disputed[0]) if len(disputed) else None)


def _only_64(uses: Uses, front: Front) -> set[int]:
    """The columns that XGBoost cuts at a training value which no number makes in 32 bits."""
    if not front.source.cuts_at_values:
        return set()
    narrow, found = _in_width(front, FLOAT32), set()
    ends = stretch_ends(uses, narrow)
    starts = {raw: np.append(np.nextafter(each, np.inf), np.nan) for raw, each in ends.items()}
    for raw, its_values in tree_values(uses, narrow, starts).items():
        for use, values in zip(uses[raw], its_values, strict=True):
            trained_on = np.nextafter(np.unique(use.cuts), np.inf).astype(FLOAT32)
            # The outermost cuts may only part missing values from the rest.
            if not np.isin(trained_on[1:-1], values.astype(FLOAT32)).all():
                found.add(raw)
    return found
