"""A tree or a forest as a picture: Graphviz source, SVG or PNG."""

import html
import math
from functools import lru_cache

from treecomp.pictures import colours
from treecomp.pictures.cards import Deck, deck_of
from treecomp.pictures.shapes import Drawing, lay_out
from treecomp.support.errors import TreecompError
from treecomp.support.options import By
from treecomp.templates import environment
from treecomp.tree import Forest

# As much as a reader can take in, as levels and leaves. An SVG file scrolls; an image is shrunk.
_LIMITS = {".dot": (None, None), ".svg": (20, 120), ".png": (8, 32)}
_MOST_PIXELS, _LONGEST_SIDE = 30e6, 32000


def picture(
    forest: Forest, suffix: str, depth: int | None = None, by: By | None = None
) -> str | bytes:
    """With no `depth`, DOT has the whole model, and an image as much as can be read."""
    deck = deck_of(forest, by, *(_LIMITS[suffix] if depth is None else (depth, None)))
    if suffix == ".dot":
        return _dot(deck)
    return _svg(deck) if suffix == ".svg" else _png(lay_out(deck))


def notebook_svg(forest: Forest) -> str:
    return _svg(deck_of(forest, None, *_LIMITS[".png"]))


def _dot(deck: Deck) -> str:
    @lru_cache(4096)
    def dot(text: str) -> str:
        """Graphviz reads \\N and the like even in an HTML label, and refuses an empty element."""
        return html.escape(text).replace("\\", "\\\\") or " "

    pictures = environment("pictures")
    pictures.filters["dot"] = dot
    return pictures.get_template("picture.dot.j2").render(deck=deck, colours=colours)


def _svg(deck: Deck) -> str:
    template = environment("pictures", autoescape=True).get_template("picture.svg.j2")
    return template.render(drawing=lay_out(deck), title=deck.heading, colours=colours)


def _png(drawing: Drawing) -> bytes:
    from treecomp.pictures.canvas import Figure, image, lettering  # isort: skip
    from matplotlib.collections import LineCollection, PolyCollection

    width, height = drawing.width, drawing.height
    scale = min(2, math.sqrt(_MOST_PIXELS / (width * height)), _LONGEST_SIDE / max(width, height))
    if scale < 0.75:
        raise TreecompError("this is too much for a PNG; give a lower depth, or write an .svg file")
    # At 72 pixels to the inch, a font's size in points is its size in pixels.
    figure = Figure(figsize=(width / 72, height / 72), dpi=72 * scale, facecolor="white")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    axes.add_collection(LineCollection(drawing.lines, colors=colours.LINE, linewidths=1.25))
    boxes = drawing.rectangles
    corners = ((0, 0), (1, 0), (1, 1), (0, 1))
    axes.add_collection(
        PolyCollection(
            [[(b.x + b.width * dx, b.y + b.height * dy) for dx, dy in corners] for b in boxes],
            facecolors=[box.fill for box in boxes],
            edgecolors=[box.stroke for box in boxes],
            linestyles=["--" if box.dashed else "-" for box in boxes],
            linewidths=1,
        )
    )
    letters = lettering(each.text for each in drawing.texts)
    for each in drawing.texts:
        weight = "bold" if each.bold else "normal"
        axes.text(
            each.x, each.y, each.text, size=each.size, color=each.colour, weight=weight, **letters
        )
    return image(figure, "png")
