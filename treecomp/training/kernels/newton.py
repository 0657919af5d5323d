"""Fits a sum of trees by Newton's method: adds trees, and refits the leaves of earlier ones.

A slope is how fast the loss falls as a score rises, and a curvature is how fast the slope does.
Both are computed a block of rows at a time, in loops that become vector code, and never kept.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from treecomp.support.jit import inlined, kernel, subroutine
from treecomp.training.kernels.best_first import Frontier, find_leaves, grow_best_first
from treecomp.training.kernels.records import N_LANES, Array, Growth, RankedTable, Work, at, whole

BLOCK_ROWS = 512
N_SPARE_ROWS = 3
LEAST_RIDGE = 0.02
MOST_LOGIT_STEP = 2.0
# Each class steps as if the others stood still, so two rivals would overshoot twofold together.
SOFTMAX_DAMPING = 1.4

_CERTAIN = 1 << 24  # a chance of 1
GRID = 2.0**29  # a sample adds up to less than four times this, which fits 32 bits


class TreeSum(NamedTuple):
    """The trees so far, and what they say of every row."""

    is_regression: bool
    truth: Array  # by row: the class, or the scaled target
    weight: Array  # by row, around 1; 0 for a row that is held out
    scores: Array  # [score, row]
    leaf_of: Array  # [tree, row]: a node, counted from the tree's first
    first_node: Array  # by tree, and one more
    amounts: Array  # [node, score]
    ridge: Array  # one number: the penalty on an amount's square
    block: Array  # [slope of each score | curvature of each | spare, row of the block]
    sums: Array  # [score, node, lane, slope | curvature]
    steps: Array  # by node


class Sample(NamedTuple):
    """The rows that the next tree is grown on."""

    rate: float  # half the rows to expect, if no chance were capped at 1
    words: Array  # place in `lanes` | row
    lanes: Array  # [place, lane], as lanes.py lays them out
    others: Array  # the rows that are left out
    totals: Array  # [size of the slopes | curvature | squared slopes, row of a block]


@kernel
def add_trees(
    table: RankedTable, growth: Growth, work: Work, frontier: Frontier, model: TreeSum,
    sample: Sample, penalty: float, first_tree: int, sizes: Array,
) -> None:  # fmt: skip
    """Adds a tree of each size. `penalty` is the ridge as a share of all the rows' curvature."""
    progress, n_scores = work.progress[0], len(model.scores)
    for tree in range(first_tree, first_tree + len(sizes)):
        slope, curvature, square = _total_slopes(model, sample.totals)
        model.ridge[0] = max(penalty * curvature / n_scores, LEAST_RIDGE)
        n_taken = _draw(model, sample, table.rows.bits, tree, slope, curvature)
        # On the grid, slopes and curvatures each add up to the same. These follow them there.
        ridge = model.ridge[0] * GRID / curvature
        bit = 2 * math.log(2) * square * GRID / (slope * slope)
        words, first = sample.words[:n_taken], progress.n_nodes
        progress.n_nodes += grow_best_first(
            table, growth, work, frontier, (sample.lanes, ridge), bit, words, tree,
            sizes[tree - first_tree],
        )  # fmt: skip
        model.first_node[tree + 1] = progress.n_nodes
        others = sample.others[: len(model.truth) - n_taken]
        records = work.nodes[first : progress.n_nodes]
        find_leaves(table, work, frontier, records, words, others, model.leaf_of[tree])
        _refit(model, tree)


@kernel
def refit(model: TreeSum, first_tree: int, stop_tree: int, forgets: bool) -> None:
    """Takes a step for each of these trees in turn, or else takes them out of the scores."""
    for tree in range(first_tree, stop_tree):
        if forgets:
            amounts = model.amounts[model.first_node[tree] : model.first_node[tree + 1]]
            for score in range(len(model.scores)):
                for node in range(len(amounts)):
                    model.steps[node] = -amounts[node, score]
                _add_steps(model, tree, score)
        else:
            _refit(model, tree)


