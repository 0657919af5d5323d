"""Chooses the nodes that a picture shows, and what it says of each."""

import heapq
import textwrap
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from treecomp.inspection.conditions import Condition
from treecomp.inspection.digest import Digest
from treecomp.pictures.colours import class_colour, tint
from treecomp.support.phrases import MOST_NAMED, printable, word
from treecomp.support.text import counted

_LINE_LENGTH = 32
_MOST_BRANCHES = 30  # of one split, where the whole tree does not fit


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
class Cards:
    """Depth first. Past `most_leaves`, the splits with the fewest rows stay folded."""

    digest: Digest
    max_depth: int | None
    most_leaves: int | None

    @cached_property
    def cards(self) -> list[Card]:
        digest, sieve, opened = self.digest, self.digest.sieve, self._opened
        cards: list[Card] = []
        stack: list[tuple[int | None, int, int, dict[str, int]]] = [(0, -1, -1, {})]
        while stack:
            node, split, parent, box = stack.pop()
            if node is None:
                rest = f"{len(sieve.children(split)) - len(opened[split]):,} more branches"
                cards.append(Card(parent, [], "", "…", rest, "#ffffff", [], True))
                continue
            caption: tuple[list[str], str] = ([], "")
            if node:
                box = sieve.narrowed(box, node)
                caption = _caption(digest.branch(node, box[sieve.axis(split).name]))
            shown = opened.get(node, [])
            if shown and len(shown) < len(sieve.children(node)):
                stack.append((None, node, len(cards), box))
            stack += [(child, node, len(cards), box) for child in reversed(shown)]
            title, remark = self._words(node, bool(shown))
            is_folded = not shown and not digest.rule[node]
            fill = self.fill(node) if digest.rule[node] else "#ffffff"
            cards.append(Card(parent, *caption, title, remark, fill, self.shares(node), is_folded))
        return cards

    @property
    def heading(self) -> str:
        return _clipped(printable(self.digest.forest.target), 2 * _LINE_LENGTH)

    @property
    def legend(self) -> list[tuple[str, str]]:
        """The colour and name of the commonest classes."""
        classes = self.digest.forest.classes or ()
        counts = sorted(self.digest.counts(0), key=lambda each: -each[1])[:MOST_NAMED]
        return [(class_colour(k), _clipped(word(classes[k]))) for k, _ in sorted(counts)]

    @property
    def notes(self) -> list[str]:
        if not any(card.is_folded for card in self.cards):
            return self.digest.notes
        rules = counted(self.digest.tree.n_leaves, "rule")
        return [*self.digest.notes, f"Dashed nodes are folded. The tree has {rules} in all."]

    def fill(self, leaf: int) -> str:
        if self.digest.forest.classes:
            return tint(class_colour(self.digest.tree.label[leaf]), 0.18)
        low, high = self._answer_range
        height = (float(self.digest.answers[leaf]) / 2 - low / 2) / ((high / 2 - low / 2) or 1.0)
        return tint(class_colour(0), 0.04 + 0.4 * height)

    def shares(self, node: int) -> list[tuple[str, float]]:
        """Classes too rare to see are left out."""
        counts = self.digest.counts(node)
        total = sum([rows for _, rows in counts])
        return [(class_colour(k), rows / total) for k, rows in counts if rows > total / 200]

    @cached_property
    def _answer_range(self) -> tuple[float, float]:
        return float(self.digest.tree.values.min()), float(self.digest.tree.values.max())

    @cached_property
    def _opened(self) -> dict[int, list[int]]:
        """The children to show of each split that is not folded."""
        digest, sieve = self.digest, self.digest.sieve
        room = self.most_leaves or digest.tree.n_leaves
        fits = digest.tree.n_leaves <= room
        opened, waiting = {}, [(0.0, 0, 0)]
        while waiting and room > 1:
            _, node, depth = heapq.heappop(waiting)
            if digest.rule[node] or depth == self.max_depth:
                continue
            children = sieve.children(node)
            if not fits:
                heaviest = set(heapq.nlargest(_MOST_BRANCHES, children, digest.rows.__getitem__))
                children = [child for child in children if child in heaviest]
            opened[node] = children
            room -= len(children) - 1
            for child in children:
                heapq.heappush(waiting, (-digest.rows[child], child, depth + 1))
        return opened

    def _words(self, node: int, is_open: bool) -> tuple[str, str]:
        digest = self.digest
        if is_open:
            title = printable(digest.sieve.axis(node).name)
            mean = "" if digest.forest.classes else f"mean {digest.answer_text(node)}"
            return _clipped(title), ", ".join(filter(None, (digest.size_text(node), mean)))
        return _clipped(digest.verdict(node)), digest.citation(node)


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
