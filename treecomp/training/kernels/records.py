"""The arrays and records that the training kernels work on.

Weights and regression targets are held as whole numbers on a fine grid. Sums of them are then
exact, so they do not depend on the order of rows, and counts can be found by subtraction.

A node is a range of positions in `RankedTable.words`, and is known by its depth and first position.
Threads thus need no shared numbering: sorting the nodes by that key gives breadth-first order.

numba passes a tuple field by field. Inner functions take only the small tuples that they need,
which shortens compiling and, where numba counts references, each call.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# numba tests each signed index for wrap-around. Hot loops skip that by casting with this.
at: Any = np.uint64

# numba would compile a callee once more for a variable that began as a literal, but for this.
whole: Any = np.int64

TIE = 1e-9  # gains this close, in bits per row or as a share of the variance, are equal
ANY_DEPTH = 2**31 - 1
POOLED = -1  # stands for all the rare categories of a column, which share its last bin

COLUMN = np.dtype(
    [
        ("is_sorted", "?"),  # held in `words`; else in `bins`
        ("is_categorical", "?"),
        ("slot", "i8"),  # its row of `words`, or its column of `bins`
        ("missing", "i8"),  # the rank or code of a missing value, which is the highest
        ("group_start", "i8"),  # its stretch of `Work.groups`
    ],
    align=True,
)


class Rows(NamedTuple):
    """What the training rows weigh and say, and how a word packs rank | label | row."""

    bits: int  # that the row takes up
    mask: int
    label_mask: int = 0
    rank_shift: int = 63
    n_classes: int = 0  # 0 for regression
    is_weighted: bool = False
    unit: float = 1.0  # the weight of one row
    weight: Array = np.zeros(0, np.int64)
    target: Array = np.zeros(0)  # regression: centred and scaled
    amount: Array = np.zeros(0, np.int64)  # regression: weight × target
    xlogx: Array = np.zeros(0)  # n·log2(n) for small n


class RankedTable(NamedTuple):
    """The training table. Columns with few values are counted; the others are kept sorted."""

    rows: Rows
    columns: Array  # COLUMN records
    # words[0] lists the rows, and each later one holds a column in order of rank. Splitting a
    # node partitions its range in all of them, stably.
    words: Array
    bins: Array  # [row, counted column]: a rank or code, row by row so one pass counts them all
    bin_start: Array  # where each counted column's bins lie in a histogram
    # For each bin of a numeric column, a row that has its value. Where bins hold ranges of values
    # it is the bin's own place instead, and for a category its code or POOLED.
    bin_row: Array


class Growth(NamedTuple):
    """How to grow. The defaults are ID3's."""

    max_depth: int = ANY_DEPTH
    min_leaf: float = 0.0  # in rows
    by_ratio: bool = False  # gain ratio among the columns of at least average gain
    two_groups: bool = False  # two groups of categories, rather than a branch for each
    # So that a column with many values cannot win by chance, a split pays for the bits that it
    # takes to describe, at these rates. A cut in a wide gap is cheaper than one in a narrow gap.
    cut_charge: float = 0.0
    group_charge: float = 0.0
    is_c45: bool = False  # its own leaf sizes and charge for cuts; stop when nothing gains
    too_many_to_average: float = math.inf  # categories, in a column that gets a branch for each


# A node that waits to be grown. If its outer range is wider than its own, histogram `slot` still
# holds the outer range's counts.
TASK = np.dtype(
    [(name, "i8") for name in
     ("start", "stop", "depth", "parent_label", "slot", "outer_start", "outer_stop")]
)  # fmt: skip

NODE = np.dtype(
    [
        ("key", "i8"),  # depth << 32 | start
        ("weight", "f8"),
        ("loss", "f8"),  # as a leaf: the weight of the other classes, or the squared error
        ("answer", "f8"),  # the class, or the mean target
        *[(name, "i4") for name in ("stop", "column", "n_children", "otherwise")],
        ("low_row", "i4"),  # rows with the values on either side of a cut
        ("high_row", "i4"),
    ]
)
MEMBER = np.dtype([("parent_key", "i8"), ("branch", "i4"), ("code", "i4")])

# A column's best split of the current node.
SPLIT = np.dtype(
    [
        ("gain", "f8"),  # times the node's weight, less any charge; -inf if it cannot split
        ("spread", "f8"),  # the entropy of the branch sizes, times the node's weight
        ("position", "i8"),  # words or groups in the first branch; 0 for a branch per group
        ("n_groups", "i8"),
        ("missing_branch", "i8"),  # -1 if no number is missing here
        ("constant_from", "i8"),  # the depth on the current path from which it has one value
    ]
)

BLOCK = np.dtype([("stop", "i8"), ("most_gain", "f8")])  # a stretch of a sorted column
N_LANES = 4

PROGRESS = np.dtype([(name, "i8") for name in ("n_tasks", "n_nodes", "n_members", "rows_done")])


class Counters(NamedTuple):
    """Scratch space for the search of one column."""

    present: Array  # the classes at the current node
    total: Array  # by class: its weight at the node
    term: Array  # by class: its part of the entropy sum, or of a direction among the classes
    lanes: Array  # [class, lane]: counters that add up to a weight
    blocks: Array  # BLOCK records
    left: Array  # [block, class]: the weight before the block, or before the cut
    keys: Array  # sort keys of the groups


class Parting(NamedTuple):
    """Scratch space for sending a node's rows to its branches."""

    branch_of_code: Array
    side: Array  # by row, for two branches: bytes stay in cache
    branch: Array  # by row, for more
    bounds: Array  # the position where each branch starts
    cursor: Array
    spare: Array  # words on their way to a later branch


def new_parting(n_rows: int, n_codes: int) -> Parting:
    by_row = np.empty(n_rows, np.uint8), np.empty(n_rows, np.uint32)
    by_branch = np.empty(n_codes, np.int64), np.empty(n_codes, np.int64)
    return Parting(np.zeros(n_codes, np.uint32), *by_row, *by_branch, np.empty(n_rows, np.int64))


class Work(NamedTuple):
    """One thread's scratch space and output."""

    progress: Array  # one PROGRESS record
    tasks: Array  # a stack of TASK records
    nodes: Array  # NODE records
    members: Array  # MEMBER records
    splits: Array  # a SPLIT record for each column
    # [slot, class, bin]; the last class is their sum. Regression has one class, of amounts.
    histograms: Array
    wide: Array  # [class, code]: the same for one sorted column of categories
    groups: Array  # each column's bins that have rows here, in the order that they are cut
    counters: Counters
    parting: Parting


class NodeSums(NamedTuple):
    """What is known of the current node."""

    n_present: int
    weight: int
    mean: float  # regression only
    impurity: float  # entropy × weight, or the squared error
    tie: float  # TIE, and one bit, in the units of `impurity`
    bit: float


# What boosting adds to the search for a split: the sampled rows' slopes, and the ridge in their
# units. A lone tree passes `()`. numba settles `len(slopes)` before it compiles, so each kind of
# tree pays only for its own code.
Slopes = Any


class Draft(NamedTuple):
    """A grown tree, by node, parents before children. Pruning sets a node's column to -1."""

    column: Array
    cut: Array
    otherwise: Array
    first_child: Array
    n_children: Array
    member_start: Array
    members: Array
    start: Array  # the node's range of `rows`
    stop: Array
    rows: Array  # words: label | row
    weight: Array  # these three as in NODE
    loss: Array
    answer: Array