@kernel
def weigh_leaves(leaf_of: Array, first_node: Array, weights: Array, totals: Array) -> None:
    """Adds the rows' weights, or 1 if there are none, to `totals` [node, lane]."""
    for tree in range(len(leaf_of)):
        own, leaves = totals[first_node[tree] :], leaf_of[tree]
        for row in range(len(leaves)):
            own[leaves[row], row % N_LANES] += weights[row] if len(weights) else 1.0


@subroutine
def _refit(model: TreeSum, tree: int) -> None:
    """One Newton step for the tree's leaves, on the loss plus ridge / 2 × the squared amounts."""
    amounts = model.amounts[model.first_node[tree] : model.first_node[tree + 1]]
    n_scores, ridge = len(model.scores), model.ridge[0]
    for score in range(n_scores):
        for node in range(len(amounts)):
            for lane in range(N_LANES):
                model.sums[score, node, lane, 0] = model.sums[score, node, lane, 1] = 0
    for start in range(0, len(model.truth), BLOCK_ROWS):
        leaves = model.leaf_of[tree][start : start + BLOCK_ROWS]
        _fill_block(model, start)
        for score in range(n_scores):
            slopes, curvatures = model.block[score], model.block[n_scores + score]
            sums = model.sums[score]
            for row in range(len(leaves)):
                leaf, lane = leaves[row], row % N_LANES  # so that no sum waits for its last term
                sums[leaf, lane, 0] += slopes[row]
                sums[leaf, lane, 1] += curvatures[row]

    damping = SOFTMAX_DAMPING if n_scores > 1 else 1.0
    limit = math.inf if model.is_regression else MOST_LOGIT_STEP
    for score in range(n_scores):
        for node in range(len(amounts)):
            slope = curvature = 0.0
            for lane in range(N_LANES):
                slope += model.sums[score, node, lane, 0]
                curvature += model.sums[score, node, lane, 1]
            step = (slope - ridge * amounts[node, score]) / (damping * curvature + ridge)
            model.steps[node] = min(max(step, -limit), limit)
            amounts[node, score] += model.steps[node]
        _add_steps(model, tree, score)


@inlined
def _add_steps(model: TreeSum, tree: int, score: int) -> None:
    scores, leaves, steps = model.scores[score], model.leaf_of[tree], model.steps
    for row in range(len(scores)):
        scores[row] += steps[leaves[row]]


@subroutine
def _fill_block(model: TreeSum, start: int) -> int:
    """The slopes and curvatures of the rows from `start` on. Gives how many rows there are."""
    stop, block, n_scores = start + BLOCK_ROWS, model.block, len(model.scores)
    truth, weight, one = model.truth[start:stop], model.weight[start:stop], float32(1)
    n_rows = len(truth)
    if n_scores == 1:
        scores, slopes, curvatures = model.scores[0][start:stop], block[0], block[1]
        if model.is_regression:
            for row in range(n_rows):
                slopes[row] = weight[row] * (truth[row] - scores[row])
                curvatures[row] = weight[row]
        else:
            for row in range(n_rows):
                share = one / (one + _exp(-scores[row]))
                slopes[row] = weight[row] * (truth[row] - share)
                curvatures[row] = weight[row] * share * (one - share)
        return n_rows

    highest, total = block[-1], block[-2]
    for row in range(n_rows):
        highest[row], total[row] = -math.inf, 0
    for score in range(n_scores):
        scores = model.scores[score][start:stop]
        for row in range(n_rows):
            highest[row] = max(highest[row], scores[row])
    for score in range(n_scores):
        scores, powers = model.scores[score][start:stop], block[score]
        for row in range(n_rows):
            powers[row] = _exp(scores[row] - highest[row])
            total[row] += powers[row]
    for score in range(n_scores):
        slopes, curvatures = block[score], block[n_scores + score]
        for row in range(n_rows):
            share = slopes[row] / total[row]
            slopes[row] = weight[row] * (float32(truth[row] == float32(score)) - share)
            curvatures[row] = weight[row] * share * (one - share)
    return n_rows


