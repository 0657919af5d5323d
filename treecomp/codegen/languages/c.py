"""C99 with no heap and no libc: a struct of typed inputs, and enums."""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from treecomp.codegen.bit_sweep import BLOCK, BitSweep, plan_bit_sweep
from treecomp.codegen.code_options import LayoutOptions
from treecomp.codegen.fixed_point import FixedPoint, fixed_point
from treecomp.codegen.language import Companion, Constants, Language, Limits
from treecomp.codegen.leaf_masks import LeafMasks, Ranking, plan_leaf_masks
from treecomp.codegen.literals import quoted
from treecomp.codegen.lockstep import Lockstep, plan_lockstep
from treecomp.codegen.names import identifier
from treecomp.codegen.program import Program
from treecomp.codegen.spelling import Input
from treecomp.codegen.steps import Branches, functions_of
from treecomp.codegen.twigs import Twig, TwigBranches
from treecomp.codegen.walks import Walk
from treecomp.core.cuts import floor_float32
from treecomp.core.flat_forest import FlatForest
from treecomp.core.threshold import with_one_score
from treecomp.features import Feature
from treecomp.support.errors import TreecompError
from treecomp.support.notation import NO_BREAK_SPACE, Swaps
from treecomp.support.options import Option
from treecomp.tree import LEAF, Floats, Forest

_WORDS = """
    alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char char16_t
    char32_t char8_t class co_await co_return co_yield compl complex concept const const_cast
    consteval constexpr constinit continue decltype default delete do double dynamic_cast else
    enum errno explicit export extern false far float for friend goto i386 if imaginary inline int
    interface linux long mips mutable namespace near new noexcept noreturn not not_eq nullptr
    operator or or_eq pixel private protected public register reinterpret_cast requires restrict
    return short signed sizeof small sparc static static_assert static_cast stderr stdin stdout
    struct sun switch template this thread_local throw true try typedef typeid typename typeof
    typeof_unqual uint16_t uint32_t uint8_t union unix unsigned using vector virtual void volatile
    wchar_t while xor xor_eq"""
# A prefix and a class can add up to one of the C library's names, as in "exit" and "success".
_LIBRARY_CONSTANTS = ("SIZE_MAX", "INT_MAX", "INT_MIN", "RAND_MAX", "EXIT_SUCCESS", "EXIT_FAILURE")
_OWN_CONSTANTS = (
    "H",
    "API",
    "FLASH",
    "LANES",
    "MISSING",
    "INFINITY",
    "REFUSED",
    "N_CLASSES",
    "SCORE_ONE",
    "NUMBER_ONE",
    "PROBA_ONE",
)
# A forest of more nodes and trees than these is too long to read, and faster as tables.
_MOST_TO_READ, _FEWEST_TREES = 1000, 8
_FEWEST_TO_SWEEP = 200  # nodes
_FEWEST_FOR_TWIGS = 150  # nodes
_STACK = 90_000  # bytes for a block of rows; musl gives a thread 128 kB
_LONGEST_CHAIN = 64  # comparisons that stand in for a switch on a small device


