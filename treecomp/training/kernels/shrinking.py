"""Shrinks each node's answer towards its ancestors', and scores the result on held-out rows.

This is hierarchical shrinkage (Agarwal and others, 2022): going down a split, the answer takes only
a part of the step from the parent's mean to the child's. That part, the split's `reach`, is the
same for both children, so the mean over the rows stays true. It never grows along a path, so the
answer is a weighted mean of those on the path.
"""

import math
from typing import NamedTuple

import numpy as np

from treecomp.support.jit import inlined, large_kernel
from treecomp.training.kernels.records import Array, Draft, at, whole
from treecomp.training.kernels.routing import Routed
from treecomp.training.kernels.tallying import Tally
from treecomp.training.kernels.trimming import LANES, add_paths

_BITS_BY_CHANCE = 4.0  # about what the best split of pure noise gains
# A leaf of fewer rows pays up to this much more to rank, since it would memorise individuals.
_SLIVER_ROWS, _SLIVER_BITS = 12, 4.0
_LOG2_E = math.log2(math.e)
_BITS_OF_2_52 = 0x4330 << 48
_HALF_AN_OCTAVE = 0x00095F619980C433  # centres the mantissa on 1, where the series is best

# A frame holds these of a node on the current path, each as a vector with a lane for each strength.
REACH, LABEL, TOP, BITS, ERRORS, HELD_LOSS, HELD_ERRORS, _TOP_SHARE = range(0, 8 * LANES, LANES)
# Then come sums over its finished children, with a vector for each price of ranking and of labels.
PATH = 2 * LANES * LANES
_TOTAL, HELD, LEAVES = (8 * LANES + part * PATH for part in range(3))
FRAME = LEAVES + PATH


class Shrinking(NamedTuple):
    evidence: Array  # by node
    unit: float  # the weight of a row
    spread: float  # the Gini impurity of all the rows
    floor: float  # added to a probability before its logarithm is taken
    strengths: Array  # by lane
    prices: Array  # of ranking, then of labels; or none, where only `by_node` is wanted
    frames: Array  # [depth + 1, FRAME]; the first collects the whole tree's sums
    trail: Array  # [depth + 1]: the node there, its next child, and the start of its probabilities
    probabilities: Array  # [entry of a node on the current path, lane]
    by_node: Array  # [field, node]: the first lane of each frame


@large_kernel
def weigh_evidence(
    draft: Draft, loss: Array, is_squared: bool, unit: float, spread: float, evidence: Array
) -> None:
    """How firmly the rows bear each two-way split out. `loss` is in bits, or a squared error.

    A step's noise falls with the size of the smaller side, and a split that gains little, with all
    that lies below it, is likely to be chance. The evidence is the geometric mean of the two.
    """
    for node in range(len(evidence) - 1, -1, -1):
        evidence[node], first = 0.0, draft.first_child[node]
        if draft.column[node] >= 0:
            gain = loss[node] - loss[first] - loss[first + 1]
            if is_squared:  # as bits, under a normal distribution
                gain *= _LOG2_E / 2 * draft.weight[node] / unit / loss[node]
            for child in range(first, first + 2):
                gain += max(evidence[child] - _BITS_BY_CHANCE, 0.0)
            evidence[node] = max(gain, 1e-9)
    for node in range(len(evidence)):
        if draft.column[node] >= 0:
            first = draft.first_child[node]
            rows = draft.weight[first] / draft.weight[node] * draft.weight[first + 1] / unit
            evidence[node] = math.sqrt(evidence[node] * rows * spread)


@large_kernel
def shrink_classes(draft: Draft, tally: Tally, work: Shrinking) -> None:
    """Finds what each node would be as a leaf and, at each price, the best subtree's held loss.

    One walk serves all the strengths and prices, which run as vectors over frames that stay in
    cache. The ranking's subtree has the least log loss, and the labels' the fewest expected errors.
    """
    trail, depth, node = work.trail, whole(0), whole(0)
    work.frames[0, :] = 0.0
    trail[0, 2] = 0
    while True:
        depth += 1
        trail[depth, 0], trail[depth, 1] = node, 0
        _enter(draft, tally, work, node, depth)
        while trail[depth, 1] == 2 * (draft.column[trail[depth, 0]] >= 0):
            _leave(work, depth, trail[depth, 1] > 0)
            depth -= 1
            if depth == 0:
                return
        node = draft.first_child[trail[depth, 0]] + trail[depth, 1]
        trail[depth, 1] += 1


