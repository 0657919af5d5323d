"""Rust 1.63 and later: one module, which for a lone tree needs only `core`."""

import math
import re
from typing import Any

from treecomp.codegen.code_options import LayoutOptions
from treecomp.codegen.compiled import CompiledProgram
from treecomp.codegen.language import Constants, Language, Limits
from treecomp.codegen.names import pascal_case

_KEYWORDS = """
    abstract as async await become box break const continue crate do dyn else enum extern false
    final fn for gen if impl in let loop macro match mod move mut override priv pub ref return self
    static struct super trait true try type typeof unsafe unsized use virtual where while yield"""
_TYPES = """
    Buffer Clone Copy DateForm Default Error Fn FnMut FromText Input Iterator Notation Option
    Result Self Sized Vec"""
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_VARIES = "#[varies]\n"  # the templates put this before an item whose layout follows from the model
# What rustfmt would lay out otherwise than the templates do.
_UNSETTLED = re.compile(
    r"""^.{101} | [^\0-\x7f]  # a line that is too wide, or may be
    | \(.{61,}\)\??[,;]?$  # arguments that it would put on lines of their own
    | \|$  # a pattern or a test over several lines
    | =>\ \{\n\s*(?:match\ |[^;/\n]*\n\s*\})  # an arm that needs no block
    | Self\ \{\n.*\n\s*\}  # a struct that fits on one line
    """,
    re.MULTILINE | re.VERBOSE,
)


def _literal(value: Any) -> str:
    if isinstance(value, str):
        letters = (each if each.isprintable() else f"\\u{{{ord(each):x}}}" for each in value)
        return '"' + "".join(_ESCAPES.get(*pair) for pair in zip(value, letters, strict=True)) + '"'
    if isinstance(value, float) and math.isinf(value):
        return f"f64::{'NEG_' * (value < 0)}INFINITY"
    return repr(value)


class RustProgram(CompiledProgram):
    def finished(self, text: str) -> str:
        """An item that rustfmt would rearrange is marked for it to leave alone."""

        def marked(item: re.Match[str]) -> str:
            return f"{item[1]}#[rustfmt::skip]\n" * bool(_UNSETTLED.search(item[2])) + item[2]

        return re.sub(rf"(?ms)^( *){re.escape(_VARIES)}(.*?^\1\}}\n)", marked, text)


LANGUAGE = Language(
    "rust",
    "Rust",
    {".rs": "one Rust module"},
    RustProgram,
    LayoutOptions,
    literal=_literal,
    date=lambda written, cut: f"/* {written} */ {cut}",  # after it, rustfmt would break the line
    reserved=_KEYWORDS.split(),
    constants=Constants(
        type=lambda owner: pascal_case(owner or "class"),
        name=lambda _, value: "Is" * value[0].isdigit() + pascal_case(value),
        used_as="{type}::{name}",
        scoped=True,
        reserved=_TYPES.split(),
    ),
    indents_cases=True,
    limits=Limits(function_nodes=500, table_nodes=10_000, switch_members=2),
)
