"""The options of one generated file, checked, with their defaults filled in."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from treecomp.codegen.names import identifier
from treecomp.support.errors import TreecompError, no_such
from treecomp.tree import Forest, Unknown

CHOICES = {
    "unknown": ("fallback", "error"),
    "layout": ("auto", "ifs", "table"),
    "dialect": ("sqlite", "duckdb", "postgres", "spark"),
}
# The options that only some languages heed.
_LANGUAGES = {
    "layout": ("python", "c", "javascript"),
    "prefix": ("c", "template"),
    "float32": ("c",),
    "dialect": ("sql",),
    "table": ("sql", "template"),
    "keep": ("sql", "template"),
}


@dataclass(frozen=True)
class Options:
    proba: bool = False
    rule: bool = False
    unknown: Unknown = "fallback"
    layout: str = "auto"
    prefix: str = "model"
    float32: bool = False
    dialect: str = "sqlite"
    table: str = "data"
    keep: tuple[str, ...] = ()

    def changed(self) -> dict[str, Any]:
        """Those that differ from their defaults, which is what a file's header records."""
        pairs = ((field, getattr(self, field.name)) for field in fields(self))
        return {field.name: value for field, value in pairs if value != field.default}


def _heeds(language: str, option: str) -> bool:
    return language in _LANGUAGES.get(option, (language,))


def settle(forest: Forest, language: str, given: Mapping[str, Any], stem: str = "") -> Options:
    """`stem`, the file's name, is the default prefix."""
    kept: dict[str, Any] = {}
    if _heeds(language, "prefix"):
        kept["prefix"] = identifier(stem, "model")
    for name, value in given.items():
        if name not in Options.__dataclass_fields__:
            raise no_such("option", name, [*Options.__dataclass_fields__, "template"])
        if value is not None:
            value = _checked(name, value)
            if _heeds(language, name):
                kept[name] = value
    options = Options(**kept)
    if options.proba and forest.classes is None:
        raise TreecompError("this model predicts numbers, so it has no probabilities; drop --proba")
    if options.rule and forest.combine:
        raise TreecompError("a forest adds up its trees, so it has no rule numbers; drop --rule")
    return options


def _checked(name: str, value: Any) -> Any:
    if name == "keep":
        columns = tuple(value) if isinstance(value, list | tuple) else (value,)
        if not all(isinstance(column, str) and column for column in columns):
            raise TreecompError(f"keep must be the names of columns, not {value!r}")
        return tuple(dict.fromkeys(columns))
    if isinstance(getattr(Options, name), bool):
        if value not in (True, False):
            raise TreecompError(f"{name} must be True or False, not {value!r}")
        return bool(value)
    if name in CHOICES and value not in CHOICES[name]:
        raise no_such(f"setting of {name}", value, CHOICES[name])
    if not isinstance(value, str) or not value:
        raise TreecompError(f"{name} must be a name, not {value!r}")
    if name == "prefix":
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", value):
            raise TreecompError(
                f'the prefix "{value}" cannot start a C name; '
                "use a letter, then letters, digits and underscores"
            )
        return value.rstrip("_")
    return value
