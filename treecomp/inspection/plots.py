"""A scatter of two numeric columns, over the answers that the model gives there."""

from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from treecomp.errors import TreecompError, no_such
from treecomp.features import Category
from treecomp.inspection.importances import importances
from treecomp.inspection.options import split_options
from treecomp.inspection.placing import coded_answers
from treecomp.inspection.results import jsonable
from treecomp.inspection.wording import quoted
from treecomp.tables.binding import read_labelled
from treecomp.tables.dataset import Dataset
from treecomp.tables.options import ReadOptions
from treecomp.tree import Floats, Forest

_MOST_CELLS = 400  # along each side; a model with fewer cuts there is drawn exactly
_CELLS_PER_BATCH = 4_000_000  # of the table that is scored, which is as wide as the model


class PlotOptions(ReadOptions, total=False):
    target: Any  # the data's column of true answers, or the answers themselves


@dataclass(frozen=True, eq=False)
class Plane:
    """The model's answers over two columns, with every other one held at a typical value."""

    dataset: Dataset
    x: int
    y: int
    x_edges: Floats
    y_edges: Floats
    answers: NDArray[Any]  # [y cell, x cell]: class indices or numbers
    held: dict[str, Category | None]

    def to_dict(self) -> dict[str, Any]:
        classes, features = self.dataset.classes, self.dataset.features
        answers = np.array(classes, object)[self.answers] if classes else self.answers
        return {
            "x": features[self.x].name,
            "y": features[self.y].name,
            "held": jsonable(self.held),
            "x_edges": self.x_edges.tolist(),
            "y_edges": self.y_edges.tolist(),
            "answers": jsonable(answers.tolist()),
        }


def plot(
    forest: Forest, data: Any, x: str | None, y: str | None, **options: Unpack[PlotOptions]
) -> Any:
    from treecomp.inspection.scatter import draw

    return draw(plane(forest, data, x, y, **options))


def plane(
    forest: Forest, data: Any, x: str | None, y: str | None, **options: Unpack[PlotOptions]
) -> Plane:
    reading = split_options(options, PlotOptions, data)
    across, up = _choose_columns(forest, x, y)
    features = sorted({*forest.used, across, up})
    dataset = read_labelled(forest, data, options.get("target"), features, **reading)
    x_edges, y_edges = (_edges(forest, dataset, index) for index in (across, up))
    typical = {index: _typical(dataset, index) for index in features if index not in (across, up)}

    # A cell's upper edge is inside it, since a split sends `x <= cut` one way.
    xs, ys = (each.ravel() for each in np.meshgrid(x_edges[1:], y_edges[1:]))
    answers, step = [], max(_CELLS_PER_BATCH // len(features), 1)
    for first in range(0, len(xs), step):
        columns = {across: xs[first : first + step], up: ys[first : first + step]}
        size = len(columns[across])
        columns |= {index: np.repeat(cell, size) for index, cell in typical.items()}
        grid = replace(dataset, columns=columns, labels=np.zeros(size, dataset.labels.dtype))
        answers.append(coded_answers(forest, grid, None))

    held: dict[str, Category | None] = {}
    for index, cell in typical.items():
        feature = forest.features[index]
        if feature.is_categorical:
            held[feature.name] = (*feature.categories, None, "(unseen)")[int(cell)]
        else:
            held[feature.name] = None if np.isnan(cell) else float(cell)
    grid_shape = (len(y_edges) - 1, len(x_edges) - 1)
    cells = np.concatenate(answers).reshape(grid_shape)
    return Plane(dataset, across, up, x_edges, y_edges, cells, held)


def _choose_columns(forest: Forest, x: str | None, y: str | None) -> tuple[int, int]:
    """Those that are not named are the most important numeric ones."""
    places = {feature.name: index for index, feature in enumerate(forest.features)}
    for name in (x, y):
        if name is not None and name not in places:
            raise no_such("column", name, places)
        if name is not None and (kind := forest.features[places[name]].kind) != "numeric":
            raise TreecompError(f"a plot needs numeric columns, but {quoted(name)} is {kind}")
    if x is not None and x == y:
        raise TreecompError(f"a plot needs two columns, but x and y are both {quoted(x)}")
    numeric = {each.name for each in forest.features if each.kind == "numeric"}
    if len(numeric) < 2:
        raise TreecompError(f"a plot needs two numeric columns, but the model has {len(numeric)}")
    spare = (name for name in importances(forest) if name in numeric and name not in (x, y))
    return places[next(spare) if x is None else x], places[next(spare) if y is None else y]


def _edges(forest: Forest, dataset: Dataset, index: int) -> Floats:
    column, name = dataset.columns[index], quoted(forest.features[index].name)
    numbers = column[np.isfinite(column)]
    if not len(numbers):
        raise TreecompError(f"column {name} has no numbers to plot")
    low, high = float(numbers.min()), float(numbers.max())
    if max(-low, high) > 1e300:
        raise TreecompError(f"column {name} has numbers too large to plot")
    margin = (high - low) / 25 or max(abs(low) / 25, 0.5)
    low, high = low - margin, high + margin
    cuts = np.unique(np.concatenate([tree.cut[tree.feature == index] for tree in forest.trees]))
    cuts = cuts[(low < cuts) & (cuts < high)]
    if len(cuts) >= _MOST_CELLS:
        return np.linspace(low, high, _MOST_CELLS + 1)
    # Numbers that stand for a missing one are a band of their own, so no edge may fall among them.
    band = forest.features[index].missing_range
    ends = np.clip([np.nextafter(band[0], -np.inf), band[1]], low, high) if band else []
    return np.unique(np.concatenate(([low, high], cuts, ends)))


def _typical(dataset: Dataset, index: int) -> Any:
    """The commonest category or the median number, as a cell of the column's own type."""
    column = dataset.columns[index]
    if dataset.features[index].is_categorical:
        return column.dtype.type(np.bincount(column).argmax())
    present = column[~np.isnan(column)]
    return (
        np.partition(present, len(present) // 2)[len(present) // 2] if len(present) else column[0]
    )
