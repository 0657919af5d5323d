"""Decides how a query reads each column. templates/sql/reading.j2 has the expressions."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import count, product

from treecomp.features import EXACT_WHOLE, Category, Feature
from treecomp.support.dates import DateForm
from treecomp.support.notation import (
    MISSING_WORDS,
    NO_BREAK_SPACE,
    Notation,
    Swaps,
    lowered,
    trimmed,
)

# Up to this many categories keep their own spelling in the rules, at a WHEN each. Any more are
# written in lower case there, so that one list serves them all.
_MOST_RENAMED = 64
_MOST_CLEAN = 500  # categories that are listed though no rule tests for them
_MOST_SWAPS = 8  # in one expression; SQLite's parser cannot nest many more calls

Stages = list[tuple[str, ...]]  # the macros that add a column at each; the last gives the input


@dataclass(frozen=True)
class Renaming:
    """What one form of a cell stands for."""

    kept: list[Category] = field(default_factory=list)  # those that stand for their own text
    renamed: dict[str, list[Category]] = field(default_factory=dict)  # by what they become

    @classmethod
    def of(cls, pairs: Iterable[tuple[Category, str]], keeps: bool = True) -> "Renaming":
        kept: list[Category] = []
        renamed: dict[str, list[Category]] = defaultdict(list)
        for form, text in pairs:
            is_own = form == text or (type(form) is int and str(form) == text)
            (kept if keeps and is_own else renamed[text]).append(form)
        return cls(kept, dict(renamed))

    @property
    def singles(self) -> list[tuple[Category, str]]:
        """The forms that alone become some text. One CASE can try them all on one value."""
        return [(forms[0], text) for text, forms in self.renamed.items() if len(forms) == 1]

    @property
    def several(self) -> "Renaming":
        """All but the singles."""
        return Renaming(self.kept, {t: forms for t, forms in self.renamed.items() if forms[1:]})

    def __bool__(self) -> bool:
        return bool(self.kept or self.renamed)


@dataclass(frozen=True)
class CategoryReading:
    """A category is read as text, whatever the column's type."""

    texts: list[str]  # by code, as the rules write it
    blank: str
    raw: Renaming
    trimmed: Renaming
    lowered: Renaming
    numbers: Renaming
    stranger: int  # a number that is no category
    minds_nan: bool  # whether the text of a typed NaN would not be read as blank

    @property
    def unseen(self) -> str:
        return self.texts[-1]

    @property
    def stores_lowered(self) -> bool:
        return len(self.lowered.renamed) > _MOST_RENAMED + 1


def category_reading(feature: Feature, tested: Collection[int]) -> CategoryReading:
    """Only the codes that some rule tests for need to be told from an unseen one."""
    is_wide = len(tested) > _MOST_RENAMED
    texts = _texts(feature, is_wide)

    def text(code: int) -> str:
        return texts[code if code in tested else feature.unseen_code]

    blank, unseen = text(feature.blank_code), texts[-1]
    listed = {form: text(code) for form, code in feature.listed.items()}
    keys: dict[str, str] = {}
    if not (feature.exact or feature.is_numbered):
        keys = dict.fromkeys(MISSING_WORDS, blank) | {k: text(c) for k, c in feature.folded.items()}

    def after_trimming(form: str) -> str:
        if not feature.is_numbered:
            return keys.get(lowered(form), unseen)
        number = feature.notation.read(form)
        return blank if number != number else text(feature.float_codes.get(number, -1))  # type: ignore[arg-type]

    # A listed text needs an entry only where the later steps would get it wrong.
    tidy = {} if feature.exact else {f: t for f, t in listed.items() if f == trimmed(f)}
    tidy = {form: found for form, found in tidy.items() if found != after_trimming(form)}
    raw = {"": blank} if feature.exact else {}
    for form, found in listed.items():
        later = unseen if feature.exact else tidy.get(trimmed(form), after_trimming(trimmed(form)))
        is_clean = form == found != unseen and not feature.is_numbered
        if found != later or is_clean or form in raw:
            raw[form] = found
    if feature.missing_code <= _MOST_CLEAN and not (feature.exact or feature.is_numbered):
        # Clean cells stop at the first step, those that no rule tests for too.
        raw |= {own: own for own in texts[: feature.missing_code] if own in feature.codes}
    codes = feature.float_codes if feature.is_numbered else feature.number_codes
    numbers = {_exact(number): text(code) for number, code in codes.items() if _fits(number)}
    return CategoryReading(
        texts,
        blank,
        raw=Renaming.of(raw.items()),
        trimmed=Renaming.of(tidy.items()),
        lowered=Renaming.of((pair for pair in keys.items() if pair[1] != unseen), is_wide),
        numbers=Renaming.of(pair for pair in numbers.items() if pair[1] != unseen),
        stranger=next(number for number in count(-1, -1) if number not in codes),
        minds_nan=any(text(feature.code(nan)) != blank for nan in ("nan", "-nan", "NaN")),
    )


