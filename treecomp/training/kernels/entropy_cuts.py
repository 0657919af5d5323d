"""The cut of most information gain in a sorted column.

Most cuts are ruled out a block at a time, which takes nothing but counting. Only the blocks that
might hold the best cut are gone through row by row.
"""

import math
from typing import Any

from treecomp.support.jit import inlined
from treecomp.training.kernels.entropy import xlogx
from treecomp.training.kernels.records import N_LANES, Array, Counters, NodeSums, Rows, at, whole

# In rows for each class: a block must save more than it costs to weigh up.
_LEAST_BLOCK, _LEAST_WEIGHTED_BLOCK = 6, 2
_LEAST_BLOCKS = 4


@inlined
def best_entropy_cut(
    rows: Rows, counters: Counters, node: NodeSums, ahead: Array, words: Array,
    least: int, floor: float, is_weighted: Any,
) -> tuple[float, int, int]:  # fmt: skip
    """The gain, position (0 for none) and weight before the best cut that gains over `floor`.

    The rows in `ahead` are before every cut.
    """
    counts = counters.left[0]
    for place in range(node.n_present):
        counts[counters.present[place]] = 0
    for word in ahead:
        weight = rows.weight[at(word & rows.mask)] if is_weighted else 1
        counts[at(word >> rows.bits & rows.label_mask)] += weight

    n_blocks, blocks = 1, counters.blocks
    blocks[0].stop, blocks[0].most_gain = len(words), math.inf
    size = (node.n_present + 1) * (_LEAST_WEIGHTED_BLOCK if is_weighted else _LEAST_BLOCK)
    if len(words) >= _LEAST_BLOCKS * size:
        size = max(size, int(math.sqrt(len(words) / 2)), len(words) // (len(blocks) - 1) + 1)
        n_blocks, reached = _survey(rows, counters, node, words, size, least, is_weighted)
        floor = max(floor, reached - 2 * node.tie)

    best, best_position, best_weight, start = 0.0, 0, 0, 0
    for index in range(n_blocks):
        stop = min(blocks[index].stop, len(words) - 1)
        if blocks[index].most_gain > floor:
            gain, position, weight = _sweep(
                rows, counters, node, words, counters.left[index], at(start), at(stop),
                least, floor, is_weighted,
            )  # fmt: skip
            if position > 0:
                best, best_position, best_weight, floor = gain, position, weight, gain + node.tie
        start = stop
    return best, best_position, best_weight


@inlined
def _survey(
    rows: Rows, counters: Counters, node: NodeSums, words: Array, size: int, least: int,
    is_weighted: Any,
) -> tuple[int, float]:  # fmt: skip
    """Bounds the gain in each block. Gives the number of blocks, and the best gain between them.

    A gain is a convex term for each class, less a convex term for the two sizes. Within a block
    each term is replaced by its chord, which is linear in the class weights and so is highest
    where each class is wholly before or after the cut. The sizes' sag is then added back.
    """
    lanes, left, term, logs = counters.lanes, counters.left, counters.term, rows.xlogx
    before, sizes, gain = _start_terms(rows, counters, node, left[0])
    gain -= sizes
    for place in range(node.n_present):
        label = counters.present[place]
        for lane in range(N_LANES):
            lanes[label, lane] = 0 if lane else left[0, label]

    n_blocks, start, reached = 0, 0, -math.inf
    while start < len(words):
        stop = min(start + size, len(words))
        while stop < len(words) and (words[at(stop - 1)] ^ words[at(stop)]) >> rows.rank_shift == 0:
            stop += 1
        width = 0
        for position in range(at(start), at(stop)):
            word = words[position]
            weight = rows.weight[at(word & rows.mask)] if is_weighted else 1
            width += weight
            # A run of one class would wait on one counter, so rows take turns among several.
            lanes[at(word >> rows.bits & rows.label_mask), position % at(N_LANES)] += weight

        after = node.weight - before - width
        new_sizes = xlogx(before + width, logs) + xlogx(after, logs)
        slope = (new_sizes - sizes) / width
        most_gain = gain + _sag(before, width) + _sag(after, width)
        for place in range(node.n_present):
            label, count = counters.present[place], 0
            for lane in range(N_LANES):
                count += lanes[label, lane]
            left[n_blocks + 1, label] = count
            new_term = xlogx(whole(count), logs) + xlogx(counters.total[label] - count, logs)
            rise = new_term - term[label] - slope * (count - left[n_blocks, label])
            term[label] = new_term
            gain += rise
            most_gain += max(rise, 0.0)
        block = counters.blocks[n_blocks]
        block.stop, block.most_gain = stop, most_gain
        n_blocks, start, before, sizes = n_blocks + 1, stop, before + width, new_sizes
        if stop < len(words) and before >= least and after >= least:
            reached = max(reached, gain)
    return n_blocks, reached


@inlined
def _sag(start: int, width: int) -> float:
    """A bound on how far x·log2(x) falls below its chord from `start` to `start + width`."""
    return width * (width / (5.5 * start + 1.88 * width))


@inlined
def _start_terms(
    rows: Rows, counters: Counters, node: NodeSums, left: Array
) -> tuple[int, float, float]:
    """Sets each class's term at a cut. Gives the weight before, the sizes' term, and the rest."""
    before, terms = 0, node.impurity
    for place in range(node.n_present):
        label = counters.present[place]
        before += left[label]
        rest = counters.total[label] - left[label]
        counters.term[label] = xlogx(left[label], rows.xlogx) + xlogx(rest, rows.xlogx)
        terms += counters.term[label]
    sizes = xlogx(whole(before), rows.xlogx) + xlogx(node.weight - before, rows.xlogx)
    return before, sizes, terms


@inlined
def _sweep(
    rows: Rows, counters: Counters, node: NodeSums, words: Array, left: Array, start: int,
    stop: int, least: int, floor: float, is_weighted: Any,
) -> tuple[float, int, int]:  # fmt: skip
    """Moves rows across the cut one by one. A step costs the same for any number of classes."""
    total, term, logs = counters.total, counters.term, rows.xlogx
    before, _, terms = _start_terms(rows, counters, node, left)
    best, best_position, best_weight = 0.0, 0, 0
    for position in range(start, stop):
        word = words[position]
        label = at(word >> rows.bits & rows.label_mask)
        weight = rows.weight[at(word & rows.mask)] if is_weighted else 1
        count = left[label] + weight
        left[label] = count
        before += weight
        after = node.weight - before
        if is_weighted:
            new_term = xlogx(count, logs) + xlogx(total[label] - count, logs)
            sizes = xlogx(before, logs) + xlogx(after, logs)
        else:
            new_term = logs[at(count)] + logs[at(total[label] - count)]
            sizes = logs[at(before)] + logs[at(after)]
        terms += new_term - term[label]
        term[label] = new_term
        # Few cuts beat the best so far, so only those are checked for being cuts at all.
        gain, last = terms - sizes, whole(position)
        if gain > floor and is_cut(words, last, rows.rank_shift, before, after, least):
            best, best_position, best_weight = gain, last + 1, before
            floor = best + node.tie
    return best, best_position, best_weight


@inlined
def is_cut(words: Array, last: int, rank_shift: int, before: int, after: int, least: int) -> bool:
    """Whether the rows up to position `last` may be parted from the rest."""
    differs = (words[at(last)] ^ words[at(last + 1)]) >> rank_shift != 0
    return differs & (before >= least) & (after >= least)  # type: ignore[no-any-return]
