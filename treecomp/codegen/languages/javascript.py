"""JavaScript: an ES module over an object of raw values, with TypeScript declarations."""

import json
import math

from treecomp.codegen.code_options import LayoutOptions
from treecomp.codegen.language import Companion, Language, Limits
from treecomp.codegen.literals import quoted
from treecomp.codegen.names import camel_case
from treecomp.codegen.program import Program
from treecomp.features import Category


def _literal(value: Category | None) -> str:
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
    @property
    def helpers(self) -> list[str]:
        """The macros of helpers.j2 that this file needs."""
        needs = {
            "linked": self.links,
            "between": self.has_link("piecewise"),
            "read": self.inputs or self.as_tables or self.forest.combine,
            "cell": self.inputs,
            "number": self.numeric,
            "outside": self.ranged,
            "numbered": self.numbered,
            "spelled": self.spelled,
            "exact": self.numbered or self.spelled,
            "parse": self.numeric or self.numbered,
            "known": self.refuses,
            "spellings": self.spelled,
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
    any_script=True,
    style=camel_case,
    # V8 does not optimise a function beyond 60 kB of bytecode.
    limits=Limits(function_nodes=1000, table_nodes=200_000, switch_members=2),
)