def _texts(feature: Feature, is_wide: bool) -> list[str]:
    def text(code: int, category: Category) -> str:
        if not isinstance(category, str):
            return str(int(category) if category % 1 == 0 else category)
        key = lowered(trimmed(category))
        return key if is_wide and feature.folded.get(key) == code else category

    texts = [text(*pair) for pair in enumerate(feature.categories)]
    for wish in ("", "(unseen)"):
        texts.append(next(free for n in count() if (free := wish + "?" * n) not in texts))
    return texts


def _fits(number: float) -> bool:
    """Larger integers are not exact as doubles, and match by their text."""
    return isinstance(number, float) or abs(number) < EXACT_WHOLE


def _exact(number: float) -> float:
    return int(number) if abs(number) < EXACT_WHOLE and number % 1 == 0 else number


def stages_of(feature: Feature, category: CategoryReading | None) -> Stages:
    """An expression that would be written out many times gets a column, and a stage, of its own."""
    texts = [*(f"swapped {n}" for n in range(1, len(swaps_of(feature)))), "text"]
    later: Stages = [(each,) for each in texts[1:]]
    if feature.dates:
        has_day = feature.dates.counts != "clock"
        fields = ("year", "month", "day") * has_day + ("seconds", "zone")
        return [
            ("typed_date",) * has_day + (texts[0],),
            *later,
            ("shape", "time"),
            fields,
            ("date",),
        ]
    if category and not feature.is_numbered:
        stored = ("typed_value",) * bool(category.numbers) + ("key",) * category.stores_lowered
        return [("raw", *stored), ("worded",)] if stored else [("worded",)]
    notation = feature.notation
    stages: Stages = [("number",)]
    if notation != Notation():
        units = [("unsuffixed",)] * bool(notation.suffix) + [("unprefixed",)] * bool(
            notation.prefix
        )
        stages = [("typed", texts[0]), *later, *units, ("number",)]
    if category:
        stages[0] = ("raw",) * bool(category.raw or category.trimmed) + stages[0]
        stages.append(("numbered",))
    return stages + [("in_range",)] * bool(feature.missing_range)


def swaps_of(feature: Feature) -> list[Swaps]:
    """In batches, one for each stage."""
    swaps = ((NO_BREAK_SPACE, " "),) * feature.is_numbered + (
        feature.dates or feature.notation
    ).swaps
    return [swaps[at : at + _MOST_SWAPS] for at in range(0, len(swaps) or 1, _MOST_SWAPS)]


def date_shapes(form: DateForm) -> list[str]:
    """How a day may be written, with a 9 for each digit."""
    short, year = ("9", "99"), ("99" if form.short_year else "9999",)
    own = product(*(year if field == "y" else short for field in form.order))
    shapes = [*map("-".join, product(("9999",), short, short)), *map(form.separator.join, own)]
    return list(dict.fromkeys(shapes))


def date_cut(feature: Feature, cut: float) -> str:
    """ISO text, which sorts as the dates do. The empty text is below them all."""
    assert feature.dates
    if cut == math.inf:
        return "9999-13"  # as a moment past the last year is written
    text = feature.dates.written(cut)
    return text if (feature.stated_number(text) or 0.0) <= cut else ""
