"""Turns a forest into source text. Jinja and the passes load on first use."""

from typing import Any

from treecomp.tree import Forest


def emit(forest: Forest, language: str = "python", **options: Any) -> str:
    """Source text that stands alone. docs/targets.md describes the options."""
    from treecomp.codegen.rendering import render_text

    return render_text(forest, language, options)
