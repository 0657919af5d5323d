"""Restates each split as a split on the raw column that its own column is made from."""

import math
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.core.build import groups_of, spans
from treecomp.features import Category, Feature
from treecomp.importers.column_steps import UNSEEN, Codes, Column, Encode, Impute, Indicate, Scale
from treecomp.importers.source import Flags, Indices, Splits, unsupported
from treecomp.tree import LEAF, Floats

_CELLS_AT_ONCE = 1 << 22
_MAX_SET_BITS = 1 << 33  # splits on a column times its categories


@dataclass(frozen=True, eq=False)
class Folded:
    """The tests of a `Splits`, on raw columns. A set of codes is a Python integer's bits."""

    features: list[Feature]
    accepted: NDArray[np.object_]  # by feature: the codes that the source gives an answer for
    feature: Indices
    cut: Floats
    left: Indices
    right: Indices
    missing_left: Flags
    left_codes: NDArray[np.object_]


@dataclass(frozen=True, eq=False)
class _Use:
    """The splits on one of the trees' columns."""

    splits: Splits
    nodes: Indices
    column: Column
    missing_range: tuple[float, float] | None  # of the column's values, not of the raw ones

    def go_left(self, values: Floats, part: slice = slice(None)) -> Flags:
        """A row for each split, and a column for each of these values of the trees' column."""
        splits, nodes = self.splits, self.nodes[part]
        left: Flags = values <= splits.cut[nodes, None]
        if splits.on_set[nodes[0]]:
            codes, code_of_value = np.unique(np.trunc(values), return_inverse=True)
            first, stop = np.searchsorted(splits.set_node, (nodes, nodes + 1))
            listed = splits.set_code[spans(first, stop - first)]
            row = np.repeat(np.arange(len(nodes)), stop - first)
            place = np.searchsorted(codes, listed).clip(max=len(codes) - 1)
            occurs = codes[place] == listed
            held = np.zeros((len(nodes), len(codes)), np.bool_)
            held[row[occurs], place[occurs]] = True
            left = held[:, code_of_value]
        low, high = self.missing_range or (math.inf, -math.inf)
        missing = np.isnan(values) | ((low <= values) & (values <= high))
        left[:, missing] = splits.missing_left[nodes, None]
        return left


def fold(
    splits: Splits,
    columns: Sequence[Column],
    names: Sequence[str],
    missing_ranges: Mapping[int, tuple[float, float]],
) -> Folded:
    uses: dict[int, list[_Use]] = defaultdict(list)
    every = np.flatnonzero(splits.column != LEAF)
    for index, places in groups_of(splits.column[every].astype(np.int32)):
        column, nodes = columns[index], every[places]
        if splits.on_set[nodes].any() != splits.on_set[nodes].all():
            raise _both_kinds(names[column.raw])
        uses[column.raw].append(_Use(splits, nodes, column, missing_ranges.get(index)))
    encoders: dict[int, set[Encode | Codes]] = defaultdict(set)
    for column in columns:
        if isinstance(column.reader, Encode | Codes):
            encoders[column.raw].add(column.reader)
    numeric = {column.raw for column in columns} - encoders.keys()
    folded = Folded(
        features=[
            Feature(name, "numeric" if raw in numeric else "ignored")
            for raw, name in enumerate(names)
        ],
        accepted=np.zeros(len(names), object),
        feature=np.array([*(column.raw for column in columns), LEAF])[splits.column],
        cut=np.zeros(len(splits.column)),
        left=splits.left.copy(),
        right=splits.right.copy(),
        missing_left=splits.missing_left.copy(),
        left_codes=np.zeros(len(splits.column), object),
    )
    for raw, its_uses in uses.items():
        readers = [use.column.reader for use in its_uses]
        if raw in encoders and all(isinstance(each, Encode | Codes | Indicate) for each in readers):
            folded.features[raw] = _fold_categories(names[raw], its_uses, encoders[raw], folded)
        else:
            folded.features[raw] = _fold_numbers(names[raw], its_uses, folded)
    return folded


