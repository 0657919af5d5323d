"""Chooses the nodes that a picture shows, and what it says of each."""

import heapq
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from treecomp.inspection.conditions import Condition
from treecomp.inspection.digest import Addend, Digest, addends
from treecomp.inspection.overview import size_text, sum_notes
from treecomp.pictures.colours import WHITE, class_colour
from treecomp.pictures.shading import bar, fills
from treecomp.support.options import By
from treecomp.support.phrases import MOST_NAMED, printable, word
from treecomp.support.text import counted
from treecomp.tree import Forest

_LINE_LENGTH, _NOTE_LENGTH = 32, 100
_MOST_BRANCHES = 30  # of one split, where the whole tree does not fit
_MOST_IN_LEGEND = 40
_LEAVES_OF_AN_ADDEND = 8  # where a forest does not fit, each tree that is shown gets this many


class Card(NamedTuple):
    parent: int  # its place among the cards; -1 for the root
    caption: list[str]  # the lines on the branch that leads here
    gaps: str  # such as "or missing"
    title: str
    remark: str
    fill: str
    shares: list[tuple[str, float]]  # the colour and share of each class
    is_folded: bool = False


@dataclass(frozen=True)
class Deck:
    heading: str
    legend: list[tuple[str, str]]  # the colour and name of the commonest classes
    cards: list[Card]  # depth first
    notes: list[str]


def deck_of(forest: Forest, by: By | None, max_depth: int | None, most_leaves: int | None) -> Deck:
    """Past `most_leaves`, the lightest splits stay folded, and so do a forest's last trees."""
    legend = []
    if forest.combine:
        cards, notes = _forest_cards(forest, by, max_depth, most_leaves), sum_notes(forest)
        size = f"The model has {size_text(forest)}"
    else:
        digest = Digest(forest, by)
        cards, notes = list(_cards(digest, 0, max_depth, most_leaves)), digest.notes
        size = f"The tree has {counted(digest.tree.n_leaves, 'rule')}"
        commonest = sorted(digest.counts(0), key=lambda each: -each[1])[:_MOST_IN_LEGEND]
        classes = forest.classes or ()
        legend = [(class_colour(k), _clipped(word(classes[k]))) for k, _ in sorted(commonest)]
    if any(card.is_folded for card in cards):
        notes.append(f"Dashed nodes are folded. {size} in all.")
    lines = [line for note in notes for line in textwrap.wrap(note, _NOTE_LENGTH)]
    return Deck(_clipped(printable(forest.target), 2 * _LINE_LENGTH), legend, cards, lines)


def _forest_cards(
    forest: Forest, by: By | None, max_depth: int | None, most_leaves: int | None
) -> list[Card]:
    n_trees, room = len(forest.trees), None
    if most_leaves and sum(tree.n_leaves for tree in forest.trees) > most_leaves:
        room = max(most_leaves // n_trees, _LEAVES_OF_AN_ADDEND)
        n_trees = min(n_trees, most_leaves // room)
    cards = [Card(-1, [], "", "sum", counted(len(forest.trees), "tree"), WHITE, [])]
    for tree in islice(addends(forest, by), n_trees):
        root, *rest = _cards(tree, len(cards), max_depth, room)
        cards += (root._replace(parent=0, caption=[_clipped(tree.title)]), *rest)
    if more := len(forest.trees) - n_trees:
        cards.append(Card(0, [], "", "…", counted(more, "more tree"), WHITE, [], True))
    return cards


def _cards(
    tree: Digest | Addend, place: int, max_depth: int | None, most_leaves: int | None
) -> Iterator[Card]:
    """`place` is that of the first among all the cards."""
    sieve, opened, fill_of = tree.sieve, _opened(tree, max_depth, most_leaves), fills(tree)
    stack: list[tuple[int | None, int, int, dict[str, int]]] = [(0, -1, -1, {})]
    while stack:
        node, split, parent, box = stack.pop()
        here, place = place, place + 1
        if node is None:
            rest = f"{len(sieve.children(split)) - len(opened[split]):,} more branches"
            yield Card(parent, [], "", "…", rest, WHITE, [], True)
            continue
        caption: tuple[list[str], str] = ([], "")
        if node:
            box = sieve.narrowed(box, node)
            caption = _caption(tree.branch(node, box[sieve.axis(split).name]))
        shown = opened.get(node, [])
        if shown and len(shown) < len(sieve.children(node)):
            stack.append((None, node, here, box))
        stack += [(child, node, here, box) for child in reversed(shown)]
        fill = fill_of(node) if tree.rule[node] else WHITE
        shares = [(class_colour(index), share) for index, share in bar(tree, node)]
        is_folded = not shown and not tree.rule[node]
        yield Card(parent, *caption, *_words(tree, node, bool(shown)), fill, shares, is_folded)


def _opened(
    tree: Digest | Addend, max_depth: int | None, most_leaves: int | None
) -> dict[int, list[int]]:
    """The children to show of each split that is not folded."""
    room = most_leaves or tree.tree.n_leaves
    fits = tree.tree.n_leaves <= room
    opened, waiting = {}, [(0.0, 0, 0)]
    while waiting and room > 1:
        _, node, depth = heapq.heappop(waiting)
        if tree.rule[node] or depth == max_depth:
            continue
        children = tree.sieve.children(node)
        if not fits:
            heaviest = set(heapq.nlargest(_MOST_BRANCHES, children, tree.rows.__getitem__))
            children = [child for child in children if child in heaviest]
        opened[node] = children
        room -= len(children) - 1
        for child in children:
            heapq.heappush(waiting, (-tree.rows[child], child, depth + 1))
    return opened


def _words(tree: Digest | Addend, node: int, is_open: bool) -> tuple[str, str]:
    if not is_open:
        is_label = isinstance(tree, Digest) and tree.by == "label"
        length = _LINE_LENGTH if is_label else 2 * _LINE_LENGTH  # the numbers come last
        return _clipped(tree.verdict(node), length), tree.citation(node)
    has_mean = isinstance(tree, Digest) and (tree.by == "probability" or not tree.forest.classes)
    facts = tree.size_text(node), _clipped(tree.verdict(node)) if has_mean else ""
    return _clipped(printable(tree.sieve.axis(node).name)), ", ".join(filter(None, facts))


def _caption(condition: Condition) -> tuple[list[str], str]:
    """As many of the branch's values as fit on two lines."""
    for most in range(MOST_NAMED, 0, -1):
        values, gaps = condition.caption(most)
        if len(values) <= _LINE_LENGTH:
            return [values], gaps
        lines = textwrap.wrap(values, _LINE_LENGTH, break_on_hyphens=False)
        if len(lines) <= 2:
            return lines, gaps
    return [lines[0], _clipped(" ".join(lines[1:]))], gaps


def _clipped(text: str, length: int = _LINE_LENGTH) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
