"""One HTML file that shows a tree, its rules and its code, and tries records on that code."""

import json
from typing import Any

from treecomp.codegen import emit
from treecomp.features import Feature
from treecomp.inspection.digest import Digest
from treecomp.inspection.importances import importances
from treecomp.inspection.rule_list import all_rules
from treecomp.pictures.cards import Cards
from treecomp.pictures.pages import render
from treecomp.support.phrases import exact, percent, printable, word
from treecomp.support.results import jsonable
from treecomp.support.text import counted
from treecomp.tree import Forest


def report(forest: Forest) -> str:
    digest = Digest(forest)
    deck = Cards(digest, None, None)
    rules = all_rules(digest)
    texts: dict[str, int] = {}  # rules share most of their conditions
    content = {
        "nodes": _nodes(deck),
        "rules": [
            [texts.setdefault(str(each), len(texts)) for each in rule.conditions]
            if rule.reachable and rule.conditions
            else [texts.setdefault(rule.premise, len(texts))]
            for rule in rules
        ],
        "texts": list(texts),
        "columns": _columns(digest),
        "code": {
            "Python": emit(forest, "python"),
            "C": emit(forest, "c"),
            "JavaScript": emit(forest, "javascript", rule=True),
        },
    }
    facts = [counted(len(rules), "rule"), f"depth {digest.tree.depth}", digest.size_text(0)]
    shares = importances(forest)
    return render(
        "report.html.j2",
        target=printable(forest.target),
        facts=[fact for fact in (*facts, printable(forest.origin)) if fact],
        legend=deck.legend,
        notes=digest.notes,
        importances=[
            (printable(name), share / max(shares.values()), percent(share))
            for name, share in shares.items()
            if share
        ],
        # Without a "<", no text can end the script element that holds it.
        content=json.dumps(content, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
        .replace("<", "\\u003c"),
    )  # fmt: skip


def _nodes(deck: Cards) -> list[list[Any]]:
    """Depth first, each with the fields in the order that report.js unpacks them."""
    digest = deck.digest

    def fields(node: int, parent: int, test: str) -> list[Any]:
        rule = digest.rule[node]
        shares = [(colour, round(100 * share, 1)) for colour, share in deck.shares(node)]
        fill, size = (deck.fill(node), "") if rule else ("", digest.size_text(node))
        words = (digest.verdict(node), digest.citation(node), size)
        return [parent, test, rule, *words, fill, shares]

    nodes, above = [fields(0, -1, "all records")], [0]
    for node, depth, places in digest.sieve.walk():
        above[depth:] = [len(nodes)]
        nodes.append(fields(node, above[depth - 1], digest.branch_text(node, places)))
    return nodes


def _columns(digest: Digest) -> list[dict[str, Any]]:
    """The form's fields, filled in with a record of the rule that has the most rows."""
    leaves = (node for node, rule in enumerate(digest.rule) if rule)
    box = digest.sieve.box(max(leaves, key=digest.rows.__getitem__))

    def fields(feature: Feature) -> dict[str, Any]:
        axis = digest.axes[feature.name]
        start = axis.example(box.get(feature.name) or axis.everything)
        if feature.is_categorical:
            # JavaScript has no exact whole numbers past 2**53, and the generated code reads text.
            values = [str(each) if isinstance(each, int) else each for each in axis.values]
            labels = [*map(word, feature.categories), "(missing)", "(unseen)"]
            return {"values": jsonable(values), "labels": labels, "start": feature.code(start)}
        return {"start": "" if start is None else exact(float(start)).replace("inf", "Infinity")}

    features = (digest.forest.features[index] for index in digest.forest.used)
    return [{"name": each.name, "label": printable(each.name), **fields(each)} for each in features]