def _prefix(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", value):
        raise TreecompError(
            f'the prefix "{value}" cannot start a C name; '
            "use a letter, then letters, digits and underscores"
        )
    return value.rstrip("_")


@dataclass(frozen=True)
class COptions(LayoutOptions):
    prefix: Annotated[
        str, Option("the start of every symbol. Default: the file's name.", check=_prefix)
    ] = "model"
    float32: Annotated[bool, Option("float inputs, for small devices.", kind=bool)] = False
    integers: Annotated[
        str | None,
        Option(
            "whole-number inputs of this type, and no floating-point code.",
            choices=("int8", "int16", "int32"),
        ),
    ] = None

    def applied_to(self, forest: Forest) -> Forest:
        """On a small device one score for two classes halves the work."""
        forest = super().applied_to(forest)
        is_plain = forest.combine and [link.kind for link in forest.combine.links] in (
            [],
            ["softmax"],
        )
        is_pair = self.integers and is_plain and len(forest.classes or ()) == 2
        return with_one_score(forest) if is_pair else forest

    def check_against(self, forest: Forest) -> None:
        super().check_against(forest)
        if self.float32 and self.integers:
            raise TreecompError("--float32 and --integers do not go together")
        for feature in (forest.features[index] for index in forest.used if self.float32):
            if feature.dates and feature.dates.counts == "seconds":
                raise TreecompError(
                    f'a float cannot hold the seconds of "{feature.name}"; '
                    "drop --float32, or use --integers int32"
                )

    @classmethod
    def named_after(cls, stem: str) -> dict[str, Any]:
        return {"prefix": identifier(stem, "model")}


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
        reserved=(*_LIBRARY_CONSTANTS, *(f"{start}_{name}" for name in _OWN_CONSTANTS)),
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
        if self.is_small:
            return self._table_bytes < self._ifs_bytes
        is_many = len(self.forest.trees) >= _FEWEST_TREES and self.n_nodes > _MOST_TO_READ
        is_faster = is_many and not self.is_scorecard and self._fast_plan is not None
        return is_faster or super().prefers_tables

    @property
    def _costs(self) -> tuple[int, int, int, int]:
        """In bytes: a cut, an amount, and the code of a numeric test and of an addition."""
        return 4, 4, 28, 40

    @property
    def _ifs_bytes(self) -> float:
        """About what avr-gcc makes of them, as for the tables."""
        _, amount, test, addition = self._costs
        total = (8 + addition / 2) * len(self.walks)
        for walk in self.walks:
            tree, n_tested = walk.tree, len(walk.tree.cases.code)
            total += 6 * n_tested + test * np.isin(tree.feature, self._numeric_indices).sum()
            if walk.gives == "amounts":
                total += addition * sum(
                    len(walk.answers[leaf]) for leaf in np.flatnonzero(tree.feature == LEAF)
                )
            total += tree.n_leaves * (2 + 2 * amount if walk.gives == "number" else 4)
        return float(total)

    @property
    def _numeric_indices(self) -> list[int]:
        return [index for index, each in self.spelling.inputs.items() if not each.literals]

    @property
    def _table_bytes(self) -> float:
        (cut, amount, *_), tables = self._costs, self.tables
        link = 1 if tables.largest < 128 else 2
        total = 300 + 4 * cut * len(self.inputs) + 250 * bool(self.categorical)
        total += (cut + 3 * link + 1) * len(tables.cuts) + (1 + link) * len(tables.route_codes)
        if self.forest.combine or self.options.proba or not self.forest.classes:
            rows = self.leaf_rows
            total += 100 + (
                amount * len(rows.amounts) if rows else (amount + 3) * len(tables.amounts)
            )
        return total + len(tables.starts) * (not self.forest.combine) * (1 + self.options.rule)

    @property
    def leaf_masks(self) -> LeafMasks | None:
        plan = self._fast_plan if self.as_tables else None
        return plan if isinstance(plan, LeafMasks) else None

    @property
    def lockstep(self) -> Lockstep | None:
        plan = self._fast_plan if self.as_tables else None
        return plan if isinstance(plan, Lockstep) else None

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking.of(self._flat)

    @property
    def ranks(self) -> bool:
        """Whether the file searches for numbers among the cuts."""
        return bool(self.numeric and (self.leaf_masks or self.sweep))

    @cached_property
    def _flat(self) -> FlatForest:
        return FlatForest.of(self.forest)

    @property
    def _trades_size_for_speed(self) -> bool:
        return bool(self.forest.combine and self.inputs) and not self.is_small

    @cached_property
    def _fast_plan(self) -> LeafMasks | Lockstep | None:
        """For one record, in place of the compact tables."""
        if not self._trades_size_for_speed:
            return None
        return plan_leaf_masks(self._flat, self.ranking) or plan_lockstep(self._flat)

    @cached_property
    def sweep(self) -> BitSweep | None:
        """For a forest's batches, where they gain by it and a block of rows fits the stack."""
        is_wanted = self._trades_size_for_speed and self.options.layout != "ifs"
        is_wanted = is_wanted and (self.as_tables or self.n_nodes > _FEWEST_TO_SWEEP)
        plan = plan_bit_sweep(self.forest) if is_wanted else None
        return plan if plan and 8 * (plan.n_masks + BLOCK * len(self.base)) <= _STACK else None

    @staticmethod
    def merges(plan: BitSweep) -> tuple[set[int], list[int], list[int]]:
        """The inputs' first masks that take missing numbers, and the merges that ranking leaves."""
        pairs, n_own = (
            list(zip(plan.merge_targets, plan.merge_sources, strict=True)),
            plan.mask_starts[-1],
        )
        takes_missing = {target for target, source in pairs if target < source}
        unions = [pair for pair in pairs if pair[0] >= n_own]
        return takes_missing, [target for target, _ in unions], [source for _, source in unions]

    @staticmethod
    def trailing_zeros(number: int) -> int:
        return max((number & -number).bit_length() - 1, 0)

    @staticmethod
    def bit_places(multiplier: int) -> list[int]:
        """A lone bit's place, by the top six bits of its product with a de Bruijn number."""
        return np.argsort([(multiplier << bit) % 2**64 >> 58 for bit in range(64)]).tolist()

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
        forest = self.forest
        return bool(self.numeric or forest.combine or not forest.classes or self.options.proba)

    @property
    def has_overlong_text(self) -> bool:
        """Whether a category or label is longer than C promises that a string can be."""
        groups = (self.forest.classes or (), *(each.feature.categories for each in self.inputs))
        return any(len(str(value).encode()) > 4095 for group in groups for value in group)

    @cached_property
    def has_infinity(self) -> bool:
        """Whether some number is too large for the file's floats. One pads the cuts to search."""
        if self.ranks:
            return True
        numbers = [array for tree in self.forest.trees for array in (tree.cut, tree.values)]
        numbers += [np.array([self.forest.combine.threshold])] if self.forest.combine else []
        numbers += [np.array(each.feature.missing_range) for each in self.ranged]
        return bool(np.abs(np.concatenate(numbers)).max() > float(np.finfo(self.number_type).max))


class IntegerProgram(CProgram):
    """With whole-number inputs, whose least value stands for a missing one, and sums in fixed point."""

    def __init__(self, forest: Forest, language: Language, options: COptions) -> None:
        super().__init__(forest, language, options)
        self.input_bits = np.iinfo(self.number_type).bits
        self.largest_input = 2 ** (self.input_bits - 1) - 1
        self.fixed: FixedPoint = fixed_point(
            self.forest, self.links, options.proba, self.input_bits
        )
        self.language = replace(
            self.language, cut=self.whole_cut, number=self._amount, amount=self._amount
        )
        self.twigs: list[Twig] = []  # filled as the code is laid out
        for index in self.forest.used:
            self._check_cuts(index)

    has_infinity = uses_floats = False

    def whole_cut(self, cut: float, lowered: bool = False) -> str:
        """The same place among whole numbers, or one lower."""
        least = -self.largest_input - 1
        whole = math.floor(min(max(cut - lowered, least), self.largest_input - lowered))
        return f"{self.options.prefix.upper()}_MISSING" if whole == least else str(whole)

    def _amount(self, value: float) -> str:
        return str(self.fixed.amount(value))

    def _cuts_on(self, index: int) -> Floats:
        return self._flat.cut[self._flat.column == self.forest.used.index(index)]

    def _check_cuts(self, index: int) -> None:
        """Libraries write cuts of 1e300 or infinity to part missing numbers from all others."""
        sizes = np.abs(self._cuts_on(index) + 0.5)
        if sizes[sizes < 1e19].max(initial=0) > self.largest_input + 1:
            raise TreecompError(
                f'"{self.forest.features[index].name}" has cuts beyond the range of '
                f"{self.number_type}; use a wider type, or train on scaled numbers"
            )

    def missing_bounds(self, feature: Feature) -> tuple[Any, Any]:
        low, high = feature.missing_range or (1, 0)
        low, high = (
            math.ceil(max(low, -self.largest_input)),
            math.floor(min(high, self.largest_input)),
        )
        return (low, high) if low <= high else (1, 0)

    def fill(self, feature: Feature) -> Any:
        """A whole number on the same side of every cut."""
        assert feature.fill is not None
        cuts = self._cuts_on(self.forest.features.index(feature))
        for whole in np.clip(
            [np.floor(feature.fill), np.ceil(feature.fill)], -self.largest_input, self.largest_input
        ):
            if np.array_equal(whole <= cuts, feature.fill <= cuts):
                return int(whole)
        raise TreecompError(
            f'no whole number can stand for an empty "{feature.name}"; drop --integers'
        )

    @property
    def _types(self) -> dict[str, str]:
        real, most_codes = f"{self.number_type}_t", int(self._flat.n_codes.max(initial=0))
        types = {
            "real": real,
            "answer": "int32_t",
            "share": "int16_t",
            "wide": f"int{self.fixed.bits}_t",
        }
        return types | {"cell_type": real if most_codes <= self.largest_input else "int32_t"}

    def none_of(self, type_name: str) -> str:
        return f"({1 - 2 ** (int(type_name[3:-2]) - 1)} - 1)"

    @property
    def second_wins(self) -> str:
        return f"> {self._limit}"

    @property
    def _limit(self) -> int:
        """The greatest score that leaves the first class the answer."""
        most = 2 ** (self.fixed.bits - 1) - 2
        threshold = self.forest.combine.threshold if self.forest.combine else 0.0
        return math.floor(min(max(threshold * self.fixed.score_one, -most - 1), most))

    @property
    def exits(self) -> list[tuple[int | None, int | None]]:
        """After each tree: the scores at or below which, and above which, the rest cannot matter.

        A bound is None where no record can meet it yet.
        """
        if self.verdict != "second" or self.as_tables:
            return []
        so_far = self.fixed.reach[:, :, 0].cumsum(axis=0) + int(self.base[0])
        rest = so_far[-1] - so_far
        firsts, seconds = self._limit - rest[:, 1], self._limit - rest[:, 0]
        return [
            (int(first) if least <= first else None, int(second) if greatest > second else None)
            for first, second, (least, greatest) in zip(firsts, seconds, so_far, strict=True)
        ]

    @property
    def _costs(self) -> tuple[int, int, int, int]:
        cut, amount = self.input_bits // 8, self.fixed.bits // 8
        return cut, amount, 4 + 4 * cut, 7 * amount

    @cached_property
    def twig_width(self) -> int:
        """The amounts in a twig's leaf: one, or one for each score. 0 where trees stay whole."""
        kinds = {walk.gives for walk in self.walks}
        is_wanted = self.forest.combine and self.options.layout == "auto" and len(kinds) == 1
        if not is_wanted or self.n_nodes < _FEWEST_FOR_TWIGS or not self.leaf_rows:
            return 0
        return len(self.base) if "amounts" in kinds else 1

    def branches(self, walk: Walk) -> Branches:
        if not self.twig_width:
            return super().branches(walk)
        return TwigBranches(walk, self.spelling, self.twig_width, self.twigs)

    @property
    def _ifs_bytes(self) -> float:
        if not self.twig_width:
            return super()._ifs_bytes
        (cut, amount, test, addition), twigs = self._costs, list[Twig]()
        total = 150 + 12 * len(self.walks)
        for walk in self.walks:
            branches = TwigBranches(walk, self.spelling, self.twig_width, twigs)
            for step in (s for f in functions_of(branches, self.language, False) for s in f.steps):
                if step.kind == "answer":
                    total += (
                        addition * len(step.value) if walk.gives == "amounts" else 2 + 2 * amount
                    )
                total += 6 * len(step.members) or test * (step.kind == "if")
        return total + len(twigs) * (6 + 3 * (1 + cut) + 4 * amount * self.twig_width)


def _program(forest: Forest, language: Language, options: COptions) -> CProgram:
    return (IntegerProgram if options.integers else CProgram)(forest, language, options)


LANGUAGE = Language(
    "c",
    "C",
    {".c": "C99 with no heap and no libc, and its .h", ".h": "the same as one header"},
    _program,
    COptions,
    companions={".c": Companion(".h", "c/header.j2")},
    reserved=_WORDS.split(),
    limits=Limits(function_nodes=200, table_nodes=25_000, switch_members=2),
)
