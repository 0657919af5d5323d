"""A tree, or each tree of a forest, as indented text."""

from collections.abc import Callable, Iterator
from typing import Any, Unpack

from treecomp.inspection.digest import Digest, ReadableTree, addends
from treecomp.inspection.importances import importances
from treecomp.inspection.inspect_options import ShowOptions
from treecomp.inspection.overview import score_names, size_text, sum_notes, validation_text
from treecomp.support.options import checked
from treecomp.support.phrases import listing, percent, printable
from treecomp.support.results import jsonable
from treecomp.tree import Forest

_DEEPEST_INDENT = 40  # below it lines give their depth, or a chain's text would grow as its square
_CLASS_COLOURS = ("blue", "yellow", "green", "magenta", "cyan", "red")
_MOST_COLUMNS = 5  # in a forest's summary


def outline(forest: Forest, **options: Unpack[ShowOptions]) -> str:
    own = checked(options, ShowOptions)
    depth, color = own.get("depth"), own.get("color", False)
    if forest.combine:
        lines = _summary(forest)
        for addend in addends(forest, own.get("by")):
            size = addend.size_text(0)
            lines += ["", addend.title + (size and f"  [{size}]"), *_lines(addend, depth, color)]
        return "\n".join(lines)
    digest = Digest(forest, own.get("by"), as_grown=True)
    size, spread = digest.size_text(0), digest.spread(0) or f"mean {digest.answer_text(0)}"
    heading = printable(forest.target) + (size and f"  [{size}: {spread}]")
    return "\n".join([heading, *_lines(digest, depth, color), *digest.notes])


def outline_fields(forest: Forest, **options: Unpack[ShowOptions]) -> dict[str, Any]:
    """The same nodes for scripts, as a flat list: JSON readers fail on deep nesting."""
    own = checked(options, ShowOptions)
    depth, by = own.get("depth"), own.get("by")
    head = {"target": forest.target, "weighted": forest.weighted, "threshold": forest.threshold}
    if not forest.combine:
        return head | {"nodes": list(_nodes(Digest(forest, by, as_grown=True), depth))}
    return head | {
        "scores": jsonable(score_names(forest)),
        "combine": jsonable(forest.combine),
        "nodes": [node for addend in addends(forest, by) for node in _nodes(addend, depth)],
    }


def _summary(forest: Forest) -> list[str]:
    origin = forest.origin and f" ({printable(forest.origin)})"
    lines = [f"{printable(forest.target)}: {size_text(forest)}{origin}", *sum_notes(forest)]
    if figures := validation_text(forest):
        lines.append(f"In validation: {figures}.")
    if used := [(name, share) for name, share in importances(forest).items() if share]:
        named = [f"{printable(name)} {percent(share)}" for name, share in used[:_MOST_COLUMNS]]
        lines.append(f"Importance: {listing(named, len(used))}.")
    return lines


def _lines(tree: ReadableTree, max_depth: int | None, color: bool) -> list[str]:
    nodes = tree.tree.lists
    faint, tinted = _painters(tree, color)

    def ending(node: int, depth: int) -> str:
        if tree.rule[node] or depth == max_depth:
            arrow = "→" if tree.rule[node] else "…"
            return f" {arrow} {tinted(node)}  {faint(f'[{tree.citation(node)}]')}"
        size = tree.size_text(node)
        return size and f"  {faint(f'[{size}]')}"

    lines = [f"└─ always{ending(0, 0)}"] if tree.rule[0] or max_depth == 0 else []
    indents = [""] * (_DEEPEST_INDENT + 1)
    for node, depth, places in tree.sieve.walk(max_depth):
        is_last = nodes.fallback[nodes.parent[node]] == node
        if depth > _DEEPEST_INDENT:
            stem = f"{indents[_DEEPEST_INDENT]}(depth {depth}) "
        else:
            stem = indents[depth - 1] + ("└─ " if is_last else "├─ ")
            indents[depth] = indents[depth - 1] + ("   " if is_last else "│  ")
        lines.append(f"{faint(stem)}{tree.branch_text(node, places)}{ending(node, depth)}")
    return lines


def _nodes(tree: ReadableTree, max_depth: int | None) -> Iterator[dict[str, Any]]:
    yield {"id": 0, "parent": None, "depth": 0, "condition": None, **tree.node_fields(0)}
    for node, depth, places in tree.sieve.walk(max_depth):
        place = {"id": node, "parent": tree.tree.lists.parent[node], "depth": depth}
        yield place | {"condition": tree.branch(node, places).to_dict(), **tree.node_fields(node)}


def _painters(tree: ReadableTree, color: bool) -> tuple[Callable[[str], str], Callable[[int], str]]:
    """One function to fade text, and one to give a node's answer in its class's colour."""
    if not color:
        return str, tree.verdict
    from click import style

    def tinted(node: int) -> str:
        colour = _CLASS_COLOURS[max(tree.tree.label[node], 0) % len(_CLASS_COLOURS)]
        return style(tree.verdict(node), fg=colour, bold=True)

    return lambda text: style(text, dim=True), tinted
