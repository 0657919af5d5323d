"""C with whole-number inputs, whose least value stands for a missing one, and no floats."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from treecomp.codegen.fixed_point import FixedPoint, fixed_point
from treecomp.codegen.language import Language
from treecomp.codegen.languages.c.c_options import COptions
from treecomp.codegen.languages.c.c_program import CProgram
from treecomp.codegen.languages.c.twigs import Twig, TwigBranches
from treecomp.codegen.steps import Branches, functions_of
from treecomp.codegen.walks import Walk
from treecomp.features import Feature
from treecomp.support.errors import TreecompError
from treecomp.tree import Floats, Forest

_FEWEST_FOR_TWIGS = 150  # nodes


class IntegerProgram(CProgram):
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
        return self._flat.cut.compress(self._flat.column == self.forest.used.index(index))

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
        return TwigBranches(walk, self.spelling, self.twig_width, self.twigs, -self.largest_input)

    @property
    def _ifs_bytes(self) -> float:
        if not self.twig_width:
            return super()._ifs_bytes
        (cut, amount, test, addition), twigs = self._costs, list[Twig]()
        total = 150 + 12 * len(self.walks)
        for walk in self.walks:
            branches = TwigBranches(
                walk, self.spelling, self.twig_width, twigs, -self.largest_input
            )
            for step in (s for f in functions_of(branches, self.language, False) for s in f.steps):
                if step.kind == "answer":
                    total += (
                        addition * len(step.value) if walk.gives == "amounts" else 2 + 2 * amount
                    )
                total += 6 * len(step.members) or test * (step.kind == "if")
        return total + len(twigs) * (6 + 3 * (1 + cut) + 4 * amount * self.twig_width)
