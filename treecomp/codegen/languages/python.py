"""Python: nested ifs over a mapping of raw values."""

import keyword
import math
import re
from collections import defaultdict
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from treecomp.codegen.code_options import LayoutOptions
from treecomp.codegen.language import Language, Limits
from treecomp.codegen.program import Program
from treecomp.codegen.spelling import Input
from treecomp.codegen.steps import Function, Step
from treecomp.codegen.walks import Gives
from treecomp.features import Category

# Besides keywords: the names that the template uses beside the inputs, and one that ruff dislikes.
_OWN_WORDS = ("record", "float", "predict", "rule", "scores", "total", "score", "each", "l")
_KEYWORDS = {"if": ("if", "elif"), "answer": ("", "else")}  # at a block's start, and later in it
_MOST_NESTED = 90  # Python's parser and compiler recurse at each if and elif
_MOST_NAMED = 8  # scores, where each takes a line in every leaf
_MOST_LATE_CHECKS = 6  # for one input
_MOST_TERMS = 50  # the compiler recurses at each
_Line = tuple[int, str, Step | None]  # its depth, its start, and any test that ends it
# What Python prints for a date, a time or a missing value.
_PRINTED = re.compile(r"\d[-:]\d|^(none|nan|nat|<na>)$", re.IGNORECASE)


def _literal(value: Category | tuple[Any, ...] | None) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, str):
        return repr(value) if '"' in value else f'"{repr(value)[1:-1]}"'
    has_no_literal = isinstance(value, float) and not math.isfinite(value)
    return f'float("{value}")' if has_no_literal else repr(value)


def _category(value: Category | None) -> str:
    return _literal(int(value) if isinstance(value, bool) else value)


def _chained(steps: list[Step]) -> list[tuple[str, Step]]:
    """Steps whose answers do not return, each with its keyword: "if", "elif", "else" or none."""
    return [
        (_KEYWORDS[step.kind][before is not None and before.kind == "end"], step)
        for before, step in pairwise([None, *steps])
        if step and step.kind != "end"
    ]


def _conditional(steps: list[Step]) -> list[_Line]:
    """A tree as one conditional expression, in which each test follows its branch."""
    lines: list[_Line] = []
    tests: list[Step] = []
    for before, step in pairwise([Step("if", 0), *steps]):
        start = "else " * (before.kind == "end")
        if step.kind != "end":
            lines.append((step.depth, start + (step.value or "("), None))
            tests += [step] * (step.kind == "if")
        elif lines[-2][1].endswith("("):  # a branch of one answer needs no brackets
            lines[-2:] = [(step.depth, lines[-2][1][:-1] + before.value, tests.pop())]
        else:
            lines.append((step.depth, ")", tests.pop()))
    return lines


def _first_tests(steps: list[Step]) -> dict[Input, list[Step]]:
    """For each categorical input, the tests that some path meets before any other on it."""
    found: dict[Input, list[Step]] = defaultdict(list)
    tested_at: dict[Input, int] = {}
    for step in steps:
        if step.kind == "end":
            tested_at = {column: at for column, at in tested_at.items() if at <= step.depth}
        elif step.input and step.input.literals and step.input not in tested_at:
            tested_at[step.input] = step.depth
            found[step.input].append(step)
    return found


def _repeats_an_answer(chain: list[tuple[str, Step]]) -> bool:
    for (before, one), (word, _), (_, other) in zip(chain, chain[1:], chain[2:], strict=False):
        if word == "elif" and before == "" and one.kind == "answer" and one == other:
            return True
    return False


