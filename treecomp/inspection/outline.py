"""A tree, or each tree of a forest, as indented text."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, Unpack

import click

from treecomp.inspection.importances import importances
from treecomp.inspection.inspect_options import ShowOptions
from treecomp.inspection.overview import score_names, size_text, sum_notes, validation_text
from treecomp.inspection.views import LoneView, View, views_of
from treecomp.support.options import checked
from treecomp.support.phrases import listing, percent, printable
from treecomp.support.results import jsonable
from treecomp.tree import Forest

_DEEPEST_INDENT = 40  # below it lines give their depth, or a chain's text would grow as its square
_CLASS_COLOURS = ("blue", "yellow", "green", "magenta", "cyan", "red")
_MOST_COLUMNS = 5  # in a forest's summary


def outline(forest: Forest, **options: Unpack[ShowOptions]) -> str:
    own = checked(options, ShowOptions)
    lines = _summary(forest) if forest.combine else []
    for view in views_of(forest, own.get("by"), as_grown=True):
        size, tree = view.size_text(0), _lines(view, own.get("depth"), own.get("color", False))
        if isinstance(view, LoneView):
            spread = view.spread(0) or f"mean {view.answer_text(0)}"
            heading = printable(forest.target) + (size and f"  [{size}: {spread}]")
            lines += [heading, *tree, *view.notes]
        else:
            lines += ["", view.title + (size and f"  [{size}]"), *tree]
    return "\n".join(lines)


def outline_fields(forest: Forest, **options: Unpack[ShowOptions]) -> dict[str, Any]:
    """The same nodes for scripts, as a flat list: JSON readers fail on deep nesting."""
    own = checked(options, ShowOptions)
    head = {"target": forest.target, "weighted": forest.weighted, "threshold": forest.threshold}
    if forest.combine:
        head |= {"scores": jsonable(score_names(forest)), "combine": jsonable(forest.combine)}
    views = views_of(forest, own.get("by"), as_grown=True)
    return head | {"nodes": [node for view in views for node in _nodes(view, own.get("depth"))]}


def _summary(forest: Forest) -> list[str]:
    origin = forest.origin and f" ({printable(forest.origin)})"
    lines = [f"{printable(forest.target)}: {size_text(forest)}{origin}", *sum_notes(forest)]
    if figures := validation_text(forest):
        lines.append(f"In validation: {figures}.")
    if used := [(name, share) for name, share in importances(forest).items() if share]:
        named = [f"{printable(name)} {percent(share)}" for name, share in used[:_MOST_COLUMNS]]
        lines.append(f"Importance: {listing(named, len(used))}.")
    return lines


def _lines(view: View, max_depth: int | None, color: bool) -> Iterator[str]:
    nodes, faint = view.sieve.nodes, _faint if color else str

    def ending(node: int) -> str:
        verdict = _tinted(view, node) if color else view.verdict(node)
        return f" {'→' if view.rule[node] else '…'} {verdict}  {faint(f'[{view.citation(node)}]')}"

    if view.rule[0] or max_depth == 0:
        yield f"└─ always{ending(0)}"
    indents = [""] * (_DEEPEST_INDENT + 1)
    for node, depth, box in islice(view.sieve.walk(max_depth), 1, None):
        is_last = nodes.fallback[nodes.parent[node]] == node
        if depth > _DEEPEST_INDENT:
            stem = f"{indents[_DEEPEST_INDENT]}(depth {depth}) "
        else:
            stem = indents[depth - 1] + ("└─ " if is_last else "├─ ")
            indents[depth] = indents[depth - 1] + ("   " if is_last else "│  ")
        line = faint(stem) + view.branch_text(node, box)
        if view.rule[node] or depth == max_depth:
            yield line + ending(node)
        else:
            yield f"{line}  {faint(f'[{size}]')}" if (size := view.size_text(node)) else line


def _nodes(view: View, max_depth: int | None) -> Iterator[dict[str, Any]]:
    for node, depth, box in view.sieve.walk(max_depth):
        yield {
            "id": node,
            "parent": view.sieve.nodes.parent[node] if node else None,
            "depth": depth,
            "condition": view.branch(node, box).to_dict() if node else None,
            "rule": view.rule[node] or None,
            "rows": view.rows[node],
            **view.node_fields(node),
        }


def _faint(text: str) -> str:
    return click.style(text, dim=True)


def _tinted(view: View, node: int) -> str:
    colour = _CLASS_COLOURS[max(view.tree.label[node], 0) % len(_CLASS_COLOURS)]
    return click.style(view.verdict(node), fg=colour, bold=True)
