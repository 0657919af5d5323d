"""What C's templates are told: types and names, which layout a model gets, and its plan."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from treecomp.codegen.bit_sweep import BLOCK, BitSweep, plan_bit_sweep
from treecomp.codegen.language import Constants, Language
from treecomp.codegen.languages.c.c_options import COptions
from treecomp.codegen.languages.c.leaf_masks import LeafMasks, plan_leaf_masks
from treecomp.codegen.languages.c.lockstep import Lockstep, plan_lockstep
from treecomp.codegen.languages.c.twigs import Twigs
from treecomp.codegen.literals import quoted
from treecomp.codegen.program import Program
from treecomp.codegen.spelling import Input
from treecomp.core.cuts import floor_float32
from treecomp.features import Feature
from treecomp.support.errors import TreecompError
from treecomp.support.notation import NO_BREAK_SPACE, Swaps
from treecomp.tree import Floats, Forest

# A prefix and a class can add up to one of the C library's names, as in "exit" and "success".
_LIBRARY_CONSTANTS = ("SIZE_MAX", "INT_MAX", "INT_MIN", "RAND_MAX", "EXIT_SUCCESS", "EXIT_FAILURE")
_OWN_CONSTANTS = """
    H API FLASH LANES MISSING INFINITY REFUSED N_CLASSES SCORE_ONE NUMBER_ONE PROBA_ONE"""
_FEWEST_TREES = 8  # for tables to be faster than ifs
_FEWEST_TO_SWEEP = 200  # nodes
_SWEPT_LEAVES = 256  # in a tree, so that a byte can number them
_STACK = 90_000  # bytes for a block of rows; musl gives a thread 128 kB
_LONGEST_CHAIN = 64  # comparisons that stand in for a switch on a small device


class Sizes(NamedTuple):
    """About the bytes of flash that avr-gcc gives to each."""

    cut: int
    amount: int
    test: int  # the code that compares a number
    addition: int  # the code that adds an amount to a score


def _fitted(language: Language, options: COptions) -> Language:
    """C's record, with the names and numbers that follow from the options."""
    prefix, start = options.prefix, options.prefix.upper()

    def double(number: float) -> str:
        return f"{'-' * (number < 0)}{start}_INFINITY" if math.isinf(number) else repr(number + 0.0)

    def single(number: float) -> str:
        with np.errstate(all="ignore"):
            nearest = np.float32(number) + np.float32(0)
        return double(float(nearest)) if math.isinf(nearest) else f"{nearest!s}f"

    constants = Constants(
        type=lambda owner: f"{prefix}_{owner}_category" if owner else f"{prefix}_class",
        name=lambda owner, value: "_".join(filter(None, (prefix, owner, value))).upper(),
        reserved=(*_LIBRARY_CONSTANTS, *(f"{start}_{name}" for name in _OWN_CONSTANTS.split())),
    )
    language = replace(language, constants=constants, cut=double, number=double, amount=double)
    if not (options.float32 or options.integers):
        return language
    # avr-gcc may turn a switch into an array, which would take RAM.
    limits = replace(language.limits, switch_members=_LONGEST_CHAIN)
    return replace(
        language, cut=lambda cut: single(float(floor_float32(cut))), number=single, limits=limits
    )


