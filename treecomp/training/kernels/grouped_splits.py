"""Splits found from counts by group, where a group is a category or one value of a number.

`counts` is [class, bin] with the sums last, and `groups` lists the bins that have rows.
"""

import math
from typing import Any

from treecomp.support.jit import inlined
from treecomp.training.kernels.entropy import xlogx
from treecomp.training.kernels.records import (
    Array,
    Counters,
    Growth,
    NodeSums,
    Rows,
    Slopes,
    at,
    whole,
)
from treecomp.training.kernels.sorted_cuts import variance_gain

_BITS_OF_DOUBT = 8  # lets a grouping of few categories through with no gain, as XOR needs
_RARE_ROWS, _MANY = 6, 24  # rare categories may be pooled in a node that has many categories


@inlined
def best_grouping(
    rows: Rows, growth: Growth, counters: Counters, node: NodeSums, counts: Array, groups: Array,
    missing_bin: int, least: int, floor: float, split: Any, slopes: Slopes,
) -> int:  # fmt: skip
    """Fills `split` if a cut gains over `floor`. Gives the weight before it, or 0.

    `missing_bin` is that of a missing number, which is tried on each side; -1 for categories.
    """
    n_groups, is_categorical = len(groups), missing_bin < 0
    if len(slopes) == 0 and is_categorical and not growth.two_groups:
        needed = 2 if growth.is_c45 else n_groups
        _branch_per_group(rows, counters, node, counts, groups, least, needed, split)
        return 0

    # Many rare categories can cost more than the common ones gain, so they are tried as one pool.
    rare, unpooled = 0.0, -math.inf
    for turn in range(3):
        before = _cut_line(
            rows, growth, counters, node, counts, groups, missing_bin, least, floor, rare, split,
            slopes,
        )  # fmt: skip
        is_dear = split.gain < growth.group_charge * n_groups * node.bit and split.position > 0
        if len(slopes) == 0 and turn == 0 and is_categorical and is_dear and n_groups > _MANY:
            rare, unpooled = _RARE_ROWS * rows.unit, split.gain
        elif turn == 1 and split.gain < max(unpooled, _BITS_OF_DOUBT * node.bit):
            if unpooled <= floor:
                split.gain = -math.inf
                return 0
            rare = 0.0  # the pool is not clearly better, so the last turn restores the first order
        else:
            break
    return before


@inlined
def _cut_line(
    rows: Rows, growth: Growth, counters: Counters, node: NodeSums, counts: Array, groups: Array,
    missing_bin: int, least: int, floor: float, rare: float, split: Any, slopes: Slopes,
) -> int:  # fmt: skip
    """Lines the groups up, cuts the line once, and takes the charge off the gain."""
    n_groups, is_categorical = len(groups), missing_bin < 0
    n_charged, split.gain, split.position = n_groups, -math.inf, 0
    if is_categorical and n_groups > 2:
        # With one score, the order is that of Newton's steps: slope over curvature.
        compared = counts[:2] if len(slopes) > 0 and node.n_present == 1 else counts
        _measure_likeness(counters, node, compared, groups)
        if rare > 0:
            n_charged = _pool_rare(counters.keys, counts[-1], groups, rare)
        _sort_by(counters.keys, groups)

    span, has_missing = whole(groups[n_groups - 1]) - groups[0], groups[n_groups - 1] == missing_bin
    best, n_cuts, before = floor - node.tie, 1, 0
    for missing_first in range(1 + has_missing):
        if missing_first:
            for position in range(n_groups - 1, 0, -1):
                groups[at(position)] = groups[at(position - 1)]
            groups[0] = missing_bin
        bar = best + node.tie
        if len(slopes) == 0:
            found = _sweep_groups(rows, counters, node, counts, groups, least, bar, rare)
        else:
            found = _sweep_slopes(counters, node, counts, groups, least, bar, slopes[1])
        gain, position, weight, n_tried = found
        n_cuts = n_cuts if missing_first else max(n_tried, 1)
        if position > 0:
            best, before, split.position = gain, weight, position
            split.missing_branch = 1 - missing_first if has_missing else -1
    split.position += split.missing_branch == 1  # the missing group stays in front all the same
    if before == 0:
        return 0

    bits = 0.0
    if is_categorical:
        bits = growth.group_charge * (n_charged - 2)
        # Grouping many categories fits any labels. Chance alone earns about a third of the
        # charge, and pruning could not tell that from a real gain.
        if best < (bits / 2 - _BITS_OF_DOUBT) * node.bit:
            return 0
    elif growth.is_c45:
        bits = math.log2(n_cuts)
    elif growth.cut_charge > 0:
        gap = whole(groups[split.position % n_groups]) - groups[split.position - 1]
        bits = growth.cut_charge * math.log2(span / gap)
    split.gain = best - bits * node.bit
    return before


@inlined
def _branch_per_group(
    rows: Rows, counters: Counters, node: NodeSums, counts: Array, groups: Array,
    least: int, n_large_needed: int, split: Any,
) -> None:  # fmt: skip
    sums = counts[-1]
    n_large, sizes, terms = 0, 0.0, 0.0
    for group in groups:
        n_large += sums[group] >= least
        sizes += xlogx(sums[group], rows.xlogx)
        if rows.n_classes == 0:
            excess = counts[0, group] - sums[group] * node.mean
            terms += excess * excess / sums[group]
        else:
            for place in range(node.n_present):
                terms += xlogx(counts[counters.present[place], group], rows.xlogx)
    if n_large >= n_large_needed:
        split.gain = node.impurity - sizes + terms if rows.n_classes else terms
        split.spread = xlogx(node.weight, rows.xlogx) - sizes
        split.position = 0


