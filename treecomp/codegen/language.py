"""The record in which a language states what sets it apart, besides its templates."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from treecomp.codegen.code_options import CodeOptions
from treecomp.tree import Forest

if TYPE_CHECKING:
    from treecomp.codegen.program import Program

Spell = Callable[[Any], Any]


def unchanged(value: Any) -> Any:
    return value


def _commented(written: str, cut: Any) -> str:
    return f"{cut} /* {written} */"


class Companion(NamedTuple):
    """A file that goes beside the one that was asked for."""

    suffix: str
    template: str


@dataclass(frozen=True)
class Limits:
    deepest: int = 40  # blocks within a function; Python stops at 100, and C promises 127
    # A subtree of this many nodes becomes a function, for compilers that labour over long ones.
    function_nodes: float = math.inf
    table_nodes: float = math.inf  # a model with more nodes is laid out as tables
    switch_members: float = math.inf  # a split that lists more categories is a switch
    lookup_outcomes: float = math.inf  # a split with more outcomes is a dictionary


@dataclass(frozen=True)
class Constants:
    """How a typed language names the categories of each input, and the classes.

    The functions take words in snake case. The owner is an input's, or empty for the classes.
    """

    type: Callable[[str], str]  # from the owner
    name: Callable[[str, str], str]  # from the owner and the value
    used_as: str = "{name}"  # such as "{type}::{name}"
    scoped: bool = False  # whether two types may have a constant of the same name
    reserved: Collection[str] = ()  # for types and constants


@dataclass(frozen=True)
class Language:
    name: str  # of its module, its folder of templates and its runner
    title: str
    suffixes: Mapping[str, str]  # each with what such a file holds; the usual one first
    program: Callable[[Forest, Language, Any], Program]  # `Program`, or a subclass that knows more
    options: type[CodeOptions] = CodeOptions
    companions: Mapping[str, Companion] = field(default_factory=dict)  # by suffix
    # The settings that run on different toolchains, by name. Tests take each as a back end.
    engines: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    literal: Spell = unchanged  # spells text, a label or a number
    category: Spell = unchanged  # spells a category, or None for a missing one
    cut: Spell | None = None  # these three spell numbers, where `literal` does not
    number: Spell | None = None  # a lone tree's answer or probability
    amount: Spell | None = None  # a part of a forest's score
    date: Callable[[str, Any], Any] = _commented  # from a cut's ISO text and its spelled number

    reserved: Collection[str] = ()  # for the names of inputs
    any_script: bool = False  # whether identifiers may hold more than ASCII
    style: Callable[[str], str] = unchanged  # of an input's name, from snake case
    constants: Constants | None = None  # None where inputs are raw values, with no types
    indents_cases: bool = False  # whether a case lies deeper than its switch
    limits: Limits = Limits()

    @property
    def variants(self) -> Mapping[str, Mapping[str, Any]]:
        return self.engines or {self.name: {}}
