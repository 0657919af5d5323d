"""A library's model in its own terms: two-way splits on the columns that its trees are given."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treecomp.core.cuts import floor_float32
from treecomp.features import Category, Feature
from treecomp.importers.raw_columns import is_blank
from treecomp.importers.user_rows import UserRows
from treecomp.support.errors import TreecompError
from treecomp.tree import LEAF, Combine, Floats

Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]
GIVE_DATA = "give the rows that it was fitted on as data="


@dataclass(frozen=True, eq=False)
class Splits:
    """The nodes of a tree with its root first, or of several trees one after another.

    A value goes left if it is at most the cut or, in a split on a set, if its whole part is one
    of the split's codes. A cut is for 64-bit values: readers fold their library's casts into it.
    """

    column: Indices  # LEAF for a leaf
    cut: Floats
    left: Indices
    right: Indices
    missing_left: Flags
    rows: Floats
    on_set: Flags
    set_node: Indices  # with `set_code`, ascending: each code that goes left
    set_code: Indices
    leaf: Indices  # with `output` and `amount`, ascending: what each leaf holds
    output: Indices
    amount: Floats
    # In a lone classification tree: each node's class, and any probabilities apart from its counts.
    label: Indices | None = None
    shares: Floats | None = None

    @classmethod
    def of(
        cls,
        *,
        is_leaf: Flags,
        column: ArrayLike,
        cut: Floats,
        left: ArrayLike,
        right: ArrayLike,
        missing_left: ArrayLike,
        rows: ArrayLike,
        amounts: Floats,
        first_output: int = 0,
        on_set: ArrayLike | None = None,
        sets: tuple[ArrayLike, ArrayLike] = ((), ()),
    ) -> Self:
        """One tree, checked. `amounts` has a row for each node and a column for each output."""
        n = len(is_leaf)
        column, left, right = (np.asarray(each, np.intp) for each in (column, left, right))
        missing_left, rows = np.asarray(missing_left, np.bool_), np.asarray(rows, np.float64)
        on_set = np.zeros(n, np.bool_) if on_set is None else np.asarray(on_set, np.bool_)
        per_node = (is_leaf, column, cut, left, right, missing_left, rows, on_set, amounts[:, 0])
        if n == 0 or any(each.shape != (n,) for each in per_node):
            raise ValueError("a tree's lists differ in length")
        # With one parent at most for each node and none for the root, no walk can loop.
        children = np.concatenate((left[~is_leaf], right[~is_leaf]))
        if np.any((children < 1) | (children >= n)) or np.any(np.bincount(children) > 1):
            raise ValueError("a tree's branches do not form a tree")
        if np.any(~is_leaf & ((column < 0) | (np.isnan(cut) & ~on_set))):
            raise ValueError("a split has no column or no cut")
        set_node, set_code = (np.asarray(each, np.intp) for each in sets)
        if not np.all(on_set[set_node] & ~is_leaf[set_node] & (set_node >= 0) & (set_code >= 0)):
            raise ValueError("a set of categories is out of place")
        leaf, output = np.nonzero(is_leaf[:, None] & ((amounts != 0) | (amounts.shape[1] == 1)))
        return cls(
            column=np.where(is_leaf, LEAF, column),
            cut=cut,
            left=left,
            right=right,
            missing_left=missing_left,
            rows=rows,
            on_set=on_set & ~is_leaf,
            set_node=set_node,
            set_code=set_code,
            leaf=leaf,
            output=output + first_output,
            amount=amounts[leaf, output],
        )

    @classmethod
    def joined(cls, trees: Sequence[Self]) -> tuple[Self, Indices]:
        """Several trees with their nodes numbered throughout, and where each tree starts."""
        starts = np.cumsum([0, *(len(tree.column) for tree in trees)])
        if len(trees) == 1:
            return trees[0], starts
        arrays = {}
        for name in (each.name for each in fields(cls) if each.default is not None):
            parts = [getattr(tree, name) for tree in trees]
            if name in ("left", "right", "set_node", "leaf"):
                parts = [part + start for part, start in zip(parts, starts, strict=False)]
            arrays[name] = np.concatenate(parts)
        return cls(**arrays), starts


@dataclass(frozen=True, eq=False)
class Encoding:
    """How an estimator itself makes codes of the values in a column."""

    categories: Sequence[Any]
    code_of: Callable[[Any], float] = float
    category_type: NDArray[Any] | None = None  # if it must be given a pandas category type
    truncates: bool = False  # whether it takes the code 1.5 for 1
    is_inferred: bool = False  # from the values in the user's rows

    @classmethod
    def by_place(cls, categories: Iterable[Any], category_type: NDArray[Any] | None = None) -> Self:
        """Each category's code is its place. NaN and any other value are missing."""
        listed = list(categories)
        codes = {e: code for code, e in enumerate(listed) if e is None or not is_blank(e)}
        return cls(listed, lambda value: codes.get(value, math.nan), category_type)

    @classmethod
    def of_codes(cls, met: set[int], others: Iterable[Any] = (), truncates: bool = False) -> Self:
        """A model lists only the codes that it had use for, so small gaps were likely met too."""
        gaps = range(min(max(met, default=0), 4 * len(met) + 64))
        return cls([*met, *gaps, *others], truncates=truncates)

    def __call__(self, values: NDArray[Any]) -> Floats:
        return np.array([self.code_of(each) for each in values.tolist()], np.float64)