class CProgram(Program):
    options: COptions

    def __init__(self, forest: Forest, language: Language, options: COptions) -> None:
        super().__init__(forest, _fitted(language, options), options)
        self.number_type = options.integers or ("float32" if options.float32 else "float64")

    @property
    def shorthands(self) -> dict[str, Any]:
        prefix, types = self.options.prefix, self._types
        if self.forest.classes:
            types["answer"] = self.spelling.label_type
        return {"p": prefix, "P": prefix.upper(), **types}

    @property
    def _types(self) -> dict[str, str]:
        """Of a numeric input, a predicted number, a probability, and a leaf's amount."""
        real = "float" if self.options.float32 else "double"
        wide = "double" if self.forest.combine else real
        return {"real": real, "answer": real, "share": real, "wide": wide, "cell_type": real}

    def none_of(self, type_name: str) -> str:
        """What a refused record gets in place of a number."""
        return f"{self.options.prefix.upper()}_MISSING"

    @staticmethod
    def narrowest(largest: int, signed: bool = False) -> str:
        """The narrowest integer type that holds a number, and if signed, its negative."""
        bits = next(bits for bits in (8, 16, 32, 64) if largest < 2 ** (bits - signed))
        return f"{'int' if signed else 'uint'}{bits}_t"

    def type_of(self, numbers: list[int]) -> str:
        return self.narrowest(max(map(abs, numbers), default=0), min(numbers, default=0) < 0)

    @staticmethod
    def included(name: str) -> str:
        if quoted(name) != f'"{name}"':
            raise TreecompError(f"C cannot include a header named {name!r}; choose another name")
        return quoted(name)

    @property
    def is_small(self) -> bool:
        """Whether the file is for a small device."""
        return self.number_type != "float64"

    @property
    def prefers_tables(self) -> bool:
        if super().prefers_tables:
            return True
        if self.is_small:
            return self._table_bytes < self._ifs_bytes
        is_many = len(self.forest.trees) >= _FEWEST_TREES and self.is_too_long_to_read
        return is_many and self.fast_plan is not None

    @property
    def _sizes(self) -> Sizes:
        return Sizes(4, 4, 28, 40)

    @property
    def _ifs_bytes(self) -> float:
        size, total = self._sizes, 0.0
        for code in self.as_ifs.values():
            total += 8 + size.addition / 2
            for step in (step for function in code.functions for step in function.steps):
                if step.kind != "answer":
                    total += 6 * len(step.members) or size.test * (step.kind == "if")
                elif code.gives == "amounts":
                    total += 4 + size.addition * len(step.value)
                else:
                    total += 2 + 2 * size.amount if code.gives == "number" else 4
        return total

    @property
    def _table_bytes(self) -> float:
        size, tables = self._sizes, self.tables
        link = 1 if tables.largest < 128 else 2
        total = 300 + 4 * size.cut * len(self.inputs) + 250 * bool(self.categorical)
        total += (size.cut + 3 * link + 1) * len(tables.cuts) + (1 + link) * len(tables.route_codes)
        if self.has_amounts or not self.forest.classes:
            held = self.amounts
            total += 100 + (size.amount + 3 * (not held.width)) * len(held.amounts)
        if not self.forest.combine:
            total += self._finest.tree.n_leaves * (1 + self.options.rule)
        return total

    @property
    def _trades_size_for_speed(self) -> bool:
        return bool(self.forest.combine and self.inputs) and not self.is_small

    @cached_property
    def fast_plan(self) -> LeafMasks | Lockstep | None:
        """For one record, in place of the compact tables."""
        if not self._trades_size_for_speed:
            return None
        return plan_leaf_masks(self.flat, self.ranks) or plan_lockstep(self.flat)

    @property
    def table_layout(self) -> str:
        """The template that finds one record's leaves in tables."""
        if not self.fast_plan:
            return "tables"
        return "leaf_masks" if isinstance(self.fast_plan, LeafMasks) else "lockstep"

    @cached_property
    def sweep(self) -> BitSweep | None:
        """For a forest's batches, where they gain by it and a block of rows fits the stack."""
        is_wanted = self._trades_size_for_speed and self.options.layout != "ifs"
        is_wanted = is_wanted and (self.as_tables or self.n_nodes > _FEWEST_TO_SWEEP)
        plan = plan_bit_sweep(self.forest, self.ranks, _SWEPT_LEAVES) if is_wanted else None
        return plan if plan and 8 * (plan.n_masks + BLOCK * len(self.base)) <= _STACK else None

    @property
    def twigs(self) -> Twigs | None:
        """Only a file in whole numbers has them."""
        return None

    @property
    def searches_cuts(self) -> bool:
        has_masks = self.as_tables and isinstance(self.fast_plan, LeafMasks)
        return bool(self.numeric and (has_masks or self.sweep))

    @property
    def uses_flash(self) -> bool:
        """Whether the file has tables that a small device must keep out of its RAM."""
        return self.is_small and (self.as_tables or self.has_link("affine", "piecewise"))

    def _neighbours(self, number: float) -> tuple[float, float]:
        """The nearest that an input can hold, below and above."""
        if not self.options.float32:
            return number, number
        return float(floor_float32(number)), -float(floor_float32(-number))

    @cached_property
    def _cuts(self) -> dict[str, Floats]:
        """By the name of their column."""
        cuts = zip(self._tabled.used, self.ranks.cuts, strict=True)
        return {self.forest.features[index].name: each for index, each in cuts}

    def fill(self, feature: Feature) -> Any:
        """What a cell with no value is read as, kept on the same side of every cut."""
        assert feature.fill is not None
        cuts = self._cuts.get(feature.name, np.zeros(0))
        for number in self._neighbours(feature.fill):
            if np.array_equal(number <= cuts, feature.fill <= cuts):
                return self.spelling.cut(number)
        flag = "--float32" if self.options.float32 else "--integers"
        raise TreecompError(
            f'no {self.number_type} can stand for an empty "{feature.name}"; drop {flag}'
        )

    def missing_bounds(self, feature: Feature) -> tuple[Any, Any]:
        """The ends of a missing range, rounded inwards."""
        assert feature.missing_range
        low, high = feature.missing_range
        return self.spelling.cut(self._neighbours(low)[1]), self.spelling.cut(high)

    @staticmethod
    def trailing_zeros(number: int) -> int:
        return max((number & -number).bit_length() - 1, 0)

    @staticmethod
    def bit_places(multiplier: int) -> list[int]:
        """A lone bit's place, by the top six bits of its product with a de Bruijn number."""
        return sorted(range(64), key=lambda bit: (multiplier << bit) % 2**64 >> 58)

    @property
    def has_doubles(self) -> bool:
        return not self.is_small or self.forest.combine is not None

    @cached_property
    def lenient(self) -> list[Input]:
        """The inputs whose categories may be respelled."""
        return [column for column in self.categorical if not column.feature.exact]

    @staticmethod
    def texts(column: Input) -> list[tuple[str, int, bool]]:
        """Never none, since C has no empty array. A NUL would end the text."""
        blank = ("", column.feature.missing_code, False)
        return [blank, *(each for each in column.texts if each[0] and "\0" not in each[0])]

    @staticmethod
    def swaps(column: Input) -> Swaps:
        feature = column.feature
        spaces = ((NO_BREAK_SPACE, " "),) if feature.is_numbered and column.form else ()
        return (*spaces, *(feature.dates or feature.notation).swaps)

    @cached_property
    def has_swaps(self) -> bool:
        return any(map(self.swaps, self.inputs))

    @staticmethod
    def binary(number: float) -> tuple[int, int]:
        """An odd number or 0, and the power of two that it is multiplied by."""
        if math.isinf(number):
            return int(math.copysign(1, number)), 1024
        above, below = number.as_integer_ratio()
        zeros = CProgram.trailing_zeros(above)
        return above >> zeros, zeros + 1 - below.bit_length()

    @property
    def uses_floats(self) -> bool:
        return bool(self.numeric or self.has_amounts or not self.forest.classes)

    @property
    def has_overlong_text(self) -> bool:
        """Whether a category or label is longer than C promises that a string can be."""
        groups = (self.forest.classes or (), *(each.feature.categories for each in self.inputs))
        return any(len(str(value).encode()) > 4095 for group in groups for value in group)

    @cached_property
    def has_infinity(self) -> bool:
        """Whether some number is too large for the file's floats. One pads the cuts to search."""
        if self.searches_cuts:
            return True
        numbers = [array for tree in self.forest.trees for array in (tree.cut, tree.values)]
        numbers += [np.array([self.forest.combine.threshold])] if self.forest.combine else []
        numbers += [np.array(each.feature.missing_range) for each in self.ranged]
        return bool(np.abs(np.concatenate(numbers)).max() > float(np.finfo(self.number_type).max))
