"""One HTML file that shows a model, its rules and its code, and tries records on that code."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from treecomp.codegen import rendering
from treecomp.core.fingerprint import fingerprint
from treecomp.core.totals import branch_shares
from treecomp.features import Feature
from treecomp.inspection.axes import Axis, Box, shared_axes
from treecomp.inspection.explanations.result import REASONS
from treecomp.inspection.importances import importances
from treecomp.inspection.overview import score_names, size_text, sum_notes, validation_text
from treecomp.inspection.rule_list import NEVER
from treecomp.inspection.sieve import Sieve, readings_of
from treecomp.inspection.views import LoneView, View, views_of
from treecomp.pictures import colours
from treecomp.pictures.shading import bar, fills, heights
from treecomp.support.errors import TreecompError
from treecomp.support.options import By
from treecomp.support.phrases import exact, percent, printable, word
from treecomp.support.results import jsonable
from treecomp.support.text import counted
from treecomp.templates import environment
from treecomp.tree import Forest, Tree

MOST_LEAVES = 200_000  # of a forest; past this the page is hundreds of megabytes
_SUFFIXES = {"python": ".py", "c": ".h", "javascript": ".mjs"}  # of the code that it shows


class _Texts(dict[str, int]):
    """Numbers each text as it is first asked for: nodes and rules share most of their words."""

    def __missing__(self, text: str) -> int:
        self[text] = len(self)
        return self[text]


def report(forest: Forest, by: By | None = None) -> str:
    if forest.combine and sum(tree.n_leaves for tree in forest.trees) > MOST_LEAVES:
        raise TreecompError(
            f"a report holds {MOST_LEAVES:,} leaves, but the model has {size_text(forest)}; "
            "report on one tree with `treecomp show MODEL --tree N`, or with model.tree(N)"
        )
    views, texts = list(views_of(forest, by)), _Texts({"": 0})
    lone = views[0] if isinstance(views[0], LoneView) else None
    classes = [
        {"name": word(label), "colour": colours.class_colour(index)}
        for index, label in enumerate(forest.classes or ())
    ]
    content = {
        "trees": [_shown(view, texts) for view in views],
        "texts": list(texts),
        "classes": classes,
        "watched": lone.watched if lone else 1 if len(classes) == 2 else None,
        "columns": _columns(forest),
        "reasons": REASONS,
        "never": NEVER,
        "sum": _sum(forest),
        "code": list(_listings(forest, lone, by)),
    }
    size = [size_text(forest)]
    if lone:
        size = [counted(lone.tree.n_leaves, "rule"), f"depth {lone.tree.depth}"]
    shares = importances(forest)
    largest = max(shares.values(), default=0)
    text = json.dumps(content, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    template = environment("pictures", autoescape=True).get_template("report.html.j2")
    return template.render(
        colours=colours,
        title=f"Decision {'tree' if lone else 'forest'} for {printable(forest.target)}",
        is_forest=not lone,
        facts=[fact for fact in (*size, views[0].size_text(0), printable(forest.origin)) if fact],
        fingerprint=fingerprint(forest),
        validation=validation_text(forest),
        classes=classes,
        notes=lone.notes if lone else sum_notes(forest),
        importances=[(printable(n), s / largest, percent(s)) for n, s in shares.items() if s],
        content=text.replace("<", "\\u003c"),  # so that no text can end the element that holds it
    )


def _listings(forest: Forest, lone: LoneView | None, by: By | None) -> Iterator[dict[str, Any]]:
    """The form runs the JavaScript, so that always gives probabilities."""
    for name, suffix in _SUFFIXES.items():
        has_chances = name == "javascript" or (lone.by if lone else by) == "probability"
        options = {"proba": bool(forest.classes) and has_chances, "by": lone and by}
        program = rendering.program_for(forest, name, options)
        yield {
            "title": program.language.title,
            "suffix": suffix,
            "text": rendering.render(f"{name}/module.j2", program, companion=None),
            "reads": [forest.features[index].name for index in program.used],
        }


def _shown(view: View, texts: _Texts) -> dict[str, Any]:
    """An array for each field of the nodes. Words are places in `texts`."""
    nodes, fill_of, sieve = range(view.tree.n_nodes), fills(view), view.sieve
    # `asks` is all that a node's path asks of the column above it; None if no value is left.
    tests, asks = [texts[view.title]] * len(nodes), list[int | None]([0] * len(nodes))
    for node, _, box in islice(sieve.walk(), 1, None):
        tests[node] = texts[view.branch_text(node, box)]
        axis = sieve.axis(sieve.nodes.parent[node])
        if (held := box[axis]) != axis.everything:
            asks[node] = texts[axis.condition(held).words] if held else None
    fields = _routes(view.forest, view.tree) | {
        "test": tests,
        "asks": asks,
        "rule": view.rule,
        "rows": [round(rows) if rows.is_integer() else rows for rows in view.rows],
        "verdict": [texts[view.verdict(node)] for node in nodes],
        "evidence": [texts[view.evidence(node)] for node in nodes],
        "fill": [view.rule[node] and texts[fill_of(node)] for node in nodes],
        "favoured": view.favoured(),
    }
    if not isinstance(view, LoneView):
        return fields | _weights(view.tree)
    sorts_by, height = heights(view)
    return fields | {
        "sortsBy": sorts_by,
        "height": height,
        "size": [texts[view.size_text(node)] for node in nodes],
        "bar": [[(k, round(100 * share, 1)) for k, share in bar(view, node)] for node in nodes],
    }


def _routes(forest: Forest, tree: Tree) -> dict[str, Any]:
    """What the page needs to send a record down a tree."""
    nodes = tree.lists
    return {
        "column": np.searchsorted(forest.used, tree.feature).tolist(),  # of no use at a leaf
        "cut": nodes.cut if np.isfinite(tree.cut).all() else list(map(_as_javascript, nodes.cut)),
        "childStart": nodes.child_start,
        "fallback": nodes.fallback,
        "memberStart": nodes.member_start,
        "members": nodes.members,
    }


def _weights(tree: Tree) -> dict[str, Any]:
    """What it needs besides for contributions."""
    return {
        "share": branch_shares(tree).tolist(),
        "valueStart": tree.value_start.tolist(),
        "outputs": tree.outputs.tolist(),
        "values": tree.values.tolist(),
    }


def _sum(forest: Forest) -> dict[str, Any]:
    """What contributions add up to: a forest's scores, or a lone tree's own answers."""
    depth = min(max(tree.depth for tree in forest.trees), len(forest.used))
    points, weights = np.polynomial.legendre.leggauss(depth // 2 + 1)
    fields = {"points": ((points + 1) / 2).tolist(), "weights": (weights / 2).tolist()}
    if combine := forest.combine:
        names = [word(name) for name in score_names(forest)]
        return fields | {"base": combine.base, "divisor": combine.divisor, "names": names}
    tree, names = forest.tree, [word(name) for name in forest.classes or [forest.target]]
    if forest.classes:
        starts, outputs, shares = tree.shares
        tree = replace(tree, value_start=starts, outputs=outputs, values=shares)
    grown = _routes(forest, tree) | _weights(tree)
    return fields | {"base": [0] * len(names), "divisor": 1, "names": names, "grown": grown}


def _columns(forest: Forest) -> list[dict[str, Any]]:
    """The form's fields, filled in with a record of the first tree's leaf with the most rows."""
    axes, tree = shared_axes([forest]), forest.trees[0]
    heaviest = int(np.where(tree.feature < 0, tree.rows, -1).argmax())
    box = Sieve(tree, readings_of(forest, axes)).box(heaviest)
    features = [forest.features[index] for index in forest.used]
    return [_field(each, axes[each.name], box) for each in features]


def _field(feature: Feature, axis: Axis, box: Box) -> dict[str, Any]:
    start = axis.example(box.get(axis) or axis.everything)
    field = {"name": feature.name, "label": axis.label}
    if feature.is_categorical:
        # JavaScript has no exact whole numbers past 2**53, and the generated code reads text.
        values = [str(each) if type(each) is int else each for each in axis.values]
        return field | {
            "values": jsonable(values),
            "words": [*map(word, feature.categories), "(missing)", "(unseen)"],
            "codes": axis.cells(feature),
            "start": axis.values.index(start),
        }
    if feature.dates:
        return field | {"start": start or "", "counts": feature.dates.counts}
    typed = "" if start is None else exact(float(start)).replace(".", feature.notation.decimal)
    return field | {"start": typed, "hasGaps": axis.has_gaps}


def _as_javascript(number: float) -> float | str:
    """JSON has no infinity, but JavaScript compares a number with this text as if it had."""
    return number if math.isfinite(number) else repr(number).replace("inf", "Infinity")
