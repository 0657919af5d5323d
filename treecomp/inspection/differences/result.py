"""What `diff` finds, and how that reads."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from treecomp.features import Category
from treecomp.inspection.conditions import Condition
from treecomp.support.phrases import fine_percent, listing, percent, printable, rounded, word
from treecomp.support.results import Result
from treecomp.support.text import counted

Example = dict[str, Category | None]  # has each column that either model reads
ROUNDING = 1e-12  # sums and probabilities that are this near differ only in how they were rounded
_MOST_NAMED, _MOST_ROWS = 5, 10  # in the text


class Criteria(NamedTuple):
    """What counts as a difference, and how many to list."""

    tolerance: float
    labels_only: bool
    limit: int


@dataclass(frozen=True)
class Region:
    """The records that match one old rule and one new rule, whose answers differ.

    A forest has no rule for a record, so there a region is only its example.
    """

    old_rule: int | None
    new_rule: int | None
    old_answer: Category
    new_answer: Category
    conditions: tuple[Condition, ...]
    example: Example
    rows: int | None = None  # the rows of the data that lie in it, if data was given

    def __str__(self) -> str:
        return self.text(change_text(self.old_answer, self.new_answer))

    def text(self, heading: str) -> str:
        named = self.example if self.old_rule is None else [c.column for c in self.conditions]
        cells = ", ".join(f"{printable(name)} = {word(self.example[name])}" for name in named)
        if self.old_rule is not None:
            rows = "" if self.rows is None else f"; {counted(self.rows, 'row')}"
            heading += f"  [old rule {self.old_rule}, new rule {self.new_rule}{rows}]"
        lines = [f"  {'  and' if n else 'where'} {each}" for n, each in enumerate(self.conditions)]
        example = f"  for example: {cells}" if cells else "  for every record"
        return "\n".join([heading, *lines, example])


@dataclass(frozen=True)
class Shift:
    """How one class's probability moves, or a regression's answer."""

    label: Category | None  # the class; None for a regression
    old: float
    new: float

    @property
    def size(self) -> float:
        return abs(self.new - self.old)

    def __str__(self) -> str:
        if self.label is None:
            return change_text(self.old, self.new)
        tried = ((fine_percent(self.old, n), fine_percent(self.new, n)) for n in range(3, 17))
        old, new = next((pair for pair in tried if pair[0] != pair[1]), (self.old, self.new))
        return f"P({word(self.label)}) {old} → {new}"


class Outcome(NamedTuple):
    """What the models show by themselves, with no data."""

    tried: int | None  # the records that were tried; None if every input is accounted for
    regions: Sequence[Region] = ()
    shift: Shift | None = None
    shift_at: Region | None = None


@dataclass(frozen=True)
class Flip:
    """The rows of the data that change their answer alike: in two lone trees, by the same rules."""

    old_rule: int | None
    new_rule: int | None
    old_answer: Category
    new_answer: Category
    rows: int


@dataclass(frozen=True)
class ChangedRow:
    row: int  # the first record is 1
    old_answer: Category
    new_answer: Category
    shift: Shift | None
    # For a forest: the part of the shift that each column accounts for, the largest first.
    columns: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class OnData:
    """What the rows of the data show. Without data, it is all empty."""

    rows: int | None = None
    flipped: int | None = None
    flips: tuple[Flip, ...] = ()  # every group, whatever the limit
    flipped_rows: tuple[int, ...] = ()  # all their numbers
    shifted: int | None = None  # the rows whose probabilities move by more than the tolerance
    mean_shift: float | None = None  # over all the rows
    changed_rows: tuple[ChangedRow, ...] = ()  # flips first, and the largest shifts first
    # For a forest: how much of a changed row's shift each column accounts for, on average.
    columns: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, repr=False, kw_only=True)
class Difference(Result, OnData):
    equivalent: bool | None  # None if no difference was found, and none was ruled out
    ok: bool  # equivalent or, with `fail_over`, few enough changed rows
    regions: tuple[Region, ...]  # those with the most flips first, then the broadest
    complete: bool  # whether those are all the regions
    shift: Shift | None  # the largest, if it is beyond the tolerance
    shift_at: Region | None
    tried: int | None  # the derived records, where they are not all that there can be
    verdict: str
    notes: tuple[str, ...]

    def __bool__(self) -> bool:
        """Whether there is, or may be, any difference."""
        return not self.equivalent

    def __str__(self) -> str:
        parts = ["\n".join([self.verdict, *self.notes, *self._data_lines()])]
        if self.changed_rows and self.columns:
            parts.append("\n".join(self._row_lines()))
        if self.shift and self.shift_at:
            found = " found" if self.tried else ""
            size = _size_text(self.shift.size, self.shift)
            parts.append(self.shift_at.text(f"The largest shift{found} is {size}: {self.shift}"))
        return "\n\n".join([*parts, *map(str, self.regions)])

    def _data_lines(self) -> list[str]:
        if (n_rows := self.rows) is None:
            return []

        def share(part: int, verb: str) -> str:
            return f"{part:,} of {counted(n_rows, 'row')} {verb} ({percent(part / (n_rows or 1))})"

        lines = [share(self.flipped or 0, "flip")]
        if self.flips and self.flips[0].old_rule is not None:
            lines[0] += f", in {counted(len(self.flips), 'group')} by old and new rule"
        elif self.flips:
            groups = self.flips[:_MOST_NAMED]
            named = [f"{change_text(f.old_answer, f.new_answer)} in {f.rows:,}" for f in groups]
            lines[0] += f": {listing(named, len(self.flips))}"
        like = next((each.shift for each in self.changed_rows if each.shift), None)
        if like and self.shifted:
            mean = _size_text(self.mean_shift or 0.0, like)
            lines.append(f"{share(self.shifted, 'shift')}; the mean over all is {mean}")
        if like and self.columns:
            sizes = list(self.columns.items())[:_MOST_NAMED]
            named = [f"{printable(name)} {_size_text(size, like)}" for name, size in sizes]
            lines.append(f"Behind the shifts, on average: {listing(named, len(self.columns))}")
        return [f"{line}." for line in lines]

    def _row_lines(self) -> list[str]:
        lines = ["The rows that change most:"]
        for each in self.changed_rows[:_MOST_ROWS]:
            facts = [str(each.shift)] if each.shift else []
            if each.old_answer != each.new_answer and not (each.shift and each.shift.label is None):
                facts.insert(0, change_text(each.old_answer, each.new_answer))
            if each.columns:
                facts.append(f"mainly by {', '.join(map(printable, list(each.columns)[:2]))}")
            lines.append(f"  row {each.row}: {'; '.join(facts)}")
        return lines


def change_text(old: Category, new: Category) -> str:
    """The shortest wording that tells the two apart."""
    if isinstance(old, float) and isinstance(new, float) and rounded(old) != rounded(new):
        return f"{rounded(old)} → {rounded(new)}"
    return f"{word(old)} → {word(new)}" if word(old) != word(new) else f"{old!r} → {new!r}"


def _size_text(size: float, like: Shift) -> str:
    return rounded(size, 3) if like.label is None else f"{rounded(100 * size, 3)} points"