@inlined
def _sweep_groups(
    rows: Rows, counters: Counters, node: NodeSums, counts: Array, groups: Array, least: int,
    floor: float, rare: float,
) -> tuple[float, int, int, int]:  # fmt: skip
    """The best cut's gain, position (0 for none) and weight before it, and the number of cuts.

    No cut parts two groups that are both lighter than `rare`.
    """
    sums, left, logs = counts[-1], counters.left[0], rows.xlogx
    for place in range(node.n_present):
        left[place] = 0
    best, best_position, best_weight, n_cuts, before = 0.0, 0, 0, 0, 0
    for position in range(len(groups) - 1):
        group = groups[position]
        before += sums[group]
        after = node.weight - before
        if rows.n_classes == 0:
            left[0] += counts[0, group]
            gain = variance_gain(node, before, left[0])
        else:
            gain = node.impurity - xlogx(before, logs) - xlogx(after, logs)
            for place in range(node.n_present):
                label = counters.present[place]
                count = left[place] + counts[label, group]
                left[place] = count
                gain += xlogx(count, logs) + xlogx(counters.total[label] - count, logs)
        is_cut = (before >= least) & (after >= least)
        n_cuts += is_cut
        if is_cut & (gain > floor) and max(sums[group], sums[groups[position + 1]]) >= rare:
            best, best_position, best_weight = gain, position + 1, before
            floor = gain + node.tie
    return best, best_position, best_weight, n_cuts


@inlined
def _sweep_slopes(
    counters: Counters, node: NodeSums, counts: Array, groups: Array, least: int,
    floor: float, ridge: float,
) -> tuple[float, int, int, int]:  # fmt: skip
    """The sweep for boosting. Each side gains slope² / (curvature + ridge), for each score."""
    gains, sums, n_cuts, n_scores = counters.keys, counts[-1], len(groups) - 1, node.n_present
    best_position = best_weight = before = 0
    bar = unsplit = 0.0
    for score in range(n_scores):
        slopes, curvatures = counts[score], counts[n_scores + score]
        slope, curvature = float(counters.total[score]), counters.total[n_scores + score] + ridge
        unsplit += slope * slope / curvature
        bar = max(floor, node.tie) + unsplit
        slope_before = curvature_before = 0
        for position in range(n_cuts):
            group = groups[position]
            slope_before += slopes[group]
            curvature_before += curvatures[group]
            first, second = curvature_before + ridge, curvature - curvature_before
            gain = float(slope_before) ** 2 * second + (slope - slope_before) ** 2 * first
            earlier = gains[position] if score else 0.0
            if score < n_scores - 1:
                gains[position] = earlier + gain / (first * second)
                continue
            before += sums[group]
            # Multiplied out, so that with one score most cuts need no division.
            if gain > (bar - earlier) * first * second and least <= before <= node.weight - least:
                bar = earlier + gain / (first * second) + node.tie
                best_position, best_weight = position + 1, before
    return bar - node.tie - unsplit, best_position, best_weight, n_cuts


@inlined
def _measure_likeness(counters: Counters, node: NodeSums, counts: Array, groups: Array) -> None:
    """Gives categories keys, in whose order one cut makes two good groups.

    For two classes or a number, the order of the means holds the best grouping. For more classes
    the categories go along the direction in which their class shares differ most: the first
    principal component, found by a few rounds of power iteration.
    """
    sums, keys, direction, present = counts[-1], counters.keys, counters.term, counters.present
    n_groups = len(groups)
    start = int(node.n_present > 1 and present[1] < present[0])  # the same for any order of rows
    if node.n_present > 2:
        farthest = -1.0
        for place in range(node.n_present):
            share, distance = counters.total[present[place]] / node.weight, 0.0
            for group in groups:
                excess = counts[present[place], group] - sums[group] * share
                distance += excess * excess / sums[group]
            if distance > farthest:
                start, farthest = place, distance
    for position in range(n_groups):
        keys[position] = counts[present[start], groups[position]] / sums[groups[position]]

    for _ in range(2 if node.n_present > 2 else 0):
        centre = 0.0
        for position in range(n_groups):
            centre += keys[position] * sums[groups[position]] / node.weight
        for place in range(node.n_present):
            pull = 0.0
            for position in range(n_groups):
                pull += (keys[position] - centre) * counts[present[place], groups[position]]
            direction[place] = pull / node.weight
        for position in range(n_groups):
            key = 0.0
            for place in range(node.n_present):
                key += direction[place] * counts[present[place], groups[position]]
            keys[position] = key / sums[groups[position]]


@inlined
def _pool_rare(keys: Array, sums: Array, groups: Array, least: float) -> int:
    """Gives the lighter groups their common mean as a key, and counts the groups that are left."""
    n_rare, weight, moment = 0, 0, 0.0
    for position in range(len(groups)):
        own = sums[groups[position]]
        if own < least:
            n_rare, weight, moment = n_rare + 1, weight + own, moment + own * keys[position]
    for position in range(len(groups)):
        if sums[groups[position]] < least:
            keys[position] = moment / weight
    return len(groups) - max(n_rare - 1, 0)


@inlined
def _sort_by(keys: Array, groups: Array) -> None:
    """Shell sort: numba's own sorts allocate, and take seconds to compile."""
    gap = n_groups = len(groups)
    while gap > 1:
        gap = 1 if gap < 16 else math.floor(gap / 2.3) | 1
        for position in range(gap, n_groups):
            key, group, hole = keys[at(position)], groups[at(position)], position
            while hole >= gap and keys[at(hole - gap)] > key:
                keys[at(hole)], groups[at(hole)] = keys[at(hole - gap)], groups[at(hole - gap)]
                hole -= gap
            keys[at(hole)], groups[at(hole)] = key, group
