"""JavaScript: an ES module over an object of raw values, with TypeScript declarations."""

import json
import math
from typing import Any

from treecomp.codegen.code_options import LayoutOptions
from treecomp.codegen.language import Companion, Language, Limits
from treecomp.codegen.literals import quoted
from treecomp.codegen.names import camel_case
from treecomp.codegen.program import Program
from treecomp.codegen.spelling import Input
from treecomp.features import EXACT_WHOLE, Category


def _literal(value: Category | tuple[Any, ...] | None) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, float) and math.isfinite(value):
        return repr(value).removesuffix(".0")
    return json.dumps(value) + ("n" if isinstance(value, int) and abs(value) >= 2**53 else "")


def _category(value: Category | None) -> str:
    # The generated reader gives each whole number one form: a number if it is safe, else a BigInt.
    is_whole = isinstance(value, bool) or (isinstance(value, float) and value.is_integer())
    return _literal(int(value) if is_whole and value is not None else value)


class JavaScriptProgram(Program):
    @staticmethod
    def long_floats(column: Input) -> list[str]:
        """The categories that are BigInts here, and yet are found by the float that text spells."""
        numbers = column.feature.float_codes.items()
        return [column.literals[code] for n, code in numbers if EXACT_WHOLE <= abs(n) < math.inf]

    @property
    def has_long_floats(self) -> bool:
        return any(map(self.long_floats, self.numbered))

    @property
    def helpers(self) -> list[str]:
        """The macros of helpers.j2 that this file needs."""
        needs = {
            "linked": self.links,
            "between": self.has_link("piecewise"),
            "read": self.inputs or self.as_tables or self.forest.combine,
            "cell": self.inputs,
            "number": self.measured,
            "outside": self.ranged,
            "date": self.dated,
            "category": self.worded,
            "numbered": self.numbered,
            "parse": self.measured or self.numbered,
            "tidy": self.inputs,
            "plain": self.categorical or self.dated,
            "seen": self.refuses,
            "no_value": self.inputs,
            "known": self.categorical,
            "date_cuts": self.date_cuts,
        }
        return [name for name, is_needed in needs.items() if is_needed]


LANGUAGE = Language(
    "javascript",
    "JavaScript",
    {".js": "an ES module, and its TypeScript declarations", ".mjs": "the same"},
    JavaScriptProgram,
    LayoutOptions,
    companions={
        ".js": Companion(".d.ts", "javascript/declarations.j2"),
        ".mjs": Companion(".d.mts", "javascript/declarations.j2"),
    },
    literal=_literal,
    category=_category,
    date=lambda written, _: f'DATES["{written}"]',
    any_script=True,
    style=camel_case,
    # V8 does not optimise a function beyond 60 kB of bytecode.
    limits=Limits(function_nodes=1000, table_nodes=200_000, switch_members=2),
)
