"""What differs between languages, apart from their templates."""

import keyword
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from treecomp.codegen.literals import javascript_literal, python_literal
from treecomp.codegen.names import camel_case
from treecomp.features import Category

_C_WORDS = """
    alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char char16_t
    char32_t char8_t class co_await co_return co_yield compl complex concept const const_cast
    consteval constexpr constinit continue decltype default delete do double dynamic_cast else
    enum errno explicit export extern false far float for friend goto i386 if imaginary inline int
    interface linux long mips mutable namespace near new noexcept noreturn not not_eq nullptr
    operator or or_eq pixel private protected public register reinterpret_cast requires restrict
    return short signed sizeof small sparc static static_assert static_cast stderr stdin stdout
    struct sun switch template this thread_local throw true try typedef typeid typename typeof
    typeof_unqual uint16_t uint32_t uint8_t union unix unsigned using vector virtual void volatile
    wchar_t while xor xor_eq"""
# Besides keywords: the names that the template uses beside the inputs, and one that ruff dislikes.
_PYTHON_WORDS = (
    *keyword.kwlist,
    "record",
    "float",
    "predict",
    "rule",
    "scores",
    "total",
    "score",
    "l",
)


def _same(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Target:
    literal: Callable[[Any], Any] = _same  # spells a label or a number
    category: Callable[[Any], Any] = _same  # spells a category, or None for a missing one
    reserved: tuple[str, ...] = ()
    any_script: bool = False  # whether identifiers may hold more than ASCII
    style: Callable[[str], str] = _same  # of an identifier, from snake case
    # A subtree of this many nodes becomes a function, for compilers that labour over long ones.
    function_nodes: float = math.inf
    table_nodes: float = math.inf  # a model with more nodes is laid out as tables
    switch_members: float = math.inf  # a split that lists more categories is a switch
    lookup_outcomes: float = math.inf  # a split with more outcomes is a dictionary


def _python_category(value: Category | None) -> str:
    return python_literal(int(value) if isinstance(value, bool) else value)


def _javascript_category(value: Category | None) -> str:
    # The generated reader gives each whole number one form: a number if it is safe, else a BigInt.
    is_whole = isinstance(value, bool) or (isinstance(value, float) and value.is_integer())
    return javascript_literal(int(value) if is_whole and value is not None else value)


TARGETS = {
    "python": Target(
        python_literal,
        _python_category,
        _PYTHON_WORDS,
        any_script=True,
        table_nodes=50_000,  # compiling ifs takes about 4 kB a node
        lookup_outcomes=10,
    ),
    "c": Target(
        reserved=tuple(_C_WORDS.split()), function_nodes=200, table_nodes=25_000, switch_members=2
    ),
    "javascript": Target(
        javascript_literal,
        _javascript_category,
        any_script=True,
        style=camel_case,
        function_nodes=1000,  # V8 does not optimise a function beyond 60 kB of bytecode
        table_nodes=200_000,
        switch_members=2,
    ),
    "sql": Target(reserved=("true", "false")),  # SQLite lets a column hide these
    "template": Target(),
}
