"""Turns a forest into source text. Jinja and the passes load on first use."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict, Unpack

from treecomp.support.files import StrPath
from treecomp.tree import Forest, Unknown

# The language that each suffix stands for.
SUFFIXES = {
    ".py": "python",
    ".c": "c",
    ".h": "c",
    ".sql": "sql",
    ".js": "javascript",
    ".mjs": "javascript",
}


class EmitOptions(TypedDict, total=False):
    """docs/targets.md describes each. A language passes over those that are not its own."""

    proba: bool
    rule: bool
    unknown: Unknown
    layout: str
    prefix: str
    float32: bool
    dialect: str
    table: str
    keep: str | Sequence[str]
    template: StrPath


def emit(forest: Forest, language: str = "python", **options: Unpack[EmitOptions]) -> str:
    """Source text that stands alone; for C, one header."""
    from treecomp.codegen.rendering import render_text

    return render_text(forest, language, options)


def render_files(forest: Forest, path: Path, **options: Unpack[EmitOptions]) -> dict[Path, str]:
    """The text of `path`, and of the C header or TypeScript declarations that go beside it."""
    from treecomp.codegen.rendering import render_with_companion

    return render_with_companion(forest, path, options)