Outcome = tuple[NDArray[Any] | None, NDArray[Any]]  # any labels; and probabilities or numbers


def run_estimator(model: Any, rows: Any) -> Outcome:
    """A step may change the rows that it is given, so each call gets its own."""
    if hasattr(model, "predict_proba"):
        return model.predict(rows.copy()), model.predict_proba(rows.copy())
    return None, model.predict(rows.copy())


@dataclass(frozen=True, eq=False)
class Source:
    trees: Sequence[Splits]
    names: Sequence[str]  # of its columns
    classes: tuple[Category, ...] | None
    combine: Combine | None
    origin: str
    has_names: bool = False  # whether they are the user's, and not made up
    # By column, given any of the user's rows as they reach the estimator.
    encodings: Callable[[UserRows | None], Mapping[int, Encoding]] = lambda _: {}
    readings: Mapping[int, Feature] = field(default_factory=dict)  # our own estimators' columns
    missing_ranges: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    absent: float = 0.0  # what it takes an entry for that a sparse matrix leaves out
    dense_zero: float = 0.0  # in a dense matrix, it reads any number this small as zero
    narrowed_kinds: str = ""  # the kinds of NumPy array that it casts to 32 bits, if not all
    seems_narrowed: bool = False  # whether its cuts show that it was fitted on such an array
    # The cut that it makes between two neighbours among the training values.
    cut_between: Callable[[Floats, Floats], Floats] = lambda low, high: (low + high) / 2
    cuts_at_values: bool = False  # whether its cuts are values of training, not halfway between
    precision: type[np.floating[Any]] = np.float64  # of its sums
    # Runs the model that the user gave. None for a file.
    run: Callable[[Any, Any], Outcome] | None = None
    threshold: float | None = None  # as in `Forest`
    weighted: bool = False
    notes: tuple[str, ...] = ()


def listed_codes(trees: Sequence[Splits]) -> dict[int, set[int]]:
    """For each column that is split by sets, the codes in any of them."""
    listed: dict[int, set[int]] = {}
    for tree in trees:
        for column in tree.column[tree.on_set].tolist():
            listed.setdefault(column, set())
        columns = tree.column[tree.set_node].tolist()
        for column, code in zip(columns, tree.set_code.tolist(), strict=True):
            listed[column].add(code)
    return listed


def float32_cuts(bounds: ArrayLike) -> Floats:
    """For each bound, the largest 64-bit number that is still at most it once cast to 32 bits."""
    bounds = np.asarray(bounds, np.float64)
    below = floor_float32(bounds)
    # Rounding treats infinity as the power of two after the largest finite number.
    neighbours = np.array([below, np.nextafter(below, np.inf)], np.float64)
    middle = neighbours.clip(-(2.0**128), 2.0**128).mean(axis=0)
    cuts = np.where(middle.astype(np.float32) == below, middle, np.nextafter(middle, -np.inf))
    return np.where(bounds == np.inf, np.inf, cuts)


def even_odds(dtype: type[np.floating[Any]]) -> float:
    """The largest score whose sigmoid still rounds to one half, where the first class wins."""
    return 1.5 * float(np.finfo(dtype).epsneg)


def set_bits(words: NDArray[np.uint32]) -> Flags:
    """Bitsets as flags along the last axis, lowest bit first."""
    octets = np.ascontiguousarray(words, "<u4").view(np.uint8)
    return np.unpackbits(octets, axis=-1, bitorder="little").view(np.bool_)


def unsupported(what: str, advice: str = "") -> TreecompError:
    return TreecompError(f"cannot convert {what}" + (f"; {advice}" if advice else ""))


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Reports a model file's missing or misshapen parts as damage."""
    try:
        yield
    except TreecompError:
        raise
    except KeyError as error:
        raise TreecompError(f"{name} is damaged: the field {error} is missing") from None
    except (ValueError, TypeError, IndexError, AttributeError, OverflowError, RecursionError) as e:
        raise TreecompError(f"{name} is damaged: {e}") from None