@inlined
def _exp(power: Any) -> Any:
    """Good to a few parts in a million. The library's is a call, which no vector loop can hold."""
    power = min(max(power, float32(-30)), float32(30)) * float32(math.log2(math.e))
    twos = np.floor(power)
    rest = power - twos
    series = float32(0.052011464) + rest * float32(0.013534167)
    series = float32(0.69300383) + rest * (float32(0.24144275) + rest * series)
    scale = np.int32((np.int32(twos) + 127) << 23).view(float32)
    return scale * (float32(1.0000026) + rest * series)


@inlined
def _total_slopes(model: TreeSum, totals: Array) -> tuple[float, float, float]:
    """Over all rows and scores: the size of the slopes, the curvature, and the squared slopes."""
    n_scores, sizes, bends, squares = len(model.scores), totals[0], totals[1], totals[2]
    for row in range(BLOCK_ROWS):
        sizes[row] = bends[row] = squares[row] = 0
    for start in range(0, len(model.truth), BLOCK_ROWS):
        n_rows = _fill_block(model, start)
        for score in range(n_scores):
            slopes, curvatures = model.block[score], model.block[n_scores + score]
            for row in range(n_rows):
                sizes[row] += abs(slopes[row])
                bends[row] += curvatures[row]
                squares[row] += slopes[row] * slopes[row]
    size = bend = square = 1e-20  # a perfect fit has none
    for row in range(BLOCK_ROWS):
        size, bend, square = size + sizes[row], bend + bends[row], square + squares[row]
    return size, bend, square


@inlined
def _die(seed: int) -> int:
    """A number below `_CERTAIN` that looks random."""
    mixed = at(seed) * at(0x9E3779B97F4A7C15)
    return whole((mixed ^ mixed >> at(32)) * at(0xD6E8FEB86659FD93) >> at(40))  # type: ignore[no-any-return]


@inlined
def _draw(
    model: TreeSum, sample: Sample, row_bits: int, tree: int, slope: float, curvature: float
) -> int:
    """Samples rows by how much they have left to teach, and weighs each by one over its chance."""
    block, lanes, n_scores = model.block, sample.lanes, len(model.scores)
    chances, row_mask = block[-3], (1 << row_bits) - 1
    per_slope, per_curvature = float32(sample.rate / slope), float32(sample.rate / curvature)
    slope_scale, curvature_scale = float32(GRID / slope), float32(GRID / curvature)
    n_taken, room = 0, len(lanes) - 1
    for start in range(0, len(model.truth), BLOCK_ROWS):
        n_rows, first = _fill_block(model, start), n_taken
        for row in range(n_rows):
            chances[row] = 0
        for score in range(n_scores):
            slopes, curvatures = block[score], block[n_scores + score]
            for row in range(n_rows):
                chances[row] += abs(slopes[row]) * per_slope + curvatures[row] * per_curvature
        for row in range(n_rows):
            chances[row] = np.ceil(min(chances[row], float32(1)) * float32(_CERTAIN))
        for row in range(n_rows):  # written to both lists, and kept in one
            sample.words[at(n_taken)] = n_taken << row_bits | start + row
            sample.others[at(start + row - n_taken)] = start + row
            n_taken = min(n_taken + (_die(tree << 40 | start + row) < int(chances[row])), room)
        for place in range(first, n_taken):
            own, row = lanes[at(place)], at((sample.words[at(place)] & row_mask) - start)
            factor = float32(_CERTAIN) / chances[row]
            for score in range(n_scores):
                own[score] = np.int32(block[score, row] * factor * slope_scale)
                bend = block[at(n_scores + score), row] * factor * curvature_scale
                own[at(n_scores + score)] = np.int32(bend) + 1
    return n_taken
