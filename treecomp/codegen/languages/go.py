"""Go 1.18 and later: one file of a package, as gofmt would lay it out."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

from treecomp.codegen.code_options import LayoutOptions
from treecomp.codegen.compiled import CompiledProgram
from treecomp.codegen.language import Constants, Language, Limits
from treecomp.codegen.literals import quoted
from treecomp.codegen.names import Namespace, identifier, pascal_case
from treecomp.codegen.spelling import Input
from treecomp.support.errors import TreecompError
from treecomp.support.options import Option

_KEYWORDS = """
    break case chan const continue default defer else fallthrough for func go goto if import
    interface map package range return select struct switch type var"""
_EXPORTED = """
    ErrUnseen Input NumClasses NumScores ParseInput Predict PredictBatch PredictProba
    PredictProbaBatch Rule Scores ScoresBatch"""
_LONGEST_ALIGNED = 40  # bytes of a key; gofmt weighs a longer one against its neighbours


def _package(value: Any) -> str:
    """Of a dotted name, as Java's is, Go takes the last part."""
    name = value.rpartition(".")[2] if isinstance(value, str) else ""
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) or name in _KEYWORDS.split():
        raise TreecompError(
            f'"{value}" cannot name a Go package; use a letter, then letters and digits'
        )
    return name


@dataclass(frozen=True)
class GoOptions(LayoutOptions):
    package: Annotated[
        str, Option("the package. Default: the file's name.", "NAME", check=_package)
    ] = "model"

    @classmethod
    def named_after(cls, stem: str) -> dict[str, Any]:
        name = identifier(stem, "model").replace("_", "")
        return {"package": f"{name}model" if name in _KEYWORDS.split() else name}


def _literal(value: Any) -> str:
    if isinstance(value, str):
        letters = json.dumps(value, ensure_ascii=False)
        return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in letters)
    if isinstance(value, float) and math.isinf(value):
        return f"math.Inf({'-' * (value < 0)}1)"
    return repr(value).removesuffix(".0")


class GoProgram(CompiledProgram):
    @cached_property
    def parsers(self) -> dict[Input, str]:
        """The name of each categorical input's helper from text."""
        taken = {*_EXPORTED.split(), *self.spelling.class_names}
        taken.update(name for each in self.categorical for name in (each.type, *each.names))
        names = Namespace(taken)
        return {each: names.claim(f"Parse{each.type}") for each in self.categorical}

    @property
    def fields(self) -> list[str]:
        """Each has a comment or none has, since gofmt aligns only those that are adjacent."""
        notes = [self.field_note(each) for each in self.inputs]
        return self.aligned(
            (
                each.id,
                each.type or "float64",
                f"// {note or quoted(each.feature.name)}" * any(notes),
            )
            for each, note in zip(self.inputs, notes, strict=True)
        )

    def constants(self, type_name: str, names: Sequence[str], values: Sequence[Any]) -> list[str]:
        """A missing and an unseen category come first, so that the zero value is missing."""
        n, has_notes = len(values), self.names_mislead(names, values)
        notes = [*("no value", "any other")[: len(names) - n], *map(quoted, values)]
        return self.aligned(
            (name, type_name, f"= {number}", f"// {notes[number]}" * has_notes)
            for number, name in enumerate([*names[n:], *names[:n]])
        )

    @staticmethod
    def aligned(rows: Iterable[Sequence[str]]) -> list[str]:
        """Pads cells into columns, as gofmt does."""
        rows = list(rows)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return [" ".join(map(str.ljust, row, widths)).rstrip() for row in rows]

    def entries(self, pairs: Iterable[tuple[Any, Any]]) -> list[str]:
        """The lines of a map. Long keys stand apart, where gofmt aligns them with no others."""
        rows = [(f"{_literal(key)}:", f"{value},") for key, value in pairs]
        lines = self.aligned(row for row in rows if len(row[0].encode()) <= _LONGEST_ALIGNED)
        for key, value in rows:
            if len(key.encode()) > _LONGEST_ALIGNED:
                lines += [""] * bool(lines) + [f"{key} {value}"]
        return lines

    def finished(self, text: str) -> str:
        """Go refuses an import that is not used."""
        code = re.sub(r'"(?:[^"\\\n]|\\.)*"|`[^`\n]*`|//.*', "", text)
        paths = "errors", "fmt", "math", "math/bits", "regexp", "sort", "strconv", "strings", "time"
        used = [path for path in paths if re.search(rf"\b{path.rpartition('/')[2]}\.", code)]
        lines = "".join(f'\t"{path}"\n' for path in used)
        return text.replace("\nimport ()\n", f"\nimport (\n{lines})\n" if used else "", 1)


LANGUAGE = Language(
    "go",
    "Go",
    {".go": "one file of a Go package"},
    GoProgram,
    GoOptions,
    literal=_literal,
    style=pascal_case,
    constants=Constants(
        type=lambda owner: pascal_case(owner or "class"),
        name=lambda owner, value: pascal_case(owner or "class") + pascal_case(value),
        reserved=_EXPORTED.split(),
    ),
    limits=Limits(function_nodes=500, table_nodes=10_000, switch_members=2),
)