def _both_kinds(name: str) -> Exception:
    return unsupported(f'a model that reads column "{name}" both as numbers and as categories')


def _probes(name: str, uses: list[_Use], encoders: set[Encode | Codes]) -> NDArray[np.object_]:
    """Every category in order, then a missing value and an unseen one."""
    blanks = [blank for each in encoders if isinstance(each, Encode) for blank, _ in each.blanks]
    if len(set(map(str, blanks))) > 1:
        raise unsupported(
            f'an encoder that tells None, NaN and "" apart in column "{name}"',
            "they are all missing to treecomp, so fit on one of them",
        )
    known = {_plain(category) for encoder in encoders for category in encoder.categories}
    known.update(_plain(marker) for use in uses for marker in use.column.markers)
    if not any(all(isinstance(each, kind) for each in known) for kind in (str, int | float)):
        raise unsupported(f'column "{name}", whose categories are not all text or all numbers')
    # Where training had None or "" for missing, that got past any imputer, as NaN would not have.
    missing = None if blanks and not isinstance(blanks[0], float) else math.nan
    return np.array([*sorted(known), missing, UNSEEN], object)


def _fold_categories(
    name: str, uses: list[_Use], encoders: set[Encode | Codes], folded: Folded
) -> Feature:
    """Tries every value that the column can have at each split."""
    probes = _probes(name, uses, encoders)
    categories = probes[:-2].tolist()
    if sum(len(use.nodes) for use in uses) * len(categories) > _MAX_SET_BITS:
        raise unsupported(f'so many splits on the {len(categories):,} categories of "{name}"')
    accepted = np.ones(len(probes), np.bool_)
    made: dict[Column, NDArray[Any]] = {}  # a one-hot encoder's columns share all but a step
    for use in uses:
        column = Column(use.column.raw)
        values: NDArray[Any] = probes
        for step in use.column.steps:
            if (column := column.then(step)) in made:
                values = made[column]
                continue
            if isinstance(step, Encode) and step.strict:
                accepted &= [step.knows(value) for value in values]
            values = step(values)
            if isinstance(step, Impute | Encode):
                made[column] = values
        at_once = max(_CELLS_AT_ONCE // len(probes), 1)
        for first in range(0, len(use.nodes), at_once):
            part = slice(first, first + at_once)
            folded.left_codes[use.nodes[part]] = _as_bits(use.go_left(values, part))
    folded.accepted[uses[0].column.raw] = _as_bits(accepted[None])[0]
    return Feature(name, "categorical", tuple(categories))


def _plain(category: Any) -> Category:
    """A Python value, and 3 for the 3.0 that a column with missing cells holds."""
    value: Category = category.item() if isinstance(category, np.generic) else category
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _as_bits(rows: Flags) -> NDArray[np.object_]:
    packed = np.ascontiguousarray(np.packbits(rows, axis=1, bitorder="little"))
    each_row = packed.view(f"V{packed.shape[1]}").ravel().tolist()
    return np.array([int.from_bytes(row, "little") for row in each_row], object)


def _fold_numbers(name: str, uses: list[_Use], folded: Folded) -> Feature:
    """Moves each cut back through the scalers, and settles where missing values go."""
    ranges: set[tuple[float, float]] = set()
    all_cuts = []
    for use in uses:
        ranges.update((float(marker), float(marker)) for marker in use.column.markers)
        if (scalers := _scalers(name, use.column)) is None:
            present = use.column(np.array([math.inf]))
            all_cuts.append(np.where(use.go_left(present)[:, 0], math.inf, math.nan))
            continue
        all_cuts.append(_last_at_most(scalers, use.splits.cut[use.nodes]))
        if use.missing_range and (raw_range := _raw_range(scalers, *use.missing_range)):
            ranges.add(raw_range)
    # A cut of NaN lets no number go left.
    nodes, cuts = np.concatenate([use.nodes for use in uses]), np.concatenate(all_cuts)
    feature, missing_left = _missing_routes(name, uses, cuts, ranges)
    none_left = np.isnan(cuts)
    swapped = nodes[none_left]
    folded.left[swapped], folded.right[swapped] = folded.right[swapped], folded.left[swapped]
    folded.cut[nodes] = np.where(none_left, math.inf, cuts)
    folded.missing_left[nodes] = missing_left ^ none_left
    return feature


def _scalers(name: str, column: Column) -> Column | None:
    """The steps that change a number that is present; None if they make all such the same."""
    scalers = Column(column.raw)
    for step in column.steps:
        if isinstance(step, Scale):
            scalers = scalers.then(step)
        elif not isinstance(step, Impute | Indicate) and not scalers.steps:
            raise _both_kinds(name)
        elif scalers.steps and not (isinstance(step, Impute | Indicate) and step.marker is None):
            raise unsupported(f'a pipeline that scales column "{name}" and then matches its values')
        elif isinstance(step, Indicate):
            return None
    return scalers


def _last_at_most(rising: Column, bounds: Floats) -> Floats:
    """For each bound, the largest number that `rising` takes to at most it; NaN if there is none.

    Inverting the arithmetic would be off by a rounding, so this bisects over all the floats.
    """
    if not rising.steps:
        return bounds

    def number(place: NDArray[np.int64]) -> Floats:
        return np.copysign(np.abs(place).view(np.float64), place)

    bounds, bound_of = np.unique(bounds, return_inverse=True)
    infinity = int(np.float64(math.inf).view(np.int64))
    low, high = np.full(len(bounds), -infinity), np.full(len(bounds), infinity + 1)
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        fits = rising(number(middle)) <= bounds
        low, high = np.where(fits, middle, low), np.where(fits, high, middle)
    return np.where(rising(number(low)) <= bounds, number(low), math.nan)[bound_of]


def _raw_range(rising: Column, low: float, high: float) -> tuple[float, float] | None:
    before, last = _last_at_most(rising, np.array([math.nextafter(low, -math.inf), high])).tolist()
    first = -sys.float_info.max if math.isnan(before) else math.nextafter(before, math.inf)
    return (first + 0.0, min(last, sys.float_info.max)) if first <= last else None


def _missing_routes(
    name: str, uses: list[_Use], cuts: Floats, ranges: set[tuple[float, float]]
) -> tuple[Feature, Flags]:
    """The feature, with any numbers that stand for missing, and where each split sends them."""

    def go_left(number: float) -> Flags:
        return np.concatenate([use.go_left(use.column(np.array([number])))[:, 0] for use in uses])

    def obeys_cuts(number: float) -> bool:
        return np.array_equal(go_left(number), number <= cuts)

    special = [ends for ends in ranges if not all(map(obeys_cuts, ends))]
    if not special:
        return Feature(name), go_left(math.nan)
    low, high = special[0]
    if len(special) == 1 and np.array_equal(sides := go_left(low), go_left(high)):
        if np.array_equal(sides, go_left(math.nan)):
            return Feature(name, missing_range=(low, high)), sides
        # An imputer has the first word on NaN, and the trees on the numbers that become missing.
        # Any number that takes NaN's branches will do as the fill, but the imputer's reads best.
        imputed = go_left(math.nan)
        fills = [step.fill for step in uses[0].column.steps[:1] if isinstance(step, Impute)]
        fills += [cuts[imputed].min(initial=sys.float_info.max)]
        fills += [math.nextafter(cuts[~imputed].max(initial=-math.inf), math.inf)]
        for fill in map(float, fills):
            if np.array_equal(imputed, fill <= cuts) and not low <= fill <= high:
                return Feature(name, missing_range=(low, high), fill=fill), sides
    raise unsupported(
        f'a model that has several kinds of missing number in column "{name}"',
        "if it is XGBoost after a ColumnTransformer, refit with sparse_threshold=0",
    )