@inlined
def _enter(draft: Draft, tally: Tally, work: Shrinking, node: int, depth: int) -> None:
    own, upper, trail = work.frames[depth], work.frames[depth - 1], work.trail
    first, stop, rows = tally.bounds[node + 1], tally.bounds[node], draft.weight[node] / work.unit
    lanes = range(len(work.strengths))  # LLVM does not vectorise a loop that it knows is short
    parent = trail[depth - 1, 0] if node else 0
    per_row, per_parent_row = 1 / rows, work.unit / draft.weight[parent]
    here = trail[depth - 1, 2]
    trail[depth, 2] = here + stop - first
    for lane in lanes:  # the parent's label stands, unless a class that is here beats it
        own[LABEL + lane] = upper[LABEL + lane]
        own[TOP + lane] = upper[TOP + lane] - upper[REACH + lane] * upper[_TOP_SHARE + lane]
    for lane in range(BITS, _TOTAL):
        own[lane] = 0.0

    n_held, floor = 0.0, work.floor
    for entry in range(first, stop):
        count, held, label = tally.trained[entry], tally.held[entry], float(tally.label[entry])
        share, probability = count * per_row, work.probabilities[at(here + entry - first)]
        n_held += held
        if node:
            above = tally.above[entry]
            step = share - tally.trained[at(above)] * per_parent_row
            inherited = work.probabilities[at(here + above - tally.bounds[parent])]
            for lane in lanes:
                probability[lane] = inherited[lane] + upper[REACH + lane] * step
        else:
            probability[:] = share
        for lane in lanes:
            value = probability[lane]
            surprise = -_log2(max(value, 0.0) + floor)
            own[BITS + lane] += count * surprise
            own[HELD_LOSS + lane] += held * surprise
            wins = (value > own[TOP + lane]) & (count > 0)
            own[LABEL + lane] = label if wins else own[LABEL + lane]
            own[_TOP_SHARE + lane] = share if wins else own[_TOP_SHARE + lane]
            own[TOP + lane] = value if wins else own[TOP + lane]
    for entry in range(first, stop if n_held else first):
        held, label = tally.held[entry], float(tally.label[entry])
        for lane in lanes:
            own[HELD_ERRORS + lane] += held * (own[LABEL + lane] != label)

    for_few_rows = _SLIVER_BITS * max(1 - rows / _SLIVER_ROWS, 0.0)
    evidence, per_spread, is_root = work.evidence[node], 1 / work.spread, node == 0
    for lane in lanes:
        top, wrong = own[TOP + lane], own[HELD_ERRORS + lane]
        own[BITS + lane] += for_few_rows
        own[ERRORS + lane] = rows * (1 - top)
        # Log loss alone hangs on a few confident misses, so it is averaged with the Brier score.
        squares = (n_held - wrong) * (1 - top) * (1 - top) + wrong * top * top
        own[HELD_LOSS + lane] = (own[HELD_LOSS + lane] * (1 / _LOG2_E) + squares * per_spread) / 2
        reach = evidence / (evidence + work.strengths[lane])
        own[REACH + lane] = min(reach, upper[REACH + lane] + is_root)
    if len(work.prices) == 0:
        for field in range(len(work.by_node)):
            work.by_node[field, node] = own[field * LANES]
    elif draft.column[node] >= 0:
        for lane in range(_TOTAL, FRAME):
            own[lane] = 0.0


@inlined
def _leave(work: Shrinking, depth: int, splits: bool) -> None:
    """Adds to the parent's sums the node as a leaf or its children's sums, whichever costs less."""
    own, upper, prices = work.frames[depth], work.frames[depth - 1], work.prices
    lanes = range(len(work.strengths))
    for index in range(len(prices)):
        kind, price = at(index // LANES * LANES), prices[index]
        loss, held = own[BITS + kind :], own[HELD_LOSS + kind :]
        below, sums = own[at(index * LANES) :], upper[at(index * LANES) :]
        for lane in lanes:
            as_leaf, as_split = loss[lane] + price, below[_TOTAL + lane]
            own_held, held_below, leaves = held[lane], below[HELD + lane], below[LEAVES + lane]
            goes_on = splits & (as_split < as_leaf)
            sums[_TOTAL + lane] += as_split if goes_on else as_leaf
            sums[HELD + lane] += held_below if goes_on else own_held
            sums[LEAVES + lane] += leaves if goes_on else 1.0


@inlined
def _log2(value: float) -> float:
    """Good to 1e-7. The library's logarithm is a call, which would keep the lanes apart."""
    bits = np.float64(value).view(np.int64) + _HALF_AN_OCTAVE
    exponent = np.int64(bits >> 52 | _BITS_OF_2_52).view(np.float64) - (2.0**52 + 1023)
    mantissa = np.int64((bits & (1 << 52) - 1) + (1023 << 52) - _HALF_AN_OCTAVE).view(np.float64)
    x = (mantissa - 1) / (mantissa + 1)
    series = x * (1 + x * x * (1 / 3 + x * x * (1 / 5 + x * x * (1 / 7))))
    return exponent + 2 * _LOG2_E * series


@large_kernel
def shrink_numbers(
    draft: Draft, evidence: Array, strength: float, reach: Array, shift: Array
) -> None:
    """Fills `shift` with how far each node's answer moves from the mean of its rows."""
    reach[0], shift[0] = 1.0, 0.0
    for node in range(len(evidence)):
        if draft.column[node] >= 0:
            own = min(reach[node], evidence[node] / (evidence[node] + strength))
            for child in range(draft.first_child[node], draft.first_child[node] + 2):
                reach[child] = own
                shift[child] = shift[node] - (1 - own) * (draft.answer[child] - draft.answer[node])


@large_kernel
def score_numbers(
    draft: Draft, held: Routed, evidence: Array, strengths: Array, lasting: Array, spare: Array,
    paths: Array,
) -> None:  # fmt: skip
    """Adds to `paths` [strength, held loss or leaves, price]. `spare` has six rows, by node."""
    weight, misses, squares = spare[0], spare[1], spare[2]
    reach, shift, loss = spare[3], spare[4], spare[5]
    for node in range(len(evidence)):
        weight[node] = misses[node] = squares[node] = 0.0
        for row in held.places[held.start[node] : held.stop[node]]:
            own, miss = held.weight[at(row)], held.truth[at(row)] - draft.answer[node]
            weight[node] += own
            misses[node] += own * miss
            squares[node] += own * miss * miss
    for index in range(len(strengths)):
        shrink_numbers(draft, evidence, strengths[index], reach, shift)
        for node in range(len(evidence)):
            moved = shift[node]
            loss[node] = squares[node] + moved * (moved * weight[node] - 2 * misses[node])
        add_paths(draft, lasting, loss, paths[index])
