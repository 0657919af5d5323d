"""Python: nested ifs over a mapping of raw values."""

import keyword
import math
import re
from functools import cached_property

from treecomp.codegen.code_options import LayoutOptions
from treecomp.codegen.language import Language, Limits
from treecomp.codegen.program import Program
from treecomp.codegen.spelling import Input
from treecomp.features import Category

# Besides keywords: the names that the template uses beside the inputs, and one that ruff dislikes.
_OWN_WORDS = ("record", "float", "predict", "rule", "scores", "total", "score", "l")
# What Python prints for a date, a time or a missing value.
_PRINTED = re.compile(r"\d[-:]\d|^(None|nan|NaN|NaT|<NA>)$")


def _literal(value: Category | None) -> str:
    if isinstance(value, str):
        return repr(value) if '"' in value else f'"{repr(value)[1:-1]}"'
    has_no_literal = isinstance(value, float) and not math.isfinite(value)
    return f'float("{value}")' if has_no_literal else repr(value)


def _category(value: Category | None) -> str:
    return _literal(int(value) if isinstance(value, bool) else value)


class PythonProgram(Program):
    @cached_property
    def plain_text(self) -> set[Input]:
        """The inputs in which any value but a category's own text takes the fallback branch."""
        return {
            column
            for column in self.categorical
            if column not in self.minds_missing
            and not column.feature.number_codes
            and not any(_PRINTED.search(str(each)) for each in column.feature.categories)
        }

    @property
    def helpers(self) -> list[str]:
        """The macros of helpers.j2 that this file needs."""
        exact_text = set(self.worded) - self.plain_text
        needs = {
            "add": self.adds_amounts,
            "exp": self.needs_exp,
            "refuse_unseen": self.refuses,
            "tidied": self.numeric and not self.as_tables,
            "number": self.numeric,
            "outside": self.ranged,
            "exact_text": exact_text,
            "plain_text": self.worded and not exact_text,
            "numbered": self.numbered,
            "is_missing": self.numeric or exact_text or self.numbered,
            "spellings": self.spelled,
            "known": self.refuses,
        }
        return [name for name, is_needed in needs.items() if is_needed]

    @property
    def returns_flags(self) -> bool:
        """Whether an `if` returns True or False, which linters would have rewritten."""
        is_flag = sorted(self.spelling.classes) == ["False", "True"]
        return is_flag and "predict" in self.code and bool(self.code["predict"].inputs)


LANGUAGE = Language(
    "python",
    "Python",
    {".py": "nested ifs with no imports, for Python 3.8 and later"},
    PythonProgram,
    LayoutOptions,
    literal=_literal,
    category=_category,
    reserved=(*keyword.kwlist, *_OWN_WORDS),
    any_script=True,
    limits=Limits(table_nodes=50_000, lookup_outcomes=10),  # compiling ifs takes 4 kB a node
)