class PythonProgram(Program):
    @cached_property
    def quick(self) -> list[Input]:
        """The inputs whose usual cells `float` reads."""
        return [column for column in self.measured if not column.form]

    @cached_property
    def has_plain_words(self) -> bool:
        """Whether a cell's printed form finds its category, and any other may count as missing."""
        return not any(
            column in self.minds_missing
            or column.aliases
            or column.feature.exact
            or column.feature.is_numbered
            or column.feature.missing_as is not None
            or not column.folds_plainly
            or any(_PRINTED.search(str(each)) for each in column.feature.categories)
            for column in self.categorical
        )

    @staticmethod
    def compares_exactly(column: Input) -> bool:
        """Whether a cell that equals a category is unequal to the others, be it a NumPy float."""
        return all(
            isinstance(c, str) or (c % 1 == 0 and abs(c) <= 2048) for c in column.feature.categories
        )

    @property
    def helpers(self) -> list[str]:
        """The macros of helpers.j2 that this file needs."""
        is_plain = self.has_plain_words
        has_notation = len(self.quick) < len(self.measured)
        needs = {
            "add": self._adds_amounts,
            "linked": self.links,
            "exp": self.needs_exp,
            "log": self.has_link("logit"),
            "between": self.has_link("piecewise"),
            "refuse_unseen": self.refuses,
            "renamed": self.restores_spaces,
            "tidied": self.quick,
            "number": self.measured,
            "amount": has_notation,
            "outside": self.ranged,
            "date": self.dated,
            "plain_category": self.worded and is_plain,
            "category": self.worded and not is_plain,
            "numbered": self.numbered,
            "parse": has_notation or self.numbered,
            "plain": self.dated or not is_plain,
            "known": not is_plain,
            "no_value": self.numeric or not is_plain,
            "categories": self.categorical,
            "date_cuts": self.date_cuts,
        }
        return [name for name, is_needed in needs.items() if is_needed]

    @cached_property
    def inlined(self) -> dict[str, list[tuple[str, Step]]]:
        """The trees that `scores` spells out, since a call costs as much as a walk."""
        found = {}
        for walk in self.walks if self.forest.combine and self.code else ():
            (first, *helpers), tree = self.code[walk.name].functions, walk.tree
            nesting = tree.depth * (np.diff(tree.child_start).max() - 1)
            if nesting <= _MOST_NESTED and not (helpers or any(s.entries for s in first.steps)):
                found[walk.name] = _chained(first.steps)
        return found

    @cached_property
    def late_checks(self) -> dict[str, dict[Input, list[Step]]]:
        """By walk: the inputs whose spelling is checked only at these tests, not for every record.

        Without numbers to convert, a tree is quick enough to keep its rules unbroken.
        """
        if self.forest.combine or not self.numeric:
            return {}
        return {
            name: {
                column: tests
                for column, tests in _first_tests(code.functions[0].steps).items()
                if len(tests) <= _MOST_LATE_CHECKS and self.compares_exactly(column)
            }
            for name, code in self.code.items()
            if len(code.functions) == 1
        }

    def checks_before(self, walk: str, step: Step) -> bool:
        tests = self.late_checks.get(walk, {}).get(step.input, ()) if step.input else ()
        return any(step is each for each in tests)

    @cached_property
    def sums(self) -> list[tuple[int, list[tuple[int, list[_Line]]]]]:
        """For a forest too long to read: a score, and some of its trees by number, as one sum.

        Python adds up an expression's terms a sixth faster than it runs the same as statements.
        """
        is_long = self.is_too_long_to_read
        codes = list(self.code.values())
        if not is_long or len(self.inlined) < len(codes) or any(c.gives != "number" for c in codes):
            return []
        by_score = defaultdict(list)
        for number, code in enumerate(codes):
            by_score[code.output].append((number, _conditional(code.functions[0].steps)))
        return [
            (output, trees[first : first + _MOST_TERMS])
            for output, trees in by_score.items()
            for first in range(0, len(trees), _MOST_TERMS)
        ]

    @property
    def inner_functions(self) -> list[tuple[Function, Gives]]:
        return [pair for pair in super().inner_functions if pair[0].name not in self.inlined]

    @cached_property
    def has_named_scores(self) -> bool:
        """Whether each score has a variable, which is faster to add to than a list's entry."""
        vectors = {name for name, code in self.code.items() if code.gives == "amounts"}
        is_few = len(self.base) <= _MOST_NAMED
        return not self.as_tables and (not vectors or (is_few and vectors <= self.inlined.keys()))

    @property
    def _adds_amounts(self) -> bool:
        return bool(self.forest.combine) and not (self.as_tables or self.has_named_scores)

    @property
    def excused(self) -> list[str]:
        """ruff's checks that would have rules joined, or a flag returned with no `if`."""
        is_flag = sorted(self.spelling.classes) == ["False", "True"] and "predict" in self.code
        applies = {
            "SIM103": is_flag and self.code["predict"].inputs,
            "SIM114": not self.sums and any(map(_repeats_an_answer, self.inlined.values())),
        }
        return [check for check, does in applies.items() if does]


LANGUAGE = Language(
    "python",
    "Python",
    {".py": "nested ifs with no imports, for Python 3.8 and later"},
    PythonProgram,
    LayoutOptions,
    literal=_literal,
    category=_category,
    date=lambda written, _: f'_DATES["{written}"]',
    reserved=(*keyword.kwlist, *_OWN_WORDS),
    any_script=True,
    limits=Limits(table_nodes=50_000, lookup_outcomes=10),  # compiling ifs takes 4 kB a node
)
