"""Decides how a query reads each column. templates/sql/reading.j2 has the expressions."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import count, product
from typing import Any

from treecomp.codegen.spelling import Input
from treecomp.features import EXACT_WHOLE, Category, Feature
from treecomp.support.notation import MISSING_WORDS, NO_BREAK_SPACE, PLAIN, Swaps, lowered, trimmed

# Up to this many categories keep their own spelling in the rules, and are sought one by one. Any
# more are written in lower case there, so that one list serves them all.
_MOST_RENAMED = 64
_MOST_CLEAN = 500  # categories that are listed though no rule tests for them
_MOST_SWAPS = 8  # in one expression; SQLite's parser cannot nest many more calls
_ANY_NUMBER = (1e300, math.inf)  # cuts that only set missing cells apart; the first is LightGBM's


class Renaming:
    """The text that each form of a cell stands for."""

    def __init__(self, texts: dict[Any, str]) -> None:
        own = [form for form in texts if type(form) is not float and str(form) == texts[form]]
        self.kept: list[Category] = own if len(own) > _MOST_RENAMED else []
        kept = set(self.kept)
        self.renamed = {form: text for form, text in texts.items() if form not in kept}

    def __bool__(self) -> bool:
        return bool(self.kept or self.renamed)


class CategoryReading:
    """A category is read as text, whatever the column's type, by the steps of `Feature.code`.

    Only the codes that some rule tests for need to be told from an unseen one.
    """

    def __init__(self, feature: Feature, tested: Collection[int]) -> None:
        self.texts = texts = _texts(feature, is_wide=len(tested) > _MOST_RENAMED)

        def text(code: int) -> str:
            return texts[code if code in tested else feature.unseen_code]

        self.blank, self.unseen = text(feature.blank_code), texts[-1]
        folds = not (feature.exact or feature.is_numbered)
        folded = {key: text(code) for key, code in feature.folded.items()}
        self.lowered = Renaming({key: each for key, each in folded.items() if each != self.unseen})
        self.blank_words = [word for word in MISSING_WORDS if folds and word not in folded]
        folded |= dict.fromkeys(self.blank_words, self.blank)

        def by_last_steps(form: str) -> str:
            if not feature.is_numbered:
                return folded.get(lowered(form), self.unseen)
            number: Any = feature.notation.read(form)
            return self.blank if number != number else text(feature.float_codes.get(number, -1))

        # A listed text needs an entry only where the later steps would get it wrong.
        listed = {form: text(code) for form, code in feature.listed.items()}
        tidy = {f: each for f, each in listed.items() if f == trimmed(f) and not feature.exact}
        later = {form: tidy.get(trimmed(form), by_last_steps(trimmed(form))) for form in listed}
        raw = {form: each for form, each in listed.items() if each != later[form]}
        self.raw = Renaming({"": listed.get("", self.blank)} | raw if feature.exact else raw)
        self.trimmed = Renaming({f: each for f, each in tidy.items() if each != by_last_steps(f)})

        # A short cut for the texts that need none of those steps.
        quick = {*tested, *range(feature.missing_code if len(texts) < _MOST_CLEAN else 0)}
        self.clean = [texts[c] for c in sorted(quick) if folds and feature.code(texts[c]) == c]

        codes = feature.float_codes if feature.is_numbered else feature.number_codes
        # Larger integers are not exact as doubles, and match by their text.
        numbers = {
            int(n) if abs(n) < EXACT_WHOLE and n % 1 == 0 else n: texts[code]
            for n, code in codes.items()
            if code in quick and (isinstance(n, float) or abs(n) < EXACT_WHOLE)
        }
        self.numbers = Renaming(numbers)
        self.stranger = next(number for number in count(-1, -1) if number not in codes)
        # Whether the text of a typed NaN would be read as other than blank.
        self.minds_nan = any(text(feature.code(t)) != self.blank for t in ("nan", "-nan", "NaN"))


def _texts(feature: Feature, is_wide: bool) -> list[str]:
    """By code, as the rules write it."""

    def text(code: int, category: Category) -> str:
        if not isinstance(category, str):
            return str(int(category) if category % 1 == 0 else category)
        key = lowered(trimmed(category))
        return key if is_wide and feature.folded.get(key) == code else category

    texts = [text(*pair) for pair in enumerate(feature.categories)]
    for wish in ("", "(unseen)"):
        texts.append(next(free for n in count() if (free := wish + "?" * n) not in texts))
    return texts


@dataclass(frozen=True, eq=False, kw_only=True)
class SqlInput(Input):
    dialect: str
    cuts: set[float]
    categories: CategoryReading | None

    @cached_property
    def stages(self) -> list[tuple[str, ...]]:
        """The macros of reading.j2 that add a column at each stage. The last gives the input.

        An expression that would be written out many times gets a column of its own.
        """
        feature, categories = self.feature, self.categories
        if categories and not feature.is_numbered:
            return [("category",)]
        first, *later = *(f"swapped {n}" for n in range(1, len(self.swaps))), "text"
        if feature.dates:
            has_day = feature.dates.counts != "clock"
            start = ("typed_date",) * has_day + (first,)
            fields = ("field y", "field m", "field d") * has_day + ("seconds", "zone")
            return [start, *zip(later), ("shape", "time"), fields, ("date",)]
        stages: list[tuple[str, ...]] = [("number",)]
        if (notation := feature.notation) != PLAIN:
            later += ["unsuffixed"] * bool(notation.suffix) + ["unprefixed"] * bool(notation.prefix)
            later += ["plain"] * (self.dialect == "sqlite")
            stages = [("typed", first), *zip(later), ("number",)]
        if categories:
            stages[0] = ("raw",) * bool(categories.raw or categories.trimmed) + stages[0]
            stages.append(("category",))
        return stages + [("in_range",)] * bool(feature.missing_range)

    def part(self, macro: str) -> str:
        """The name of the column that a macro makes; empty if it makes none."""
        if macro in self.stages[-1]:
            return self.id
        is_stored = any(macro in stage for stage in self.stages)
        return f"{self.id} {macro.replace('_', ' ')}" if is_stored else ""

    @cached_property
    def swaps(self) -> list[Swaps]:
        """In batches, one for each stage."""
        form = self.feature.dates or self.feature.notation
        swaps = ((NO_BREAK_SPACE, " "),) * self.feature.is_numbered + form.swaps
        return [swaps[at : at + _MOST_SWAPS] for at in range(0, len(swaps) or 1, _MOST_SWAPS)]

    @property
    def may_hold_flags(self) -> bool:
        """Whether it may have been a column of booleans, which have one place to be cut."""
        cuts = self.cuts.difference(_ANY_NUMBER)
        return bool(self.categories) or (len(cuts) <= 1 and all(0 <= cut < 1 for cut in cuts))

    @property
    def near_cuts(self) -> tuple[str, list[int]]:
        """A scale, and the whole numbers that it makes of any number within some bits of a cut."""
        cuts = {*self.cuts, *(self.feature.missing_range or ())}
        largest = max({*map(abs, cuts)}.difference(_ANY_NUMBER), default=0.0) or 1.0
        scale = f"1e{min(8 - math.floor(math.log10(largest)), 300)}"
        near: set[int] = set()
        for cut in cuts:
            ends = (cut * float(scale) * (1 + slack) + 0.5 for slack in (-1e-14, 1e-14))
            low, high = sorted(int(min(max(end, -(2**63)), 2**63 - 1)) for end in ends)  # as CAST
            near.update(range(low, high + 1))
        return scale, sorted(near)

    @property
    def date_shapes(self) -> list[str]:
        """How a day may be written, with a 9 for each digit."""
        form = self.feature.dates
        assert form
        short, year = ("9", "99"), ("99" if form.short_year else "9999",)
        own = product(*(year if field == "y" else short for field in form.order))
        iso = product(("9999",), short, short)
        return list(dict.fromkeys([*map("-".join, iso), *map(form.separator.join, own)]))
