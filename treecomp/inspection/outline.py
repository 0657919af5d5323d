"""The tree as indented text."""

from collections.abc import Callable
from typing import Any, Unpack

from treecomp.inspection.digest import Digest
from treecomp.inspection.inspect_options import ShowOptions
from treecomp.support.options import checked
from treecomp.support.phrases import printable
from treecomp.tree import Forest

_DEEPEST_INDENT = 40  # below it lines give their depth, or a chain's text would grow as its square
_CLASS_COLOURS = ("blue", "yellow", "green", "magenta", "cyan", "red")


def outline(forest: Forest, **options: Unpack[ShowOptions]) -> str:
    max_depth = checked(options, ShowOptions).get("depth")
    digest = Digest(forest, as_grown=True)
    nodes = digest.tree.lists
    faint, tinted = _painters(digest, options.get("color", False))

    def ending(node: int, depth: int) -> str:
        if digest.rule[node] or depth == max_depth:
            arrow = "→" if digest.rule[node] else "…"
            return f" {arrow} {tinted(node)}  {faint(f'[{digest.citation(node)}]')}"
        size = digest.size_text(node)
        return size and f"  {faint(f'[{size}]')}"

    size, spread = digest.size_text(0), digest.spread(0) or f"mean {digest.answer_text(0)}"
    lines = [printable(forest.target) + (size and f"  [{size}: {spread}]")]
    if digest.rule[0] or max_depth == 0:
        lines.append(f"└─ always{ending(0, 0)}")
    indents = [""] * (_DEEPEST_INDENT + 1)
    for node, depth, places in digest.sieve.walk(max_depth):
        is_last = nodes.fallback[nodes.parent[node]] == node
        if depth > _DEEPEST_INDENT:
            stem = f"{indents[_DEEPEST_INDENT]}(depth {depth}) "
        else:
            stem = indents[depth - 1] + ("└─ " if is_last else "├─ ")
            indents[depth] = indents[depth - 1] + ("   " if is_last else "│  ")
        lines.append(f"{faint(stem)}{digest.branch_text(node, places)}{ending(node, depth)}")
    return "\n".join(lines + digest.notes)


def outline_fields(forest: Forest, **options: Unpack[ShowOptions]) -> dict[str, Any]:
    """The same nodes for scripts, as a flat list: JSON readers fail on deep nesting."""
    max_depth = checked(options, ShowOptions).get("depth")
    digest = Digest(forest, as_grown=True)
    nodes = [{"id": 0, "parent": None, "depth": 0, "condition": None, **digest.node_fields(0)}]
    nodes += [
        {
            "id": node,
            "parent": digest.tree.lists.parent[node],
            "depth": depth,
            "condition": digest.branch(node, places).to_dict(),
            **digest.node_fields(node),
        }
        for node, depth, places in digest.sieve.walk(max_depth)
    ]
    return {"target": forest.target, "weighted": forest.weighted, "nodes": nodes}


def _painters(digest: Digest, color: bool) -> tuple[Callable[[str], str], Callable[[int], str]]:
    """One function to fade text, and one to give a node's answer in its class's colour."""
    if not color:
        return str, digest.verdict
    from click import style

    def tinted(node: int) -> str:
        colour = _CLASS_COLOURS[max(digest.tree.label[node], 0) % len(_CLASS_COLOURS)]
        return style(digest.verdict(node), fg=colour, bold=True)

    return lambda text: style(text, dim=True), tinted
