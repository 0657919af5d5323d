"""Chooses the nodes that a picture shows, and what it says of each."""

import heapq
import textwrap
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from treecomp.inspection.conditions import Condition
from treecomp.inspection.overview import size_text, sum_notes
from treecomp.inspection.views import LoneView, View, views_of
from treecomp.pictures.colours import WHITE, class_colour
from treecomp.pictures.shading import bar, fills
from treecomp.support.options import By
from treecomp.support.phrases import MOST_NAMED, printable, word
from treecomp.support.text import counted
from treecomp.tree import Forest

_LINE_LENGTH, _NOTE_LENGTH = 32, 100
_MOST_BRANCHES = 30  # of one split, where the whole tree does not fit
_MOST_IN_LEGEND = 40
_LEAVES_OF_A_MEMBER = 8  # where a forest does not fit, each tree that is shown gets this many


class Card(NamedTuple):
    parent: int  # its place among the cards; -1 for the root
    title: str
    remark: str
    is_folded: bool = False
    caption: Sequence[str] = ()  # the lines on the branch that leads here
    gaps: str = ""  # such as "or missing"
    fill: str = WHITE
    shares: Sequence[tuple[str, float]] = ()  # the colour and share of each class


class Deck(NamedTuple):
    heading: str
    legend: list[tuple[str, str]]  # the colour and name of the commonest classes
    cards: list[Card]  # each after its parent
    notes: list[str]


def deck_of(forest: Forest, by: By | None, max_depth: int | None, most_leaves: int | None) -> Deck:
    """Past `most_leaves`, the lightest splits stay folded, and so do a forest's last trees."""
    legend = []
    if forest.combine:
        cards, notes = _forest_cards(forest, by, max_depth, most_leaves), sum_notes(forest)
        size = f"The model has {size_text(forest)}"
    else:
        view, classes = LoneView(forest, by), forest.classes or ()
        cards, notes = _cards(view, 0, max_depth, most_leaves), view.notes
        size = f"The tree has {counted(view.tree.n_leaves, 'rule')}"
        commonest = heapq.nlargest(_MOST_IN_LEGEND, view.counts[0], view.counts[0].__getitem__)
        legend = [(class_colour(k), _clipped(word(classes[k]))) for k in sorted(commonest)]
    if any(card.is_folded for card in cards):
        notes.append(f"Dashed nodes are folded. {size} in all.")
    lines = [line for note in notes for line in textwrap.wrap(note, _NOTE_LENGTH)]
    return Deck(_clipped(printable(forest.target), 2 * _LINE_LENGTH), legend, cards, lines)


def _forest_cards(
    forest: Forest, by: By | None, max_depth: int | None, most_leaves: int | None
) -> list[Card]:
    n_trees, room = len(forest.trees), None
    if most_leaves and sum(tree.n_leaves for tree in forest.trees) > most_leaves:
        room = max(most_leaves // n_trees, _LEAVES_OF_A_MEMBER)
        n_trees = min(n_trees, most_leaves // room)
    cards = [Card(-1, "sum", counted(len(forest.trees), "tree"))]
    for view in islice(views_of(forest, by), n_trees):
        root, *rest = _cards(view, len(cards), max_depth, room)
        cards += (root._replace(parent=0, caption=[_clipped(view.title)]), *rest)
    if more := len(forest.trees) - n_trees:
        cards.append(Card(0, "…", counted(more, "more tree"), is_folded=True))
    return cards


def _cards(view: View, first: int, max_depth: int | None, most_leaves: int | None) -> list[Card]:
    """`first` is the place of the root's among all the cards."""
    opened, fill_of = _opened(view, max_depth, most_leaves), fills(view)
    cards: list[Card] = []
    place = {-1: -1}  # of each node's card
    for node, _, box in view.sieve.walk(only={0}.union(*opened.values())):
        place[node] = first + len(cards)
        parent, is_leaf = place[view.sieve.nodes.parent[node]], view.rule[node]
        words = _open_words(view, node) if node in opened else _closed_words(view, node)
        caption, gaps = _caption(view.branch(node, box)) if node else ([], "")
        fill = fill_of(node) if is_leaf else WHITE
        shares = [(class_colour(index), share) for index, share in bar(view, node)]
        is_folded = not is_leaf and node not in opened
        cards.append(Card(parent, *words, is_folded, caption, gaps, fill, shares))
    for split, shown in opened.items():
        if more := len(view.sieve.nodes.children(split)) - len(shown):
            cards.append(Card(place[split], "…", f"{more:,} more branches", is_folded=True))
    return cards


def _opened(view: View, max_depth: int | None, most_leaves: int | None) -> dict[int, list[int]]:
    """The children to show of each split that is not folded."""
    room = most_leaves or view.tree.n_leaves
    fits = view.tree.n_leaves <= room
    opened, waiting = {}, [(0.0, 0, 0)]
    while waiting and room > 1:
        _, node, depth = heapq.heappop(waiting)
        if view.rule[node] or depth == max_depth:
            continue
        children = view.sieve.children(node)
        if not fits:
            heaviest = set(heapq.nlargest(_MOST_BRANCHES, children, view.rows.__getitem__))
            children = [child for child in children if child in heaviest]
        opened[node] = children
        room -= len(children) - 1
        for child in children:
            heapq.heappush(waiting, (-view.rows[child], child, depth + 1))
    return opened


def _closed_words(view: View, node: int) -> tuple[str, str]:
    is_label = isinstance(view, LoneView) and view.by == "label"
    length = _LINE_LENGTH if is_label else 2 * _LINE_LENGTH  # the numbers come last
    return _clipped(view.verdict(node), length), view.citation(node)


def _open_words(view: View, split: int) -> tuple[str, str]:
    remark = view.size_text(split)
    if isinstance(view, LoneView) and (view.by == "probability" or not view.forest.classes):
        remark += (remark and ", ") + _clipped(view.verdict(split))
    return _clipped(view.sieve.axis(split).label), remark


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
