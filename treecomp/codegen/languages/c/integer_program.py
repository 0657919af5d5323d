"""C with whole-number inputs, whose least value stands for a missing one, and no floats."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from treecomp.codegen.fixed_point import FixedPoint, fixed_point
from treecomp.codegen.language import Language
from treecomp.codegen.languages.c.c_options import COptions
from treecomp.codegen.languages.c.c_program import CProgram, Sizes
from treecomp.codegen.languages.c.twigs import TwigBranches, Twigs
from treecomp.codegen.steps import Branches
from treecomp.codegen.walks import Walk
from treecomp.features import Feature
from treecomp.support.errors import TreecompError
from treecomp.tree import Forest

_FEWEST_FOR_TWIGS = 150  # nodes


class IntegerProgram(CProgram):
    fixed: FixedPoint
    has_infinity = uses_floats = False

    def __init__(self, forest: Forest, language: Language, options: COptions) -> None:
        super().__init__(forest, language, options)
        self.input_bits = np.iinfo(self.number_type).bits
        self.largest_input = 2 ** (self.input_bits - 1) - 1
        self.fixed = fixed_point(self.forest, self.links, options.proba, self.input_bits)
        spell = self._amount
        self.language = replace(self.language, cut=self.whole_cut, number=spell, amount=spell)
        for name, each in self._cuts.items():
            # Libraries write cuts of 1e300 or infinity to part missing numbers from all others.
            if np.abs(each[np.abs(each) < 1e19] + 0.5).max(initial=0) > self.largest_input + 1:
                raise TreecompError(
                    f'"{name}" has cuts beyond the range of {self.number_type}; '
                    "use a wider type, or train on scaled numbers"
                )

    def whole_cut(self, cut: float, lowered: bool = False) -> str:
        """The same place among whole numbers, or one lower."""
        least = -self.largest_input - 1
        whole = math.floor(min(max(cut - lowered, least), self.largest_input - lowered))
        return f"{self.options.prefix.upper()}_MISSING" if whole == least else str(whole)

    def _amount(self, value: float) -> str:
        return str(self.fixed.amount(value))

    def missing_bounds(self, feature: Feature) -> tuple[Any, Any]:
        assert feature.missing_range
        low = math.ceil(max(feature.missing_range[0], -self.largest_input))
        high = math.floor(min(feature.missing_range[1], self.largest_input))
        return (low, high) if low <= high else (1, 0)

    def _neighbours(self, number: float) -> tuple[float, float]:
        held = min(max(number, -self.largest_input), self.largest_input)
        return math.floor(held), math.ceil(held)

    @property
    def _types(self) -> dict[str, str]:
        real, wide = f"{self.number_type}_t", f"int{self.fixed.bits}_t"
        cell = real if self.flat.n_codes.max(initial=0) <= self.largest_input else "int32_t"
        return {
            "real": real,
            "answer": "int32_t",
            "share": "int16_t",
            "wide": wide,
            "cell_type": cell,
        }

    def none_of(self, type_name: str) -> str:
        return f"({1 - 2 ** (int(type_name[3:-2]) - 1)} - 1)"

    @property
    def second_wins(self) -> str:
        return f"> {self._limit}"

    @property
    def _limit(self) -> int:
        """The greatest score that leaves the first class the answer."""
        most, one = 2 ** (self.fixed.bits - 1) - 2, self.fixed.score_one
        threshold = self.forest.combine.threshold if self.forest.combine else 0.0
        # Not rounded down: 57 votes in 100 are not above 0.57, but 0.57 * 100 is under 57.
        nearest = round(min(max(threshold * one, -most), most))
        return nearest - (nearest / one > threshold)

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

    @cached_property
    def _twigs(self) -> Twigs | None:
        is_wanted = self.forest.combine and self.options.layout == "auto"
        if not is_wanted or self.n_nodes < _FEWEST_FOR_TWIGS or not self.amounts.width:
            return None
        return Twigs(self.amounts.width, -self.largest_input)

    @property
    def twigs(self) -> Twigs | None:
        return self._twigs if self.code else None

    @property
    def uses_flash(self) -> bool:
        return bool(self.as_tables or self.fixed.curve or self.twigs)

    def branches(self, walk: Walk) -> Branches:
        twigs = self._twigs
        return TwigBranches(walk, self.spelling, twigs) if twigs else super().branches(walk)

    @property
    def _sizes(self) -> Sizes:
        cut, amount = self.input_bits // 8, self.fixed.bits // 8
        return Sizes(cut, amount, test=4 + 4 * cut, addition=7 * amount)

    @property
    def _ifs_bytes(self) -> float:
        total, size = super()._ifs_bytes, self._sizes
        if twigs := self._twigs:
            row = size.amount * twigs.width
            total += 150 + len(twigs.entries) * (6 + 3 * (1 + size.cut) + 4 * row)
            total += len(twigs.rows) * (6 + row)
        return total
