"""What a rule, a branch or a region asks of one column."""

import math
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from treecomp.features import Category
from treecomp.support.dates import DateForm
from treecomp.support.phrases import exact, listing, printable, word
from treecomp.support.results import jsonable

Range = tuple[float | None, float | None]  # above the first and at most the second; None is open
_EVERY_NUMBER = ((None, None),)


@dataclass
class Condition:
    """The values that pass. With none at all, no record can meet it."""

    column: str
    ranges: tuple[Range, ...] = ()
    categories: tuple[Category, ...] = ()
    negated: bool = False  # whether `categories` are the only ones that fail
    missing: bool = False
    unseen: bool = False
    dates: DateForm | None = field(default=None, repr=False)  # what the ranges count, if dates

    def __str__(self) -> str:
        return self.words

    @cached_property
    def words(self) -> str:
        return self.text()  # many rules share each condition

    def text(self, most: int | None = None) -> str:
        """Such as `30 < age ≤ 45 (or missing)`. It names at most `most` categories."""
        name, gaps = printable(self.column), self.gaps
        if self.ranges == _EVERY_NUMBER or (self.negated and not self.categories):
            return f"{name} is anything" if self.missing else f"{name} is not missing"
        tests = [range_text(name, each, self.dates) for each in self.ranges]
        if len(self.categories) == 1:
            tests.append(f"{name} {'≠' if self.negated else '='} {word(self.categories[0])}")
        elif self.categories:
            tests.append(f"{name} {'not in' if self.negated else 'in'} {{{self._named(most)}}}")
        if not tests:
            return f"{name} is {gaps}" if gaps else f"no {name} leads here"
        test = tests[0] if len(tests) == 1 else f"({' or '.join(tests)})"
        return f"{test} (or {gaps})" if gaps else test

    def caption(self, most: int) -> tuple[str, str]:
        """For a branch whose column is already named: the values, and what else goes that way."""
        if self.ranges == _EVERY_NUMBER or (self.negated and not self.categories):
            values = "any value"
        elif self.ranges:
            tests = [range_text("…", each, self.dates).removeprefix("… ") for each in self.ranges]
            values = " or ".join(tests)
        else:
            values = "all but " * self.negated + self._named(most)
        if not values:
            return self.gaps or "never", ""
        return values, self.gaps and f"or {self.gaps}"

    def _named(self, most: int | None) -> str:
        return listing([word(each) for each in self.categories[:most]], len(self.categories))

    @property
    def gaps(self) -> str:
        if self.unseen:
            return "missing or unseen" if self.missing else "unseen"
        return "missing" if self.missing else ""

    def to_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"column": self.column, "text": str(self)}
        if self.ranges:
            fields["ranges"] = [
                {"above": self._bound(low), "at_most": self._bound(high)}
                for low, high in self.ranges
            ]
        if self.categories or self.negated:
            fields["not_in" if self.negated else "in"] = list(map(jsonable, self.categories))
        return fields | {"missing": self.missing, "unseen": self.unseen}

    def _bound(self, cut: float | None) -> Any:
        return self.dates.written(cut) if self.dates and cut is not None else jsonable(cut)


def range_text(name: str, bounds: Range, dates: DateForm | None) -> str:
    low, high = bounds
    if high is None:
        bound, moved = _bound_text(low, dates)
        return f"{name} {'≥' if moved else '>'} {bound}"
    bound, moved = _bound_text(high, dates)
    upper = f"{name} {'<' if moved else '≤'} {bound}"
    if low is None:
        return upper
    if (low + 1 if dates else math.nextafter(low, math.inf)) == high:
        return f"{name} = {bound if dates else exact(high)}"
    bound, moved = _bound_text(low, dates)
    return f"{bound} {'≤' if moved else '<'} {upper}"


@lru_cache(8192)  # both branches of a split, and many rules under it, name its cut
def _bound_text(cut: float, dates: DateForm | None) -> tuple[str, bool]:
    """`x ≤ 0.9999999999999999` is `x < 1`. Also says whether the next float was the one to use."""
    if dates:
        return dates.written(cut), False
    text = exact(cut)
    if len(text) < 16 and cut != -5e-324:  # the float before 0 is the only short one that can gain
        return text, False
    after = exact(math.nextafter(cut, math.inf) + 0.0)
    return (after, True) if len(after) < len(text) / 2 else (text, False)
