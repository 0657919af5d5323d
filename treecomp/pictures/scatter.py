"""Draws a plot with Matplotlib."""

import textwrap
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from treecomp.pictures.canvas import Figure, lettering  # isort: skip
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, Normalize, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from treecomp.pictures.colours import FAINT, INK, class_colour, tint
from treecomp.pictures.plots import Plane
from treecomp.support.dates import DateForm
from treecomp.support.phrases import MOST_NAMED, listing, printable, rounded, word
from treecomp.tree import Floats

Colouring = Callable[[Any], Any]  # from the rows' labels to their colours
_MOST_POINTS = 10_000  # more would only hide the regions
_MOST_IN_LEGEND = 26


def draw(plane: Plane) -> Figure:
    forest, dataset = plane.forest, plane.dataset
    xs, ys = plane.columns[plane.x], plane.columns[plane.y]
    drawable = np.flatnonzero(np.isfinite(xs) & np.isfinite(ys))
    rows = np.random.default_rng(0).permutation(drawable)[:_MOST_POINTS]  # no class stays on top
    figure = Figure(figsize=(8, 5.6), dpi=130, layout="constrained")
    axes = figure.add_subplot()
    colours = (_shade_classes if forest.classes else _shade_numbers)(figure, axes, plane)
    size = float(np.clip(30_000 / max(len(rows), 1), 6, 30))
    edges = {"edgecolors": "white" if forest.classes else INK, "linewidths": size / 60}
    fills = colours(dataset.labels[rows]) if dataset else FAINT
    axes.scatter(xs[rows], ys[rows], size, fills, rasterized=size < 30, **edges)  # type: ignore[arg-type]
    axes.set(xlim=plane.x_edges[[0, -1]], ylim=plane.y_edges[[0, -1]])
    for axis, index in ((axes.xaxis, plane.x), (axes.yaxis, plane.y)):
        axis.set_label_text(printable(forest.features[index].name))
        if dates := forest.features[index].dates:
            axis.set_major_formatter(partial(_tick, dates))
            axis.set_major_locator(MaxNLocator(4, integer=True))
    axes.set_title(_caption(plane, len(rows), len(xs)), loc="left", size=9, color=FAINT)
    texts = figure.findobj(Text)
    letters = lettering(each.get_text() for each in texts)
    for each in texts:
        each.set(**letters)
    return figure


def _shade_classes(figure: Figure, axes: Axes, plane: Plane) -> Colouring:
    classes = (plane.dataset or plane.forest).classes or ()  # the rows may have more
    colours, edges = list(map(class_colour, range(len(classes)))), (plane.x_edges, plane.y_edges)
    if plane.probabilities is None:
        pale = ListedColormap([tint(colour, 0.22) for colour in colours])
        scale = Normalize(-0.5, len(classes) - 0.5)
        axes.pcolormesh(*edges, plane.answers, cmap=pale, norm=scale, rasterized=True)
    else:
        watched = _watched(plane.probabilities)
        ramp = LinearSegmentedColormap.from_list("", ["white", tint(colours[watched], 0.6)])
        shares = plane.probabilities[..., watched]
        shading = axes.pcolormesh(*edges, shares, cmap=ramp, vmin=0, rasterized=True)
        figure.colorbar(shading, label=f"P({word(classes[watched])})")
    sizes = np.bincount(plane.dataset.labels) if plane.dataset else np.ones(len(classes))
    listed = sorted(np.argsort(-sizes, kind="stable")[:_MOST_IN_LEGEND].tolist())
    marks = [Line2D([], [], marker="o", linestyle="", color=colours[each]) for each in listed]
    legend = figure.legend(marks, [""] * len(marks), loc="outside right upper", frameon=False)
    legend.set_title(printable(plane.forest.target))
    for text, index in zip(legend.texts, listed, strict=True):
        text.set_text(word(classes[index]))  # given at once, a name such as "_a" would be hidden
    return to_rgba_array(colours).__getitem__


def _shade_numbers(figure: Figure, axes: Axes, plane: Plane) -> Colouring:
    numbers = plane.dataset.labels if plane.dataset else plane.answers
    scale = Normalize(*np.quantile(numbers, (0.02, 0.98)))  # outliers would dull it
    edges, ramp = (plane.x_edges, plane.y_edges), ScalarMappable(scale, "viridis")
    axes.pcolormesh(*edges, plane.answers, cmap="viridis", norm=scale, alpha=0.45, rasterized=True)
    figure.colorbar(ramp, ax=axes, extend="both", label=printable(plane.forest.target))
    return ramp.to_rgba


def _tick(dates: DateForm, number: float, _place: int) -> str:
    return dates.written(number)


def _watched(probabilities: Floats) -> int:
    """The class whose probability varies most; of two, which vary alike, the less likely one."""
    if probabilities.shape[2] == 2:
        return int(probabilities.mean(axis=(0, 1)).argmin())
    return int(np.ptp(probabilities, axis=(0, 1)).argmax())


def _caption(plane: Plane, n_points: int, n_rows: int) -> str:
    rows = f"{n_points:,} of the {n_rows:,} rows" if n_points < n_rows else "the rows"
    held = [
        f"{printable(name)} = {rounded(value) if isinstance(value, float) else word(value)}"
        for name, value in list(plane.held.items())[:MOST_NAMED]
    ]
    where = f" where {listing(held, len(plane.held))}" if held else ""
    rest = "" if plane.is_exact else " Tests of other columns go the way of most training rows."
    what = "answer" if plane.probabilities is None else "probability"
    return textwrap.fill(f"Dots are {rows}. Shading is the model's {what}{where}.{rest}", 90)
