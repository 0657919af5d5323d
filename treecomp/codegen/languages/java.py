"""Java 8 and later: one class, in ASCII so that it builds under any encoding."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Annotated, Any

from treecomp.codegen.code_options import LayoutOptions
from treecomp.codegen.compiled import CompiledProgram
from treecomp.codegen.language import Constants, Language, Limits
from treecomp.codegen.literals import rows_of
from treecomp.codegen.names import camel_case, pascal_case
from treecomp.support.errors import TreecompError
from treecomp.support.options import Option
from treecomp.tree import Forest

_KEYWORDS = """
    abstract assert boolean break byte case catch char class const continue default do double else
    enum extends false final finally float for goto if implements import instanceof int interface
    long native new null package private protected public return short static strictfp super switch
    synchronized this throw throws transient true try void volatile while""".split()  # noqa: SIM905
# A setter of such a name would overload a method, or could not be called.
_METHODS = ("equals", "fromText", "wait", "yield")
_TYPES = """
    Arrays BiConsumer Categories DateForm DateTimeException Double Function HashMap
    IllegalArgumentException Input Integer List LocalDate Long Map Matcher Math Notation
    NumberFormatException ObjIntConsumer Override Pattern Readers String StringBuilder System
    Tables""".split()  # noqa: SIM905
# A method's code, and so a class's initialiser, ends at 64 kB, and a class at 65,535 constants.
_MOST_CONSTANTS = 2_000  # of an enum
_MOST_LITERALS = 4_000  # in the arrays of one class
_MOST_STEPS = 2_500  # in one method; also the labels in all of a class's switches on enums
_MOST_NUMBERS = 25_000  # in the methods of one class
_MOST_INPUTS = 8_000
_MOST_TREES = 500  # HotSpot would leave a method that calls more uncompiled
_LINES_IN_A_STRING = 100  # which ends at 64 kB too


def _is_name(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII)) and name not in _KEYWORDS


def _package(value: Any) -> str:
    if not isinstance(value, str) or (value and not all(map(_is_name, value.split(".")))):
        raise TreecompError(f'"{value}" cannot name a Java package; use one such as com.shop.churn')
    return value


@dataclass(frozen=True)
class JavaOptions(LayoutOptions):
    package: Annotated[str, Option("the package. Default: none.", "NAME", check=_package)] = ""
    class_name: Annotated[str, Option("the class. Default: the file's name.", "NAME")] = "Model"

    @classmethod
    def named_after(cls, stem: str) -> dict[str, Any]:
        return {"class_name": stem or "Model"}


def _literal(value: Any) -> str:
    if isinstance(value, str):
        # A \u escape is undone before the text is parsed, so a control character needs another.
        escaped = (f"\\{ord(each):03o}" if each < " " else json.dumps(each)[1:-1] for each in value)
        return f'"{value}"' if value.isascii() and value.isalnum() else f'"{"".join(escaped)}"'
    if isinstance(value, float) and math.isinf(value):
        return f"Double.{'NEGATIVE' if value < 0 else 'POSITIVE'}_INFINITY"
    return repr(value)


def _constant(_: str, value: str) -> str:
    return f"is_{value}".upper() if value[0].isdigit() else value.upper()


_CONSTANTS = Constants(
    lambda owner: pascal_case(owner or "label"), _constant, "{type}.{name}", True, _TYPES
)


class JavaProgram(CompiledProgram):
    options: JavaOptions

    def __init__(self, forest: Forest, language: Language, options: JavaOptions) -> None:
        name = options.class_name
        if not isinstance(name, str) or not _is_name(name) or name in _TYPES:
            raise TreecompError(
                f'"{name}" cannot name this Java class, which takes the name of its file; '
                "choose one such as ChurnModel.java"
            )
        constants = replace(_CONSTANTS, reserved=(*_TYPES, name))
        super().__init__(forest, replace(language, constants=constants), options)
        if len(self.used) > _MOST_INPUTS:
            raise TreecompError(
                f"the model reads {len(self.used):,} columns, "
                f"and a Java class can hold {_MOST_INPUTS:,}"
            )
        if options.layout == "ifs" and not self._fits_as_ifs:
            raise TreecompError("the model is too large for a Java class as ifs; drop --layout")

    @staticmethod
    def is_enum(names: Sequence[str]) -> bool:
        """With more constants than an enum can hold, a type is a class that names none of them."""
        return len(names) <= _MOST_CONSTANTS

    @property
    def prefers_tables(self) -> bool:
        is_large = super().prefers_tables or len(self.forest.trees) > _MOST_TREES
        return is_large or not self._fits_as_ifs

    @cached_property
    def _fits_as_ifs(self) -> bool:
        types = (self.spelling.class_names, *(each.names for each in self.categorical))
        functions = [each for code in self.as_ifs.values() for each in code.functions]
        sizes = [
            sum(len(step.value) if isinstance(step.value, list) else 1 for step in each.steps)
            for each in functions
        ]
        labels = {label for each in functions for step in each.steps for label in step.members}
        return (
            all(map(self.is_enum, types))
            and max(len(labels), len(self.walks), *sizes) <= _MOST_STEPS
            and sum(sizes) <= _MOST_NUMBERS
        )

    @cached_property
    def packs_numbers(self) -> bool:
        return sum(len(each.values) for each in self.number_lists) > _MOST_LITERALS

    @cached_property
    def packs_texts(self) -> bool:
        features = [column.feature for column in self.categorical]
        groups = [self.forest.classes or (), *(g for f in features for g in (f.listed, f.folded))]
        longest = max((len(str(text)) for group in groups for text in group), default=0)
        n_entries = sum(map(len, groups)) + sum(len(each.float_codes) for each in features)
        return 2 * n_entries > _MOST_LITERALS or longest > 10_000

    def packed_numbers(self, values: Iterable[float]) -> list[list[str]]:
        words = (repr(each).replace("inf", "Infinity") for each in values)
        return self._strings([f"{row} " for row in rows_of(words, " ", 16)])

    def packed_texts(self, texts: Iterable[Any]) -> list[list[str]]:
        """The first character is the one that goes before each text."""
        texts = list(map(str, texts))
        used = set("".join(texts))
        mark = next(chr(code) for code in count(ord("|")) if chr(code) not in used)
        whole = "".join(mark + text for text in texts)
        return self._strings([whole[at : at + 80] for at in range(0, len(whole), 80)])

    @staticmethod
    def _strings(lines: list[str]) -> list[list[str]]:
        """String constants, each as lines that the compiler joins."""
        starts = range(0, len(lines), _LINES_IN_A_STRING)
        return [[*map(_literal, lines[at : at + _LINES_IN_A_STRING])] for at in starts]

    def finished(self, text: str) -> str:
        text = re.sub(r"(?m)^( +case )\w+\.", r"\1", text)  # before Java 21, a label has no type
        text = re.sub(r"(?m)^ +$", "", text)
        code = re.sub(r'"(?:[^"\\\n]|\\.)*"|//.*', "", text)
        imports = re.findall(r"(?m)^import [\w.]+\.(\w+);\n", text)
        for name in imports:
            if len(re.findall(rf"\b{name}\b", code)) == 1:
                text = re.sub(rf"(?m)^import [\w.]+\.{name};\n", "", text)
        return re.sub(r"[^\0-\x7f]", lambda letter: json.dumps(letter[0])[1:-1], text)


LANGUAGE = Language(
    "java",
    "Java",
    {".java": "one Java class"},
    JavaProgram,
    JavaOptions,
    literal=_literal,
    reserved=(*_KEYWORDS, *_METHODS),
    style=camel_case,
    constants=_CONSTANTS,
    indents_cases=True,
    # HotSpot leaves a method of more than 8,000 bytes uncompiled.
    limits=Limits(function_nodes=150, table_nodes=10_000, switch_members=2),
)
