"""Renders the templates of pictures and the report."""

import html
from functools import cache
from typing import Any

import jinja2

from treecomp.pictures import colours


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("treecomp.templates", "pictures"),
        undefined=jinja2.StrictUndefined,
        autoescape=jinja2.select_autoescape(["html.j2", "svg.j2"]),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals["colours"] = colours
    environment.filters["dot"] = _dot_text
    return environment


def _dot_text(text: str) -> str:
    """Graphviz reads \\N and the like even in an HTML label, and refuses an empty element."""
    return html.escape(text).replace("\\", "\\\\") or " "
