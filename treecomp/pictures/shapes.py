"""Lays cards out as plain shapes, which SVG and Matplotlib then draw alike.

The tree grows from left to right. Each leaf then has a row of its own and each branch a stretch
of line for its words, so that nothing overlaps however wide a split or long a name.
"""

import unicodedata
from dataclasses import dataclass, field
from typing import NamedTuple

from treecomp.pictures.cards import Card, Deck
from treecomp.pictures.colours import FAINT, INK, LINE

_MARGIN, _PADDING, _ELBOW = 16.0, 9.0, 14.0
_ROW, _BOX_HEIGHT, _BAR_HEIGHT, _LEADING = 56.0, 44.0, 5.0, 13.0
_TITLE, _CAPTION, _REMARK = 13.0, 12.0, 10.5  # font sizes


class Rectangle(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    fill: str
    stroke: str = "none"
    dashed: bool = False


class Words(NamedTuple):
    x: float
    y: float  # of the baseline
    text: str
    size: float
    colour: str = INK
    bold: bool = False

    @property
    def right(self) -> float:
        return self.x + _width(self.text, self.size, self.bold)


@dataclass
class Drawing:
    """In pixels from the top left corner."""

    width: float = 0.0
    height: float = 0.0
    lines: list[list[tuple[float, float]]] = field(default_factory=list)
    rectangles: list[Rectangle] = field(default_factory=list)
    texts: list[Words] = field(default_factory=list)


def lay_out(deck: Deck) -> Drawing:
    drawing, cards = Drawing(), deck.cards
    children: list[list[int]] = [[] for _ in cards]
    for place, card in enumerate(cards[1:], 1):
        children[card.parent].append(place)
    spans = _spans(cards, children)
    right = max(end for _, end in spans)
    top = _draw_heading(drawing, deck, max(right, 480))
    middles = [top + _ROW * (row + 0.5) for row in _rows(children)]
    for card, (left, end), y in zip(cards, spans, middles, strict=True):
        _draw_card(drawing, card, left, y, end - left)
        if card.parent >= 0:
            start, parent_y = spans[card.parent][1], middles[card.parent]
            turn = start + _ELBOW
            drawing.lines.append([(start, parent_y), (turn, parent_y), (turn, y), (left, y)])
            for rise, line in enumerate(reversed(card.caption)):
                drawing.texts.append(Words(turn + 6, y - 5 - rise * _LEADING, line, _CAPTION))
            if card.gaps:
                drawing.texts.append(Words(turn + 6, y + _LEADING, card.gaps, _REMARK, FAINT))
    bottom = max(middles) + _BOX_HEIGHT / 2
    for note in deck.notes:
        bottom += 1.5 * _LEADING
        drawing.texts.append(Words(_MARGIN, bottom, note, _CAPTION, FAINT))
    drawing.width = max(right, *(text.right for text in drawing.texts)) + _MARGIN
    drawing.height = bottom + _MARGIN
    return drawing


def _spans(cards: list[Card], children: list[list[int]]) -> list[tuple[float, float]]:
    """Where each box starts and ends. Siblings start together, after their longest caption."""
    lefts, spans = {0: _MARGIN}, []
    for place, card in enumerate(cards):
        words = max(_width(card.title, _TITLE, bold=True), _width(card.remark, _REMARK), 40)
        end = lefts[place] + round(words) + 2 * _PADDING
        spans.append((lefts[place], end))
        below = [cards[child] for child in children[place]]
        captions = [_width(line, _CAPTION) for each in below for line in each.caption]
        captions += [_width(each.gaps, _REMARK) for each in below]
        lefts |= dict.fromkeys(children[place], end + _ELBOW + round(max(captions, default=0)) + 12)
    return spans


def _rows(children: list[list[int]]) -> list[float]:
    """Leaves take the rows in turn, and a split lies midway between its outermost children."""
    rows: dict[int, float] = {}
    stack = [0]
    while stack:
        if below := children[place := stack.pop()]:
            stack += reversed(below)
        else:
            rows[place] = len(rows)
    for place in reversed(range(len(children))):
        if below := children[place]:
            rows[place] = (rows[below[0]] + rows[below[-1]]) / 2
    return [rows[place] for place in range(len(children))]


def _draw_heading(drawing: Drawing, deck: Deck, right: float) -> float:
    """Gives the height that the heading and legend take."""
    y = _MARGIN + _TITLE
    drawing.texts.append(Words(_MARGIN, y, deck.heading, _TITLE + 2, bold=True))
    x = drawing.texts[-1].right + _MARGIN
    for colour, name in deck.legend:
        if x + 15 + _width(name, _CAPTION) > right:
            x, y = _MARGIN, y + 1.5 * _LEADING
        drawing.rectangles.append(Rectangle(x, y - 10, 11, 11, colour))
        drawing.texts.append(Words(x + 15, y, name, _CAPTION))
        x = drawing.texts[-1].right + 12
    return y + _MARGIN


def _draw_card(drawing: Drawing, card: Card, x: float, middle: float, width: float) -> None:
    top = middle - _BOX_HEIGHT / 2
    box = Rectangle(x, top, width, _BOX_HEIGHT, card.fill, LINE, card.is_folded)
    drawing.rectangles.append(box)
    top += 0 if card.shares else _BAR_HEIGHT / 2
    drawing.texts.append(Words(x + _PADDING, top + 17, card.title, _TITLE, bold=True))
    drawing.texts.append(Words(x + _PADDING, top + 31, card.remark, _REMARK, FAINT))
    for colour, share in card.shares:
        y = top + _BOX_HEIGHT - _BAR_HEIGHT
        drawing.rectangles.append(Rectangle(x, y, width * share, _BAR_HEIGHT, colour))
        x += width * share


def _width(text: str, size: float, bold: bool = False) -> float:
    """Enough for DejaVu Sans, the widest font that a viewer is likely to fall back on."""

    def ems(letter: str) -> float:
        if letter in "MWmw@%…" or unicodedata.east_asian_width(letter) in "WF":
            return 1.0
        if letter in " fijlrtI.,:;'()-":
            return 0.36
        return 0.8 if letter in "<>=≤≥+&" else 0.72 if letter.isupper() else 0.63

    return sum(map(ems, text)) * size * (1.14 if bold else 1.0)
