"""Renders a user's own template in Jinja's sandbox, over the context in docs/templates.md."""

import traceback
from dataclasses import asdict, dataclass
from typing import Any

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from treecomp.codegen.code_options import CodeOptions
from treecomp.codegen.language import Language
from treecomp.codegen.literals import quoted
from treecomp.codegen.names import identifier
from treecomp.codegen.program import Program
from treecomp.codegen.spelling import Input
from treecomp.codegen.steps import Function, Step
from treecomp.support.errors import TreecompError
from treecomp.support.files import StrPath, read_text
from treecomp.templates import SETTINGS
from treecomp.tree import Combine

_PLAIN_LINKS = {
    "number": ("identity", "exp", "sigmoid"),
    "second": ("sigmoid",),
    "highest": ("identity", "softmax"),
}


@dataclass(frozen=True)
class OwnOptions(CodeOptions):
    """Those of the built-in languages that a template may have a use for."""

    prefix: str = "model"
    table: str = "data"
    keep: tuple[str, ...] = ()

    @classmethod
    def named_after(cls, stem: str) -> dict[str, Any]:
        return {"prefix": identifier(stem, "model")}


OWN_LANGUAGE = Language(
    "template", "your template", {}, Program, OwnOptions, date=lambda _, cut: cut
)


def render_own(path: StrPath, program: Program) -> str:
    source, context = read_text(path), _context(program)
    sandbox = ImmutableSandboxedEnvironment(**SETTINGS)
    sandbox.filters["quoted"] = quoted
    try:
        return sandbox.from_string(source).render(context)
    except jinja2.TemplateSyntaxError as error:
        raise TreecompError(f"{path}, line {error.lineno}: {error.message}") from None
    except Exception as error:  # a template's expressions can fail in any way that Python's can
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == "<template>"]
        raise TreecompError(f"{path}{f', line {lines[-1]}' if lines else ''}: {error}") from None


def _context(program: Program) -> dict[str, Any]:
    """Plain data only. The sandbox would let a template call any method, such as an array's."""
    forest = program.forest
    inputs = {column: _input(column) for column in program.inputs}

    def plain(function: Function) -> dict[str, Any]:
        read, steps = map(inputs.get, function.inputs), (_step(s, inputs) for s in function.steps)
        return {"name": function.name, "inputs": [*read], "steps": [*steps]}

    walks = [
        {"name": name, **vars(code), "functions": [*map(plain, code.functions)]}
        for name, code in program.code.items()
    ]
    return {
        "target": forest.target,
        "classes": list(forest.classes or ()),
        "inputs": list(inputs.values()),
        "walks": walks,
        "combine": forest.combine and _combine(forest.combine, program.verdict),
        "options": asdict(program.options),
        "fingerprint": program.fingerprint,
        "header": program.header.lines(),
    }


def _input(column: Input) -> dict[str, Any]:
    feature, meanings = column.feature, (*column.feature.categories, None)
    return asdict(feature) | {
        "id": column.id,
        "numbered": feature.is_numbered,
        "listed": {text: meanings[code] for text, code in feature.listed.items()},
        "folded": {text: meanings[code] for text, code in feature.folded.items()},
    }


def _combine(combine: Combine, verdict: str) -> dict[str, Any]:
    """`link` is left undefined where one name would not tell all, so that its reader fails."""
    found = asdict(combine) | {"decides_last": combine.decides_last}
    kinds: list[str] = [link.kind for link in combine.links] or ["identity"]
    is_plain = len(kinds) == 1 and kinds[0] in _PLAIN_LINKS[verdict]
    return found | {"link": kinds[0]} if is_plain else found


def _step(step: Step, inputs: dict[Input, dict[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {"kind": step.kind, "depth": step.depth}
    if step.input:
        fields |= {"input": inputs[step.input], "operator": step.operator}
        fields |= (
            {"members": step.members} if step.members else {"cut": step.cut, "date": step.note}
        )
    elif step.function:
        fields["function"] = step.function.name
    elif step.kind == "answer":
        fields |= {"value": step.value, "note": step.note}
    return fields
