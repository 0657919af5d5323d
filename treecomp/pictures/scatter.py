"""Draws a plot with Matplotlib."""

import textwrap
from functools import partial

import numpy as np

from treecomp.pictures.canvas import Figure, lettering  # isort: skip
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, Normalize, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from treecomp.pictures.colours import FAINT, class_colour, tint
from treecomp.pictures.plots import Plane
from treecomp.support.dates import DateForm
from treecomp.support.phrases import MOST_NAMED, listing, printable, rounded, word
from treecomp.tree import Floats

_MOST_POINTS = 10_000  # more would only hide the regions
_MOST_IN_LEGEND = 26


def draw(plane: Plane) -> Figure:
    dataset, classes = plane.dataset, plane.dataset.classes
    xs, ys = dataset.columns[plane.x], dataset.columns[plane.y]
    drawable = np.flatnonzero(np.isfinite(xs) & np.isfinite(ys))
    rows = np.random.default_rng(0).permutation(drawable)[:_MOST_POINTS]  # no class stays on top
    labels = dataset.labels[rows]
    commonest = np.argsort(-np.bincount(dataset.labels), kind="stable").tolist() if classes else []
    listed: list[int] = sorted(commonest[:_MOST_IN_LEGEND])
    names = [word(classes[index]) for index in listed] if classes else []
    x_name, y_name = (printable(dataset.features[index].name) for index in (plane.x, plane.y))
    target, caption = printable(dataset.target), _caption(plane, len(rows))
    letters = lettering([x_name, y_name, target, caption, *names])

    figure = Figure(figsize=(8, 5.6), dpi=130, layout="constrained")
    axes = figure.add_subplot()
    mesh = (plane.x_edges, plane.y_edges, plane.answers)
    size = float(np.clip(30_000 / max(len(rows), 1), 6, 30))
    dots = {"s": size, "edgecolors": "white", "linewidths": size / 60, "rasterized": size < 30}
    if classes:
        colours = [class_colour(index) for index in range(len(classes))]
        if plane.probabilities is None:
            pale = ListedColormap([tint(colour, 0.22) for colour in colours])
            axes.pcolormesh(*mesh, cmap=pale, vmin=-0.5, vmax=len(classes) - 0.5, rasterized=True)
        else:
            watched = _watched(plane.probabilities)
            ends = ["white", tint(colours[watched], 0.6)]
            shading = axes.pcolormesh(
                *mesh[:2],
                plane.probabilities[..., watched],
                cmap=LinearSegmentedColormap.from_list("", ends),
                vmin=0,
                rasterized=True,
            )
            name = f"P({word(classes[watched])})"
            figure.colorbar(shading).set_label(name, **lettering([name]))
        axes.scatter(xs[rows], ys[rows], c=to_rgba_array(colours)[labels], **dots)  # type: ignore[arg-type]
        marks = [Line2D([], [], marker="o", linestyle="", color=colours[each]) for each in listed]
        legend = figure.legend(marks, [""] * len(marks), loc="outside right upper", frameon=False)
        legend.set_title(" ")
        for text, name in zip([legend.get_title(), *legend.texts], [target, *names], strict=True):
            text.set(text=name, **letters)
    else:
        scale = Normalize(*np.quantile(dataset.labels, (0.02, 0.98)))  # outliers would dull it
        axes.pcolormesh(*mesh, cmap="viridis", norm=scale, alpha=0.45, rasterized=True)
        points = axes.scatter(xs[rows], ys[rows], c=labels, cmap="viridis", norm=scale, **dots)  # type: ignore[arg-type]
        figure.colorbar(points, extend="both").set_label(target, **letters)
    axes.set(xlim=plane.x_edges[[0, -1]], ylim=plane.y_edges[[0, -1]])
    for axis, index in ((axes.xaxis, plane.x), (axes.yaxis, plane.y)):
        if dates := dataset.features[index].dates:
            axis.set_major_formatter(partial(_tick, dates))
            axis.set_major_locator(MaxNLocator(4, integer=True))
    axes.set_xlabel(x_name, **letters)
    axes.set_ylabel(y_name, **letters)
    axes.set_title(caption, loc="left", size=9, color=FAINT, **letters)
    return figure


def _tick(dates: DateForm, number: float, _place: int) -> str:
    return dates.written(number)


def _watched(probabilities: Floats) -> int:
    """The class whose probability varies most; of two, which vary alike, the less likely one."""
    if probabilities.shape[2] == 2:
        return int(probabilities.mean(axis=(0, 1)).argmin())
    return int(np.ptp(probabilities, axis=(0, 1)).argmax())


def _caption(plane: Plane, n_points: int) -> str:
    n_rows = plane.dataset.n_rows
    rows = f"{n_points:,} of the {n_rows:,} rows" if n_points < n_rows else "the rows"
    held = [
        f"{printable(name)} = {rounded(value) if isinstance(value, float) else word(value)}"
        for name, value in list(plane.held.items())[:MOST_NAMED]
    ]
    where = f" where {listing(held, len(plane.held))}" if held else ""
    rest = "" if plane.is_exact else " Tests of other columns go the way of most training rows."
    what = "answer" if plane.probabilities is None else "probability"
    return textwrap.fill(f"Dots are {rows}. Shading is the model's {what}{where}.{rest}", 90)
