"""A scatter of two numeric columns, over the answers that the model gives there."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from treecomp.core.build import arrange
from treecomp.core.rules import rules_of
from treecomp.features import Category
from treecomp.inspection.explanations.result import Given, given_cell
from treecomp.inspection.importances import importances
from treecomp.inspection.inspect_options import PlotOptions
from treecomp.inspection.rows import ByFeature, rereadable
from treecomp.scoring.predictor import Predictor
from treecomp.support.errors import TreecompError, no_such
from treecomp.support.results import jsonable
from treecomp.support.text import quoted
from treecomp.support.threads import thread_count
from treecomp.tables.binding import read_columns, read_labelled
from treecomp.tables.dataset import Dataset
from treecomp.tables.keywords import split_options
from treecomp.tables.read_options import ReadOptions
from treecomp.tree import LEAF, Floats, Forest, Tree

_MOST_CELLS = 400  # along each side; a model with fewer cuts there is drawn exactly


@dataclass(frozen=True, eq=False)
class Plane:
    """The model's answers over two columns."""

    forest: Forest
    columns: ByFeature
    dataset: Dataset | None  # the same rows with their labels, if they have any
    x: int
    y: int
    x_edges: Floats
    y_edges: Floats
    answers: NDArray[Any]  # [y cell, x cell]: class indices or numbers
    probabilities: Floats | None  # [y cell, x cell, class], if the shading goes by them
    held: dict[str, Category | None]
    is_exact: bool  # if not, splits on the other columns went the way of most training rows

    def to_dict(self) -> dict[str, Any]:
        classes, features = self.forest.classes, self.forest.features
        answers = np.array(classes, object)[self.answers] if classes else self.answers
        return {
            "x": features[self.x].name,
            "y": features[self.y].name,
            "held": jsonable(self.held),
            "is_exact": self.is_exact,
            "x_edges": self.x_edges.tolist(),
            "y_edges": self.y_edges.tolist(),
            "answers": jsonable(answers.tolist()),
            "probabilities": None if self.probabilities is None else self.probabilities.tolist(),
        }


def plot(
    forest: Forest, data: Any, x: str | None, y: str | None, **options: Unpack[PlotOptions]
) -> Any:
    from treecomp.pictures.scatter import draw

    return draw(plane(forest, data, x, y, **options))


def plane(
    forest: Forest, data: Any, x: str | None, y: str | None, **options: Unpack[PlotOptions]
) -> Plane:
    own, reading = split_options(options, PlotOptions, data)
    across, up = _choose_columns(forest, x, y)
    given = _held(forest, own.get("hold") or {}, (across, up))
    rows, dataset = _dots(forest, data, own.get("target"), (across, up), reading)
    known = {across, up, *given}
    flat = replace(forest, trees=tuple(_testing_only(tree, known) for tree in forest.trees))
    x_edges, y_edges = (_edges(flat, rows[index], index) for index in (across, up))

    # A cell's upper edge is inside it, since a split sends `x <= cut` one way.
    xs, ys = np.meshgrid(x_edges[1:], y_edges[1:])
    columns = {index: np.full(xs.size, each.cell, float) for index, each in given.items()}
    columns |= {across: xs.ravel(), up: ys.ravel()}
    predictor, shares = Predictor(flat), None
    answers = predictor.answers(columns, xs.size, thread_count(None)).reshape(xs.shape)
    by = own.get("by")
    if by is None and forest.classes:  # a forest's label is known only where it is tried
        is_constant = np.ptp(answers) == 0 if forest.combine else rules_of(forest).by != "label"
        by = "probability" if is_constant else "label"
    if by == "probability":
        shape = *xs.shape, len(forest.require_classes())
        shares = predictor.probabilities(columns, xs.size, thread_count(None)).reshape(shape)
    held = {forest.features[index].name: each.value for index, each in given.items()}
    is_exact = known >= {*forest.used}
    return Plane(
        forest, rows, dataset, across, up, x_edges, y_edges, answers, shares, held, is_exact
    )


def _dots(
    forest: Forest, data: Any, target: Any, axes: tuple[int, int], reading: ReadOptions
) -> tuple[ByFeature, Dataset | None]:
    """The rows of an isolation forest, for one, have no labels."""
    data, reading = rereadable(data, reading)
    try:
        dataset = read_labelled(forest, data, target, axes, **reading)
    except TreecompError as error:
        if target is not None:
            raise
        columns = read_columns(forest, data, axes, **reading)  # so the labels are at fault
        warnings.warn(f"The dots have no labels ({error}).", stacklevel=5)
        return columns, None
    return dataset.columns, dataset


def _held(forest: Forest, hold: Mapping[str, Any], axes: tuple[int, int]) -> dict[int, Given]:
    if not isinstance(hold, Mapping):
        raise TreecompError(f"hold maps columns to values, but is {hold!r}")
    given = {}
    for name, value in hold.items():
        index = _index(forest, name)
        if index in axes:
            raise TreecompError(f"column {quoted(name)} is plotted, so it cannot be held")
        feature = forest.features[index]
        given[index] = given_cell(feature, value)
        if given[index].gap == "unseen":
            raise no_such(f"category of {quoted(name)} called", value, feature.categories)
    return given


def _testing_only(tree: Tree, features: Collection[int]) -> Tree:
    """Each split on another column gives way to its child with the most rows."""
    is_dropped = ~np.isin(tree.feature, [LEAF, *features])
    heaviest_first = np.lexsort((-tree.rows, tree.parent))  # siblings keep their range of places
    stand_in = np.arange(tree.n_nodes)
    for level in reversed(tree.levels):
        dropped = level.start + np.flatnonzero(is_dropped[level])
        stand_in[dropped] = stand_in[heaviest_first[tree.child_start[dropped]]]
    kept, order = arrange(
        feature=tree.feature[stand_in],
        cut=tree.cut[stand_in],
        otherwise=tree.otherwise[stand_in],
        child_ranges=(tree.child_start[stand_in], np.diff(tree.child_start)[stand_in]),
        children=np.arange(tree.n_nodes),
        member_ranges=(tree.member_start, np.diff(tree.member_start)),
        members=tree.members,
        rows=tree.rows[stand_in],
        label=tree.label[stand_in],
        value_ranges=(tree.value_start[stand_in], np.diff(tree.value_start)[stand_in]),
        outputs=tree.outputs,
        values=tree.values,
    )
    if tree.probabilities is None:
        return kept
    leaf_places = np.cumsum(tree.feature == LEAF) - 1
    leaves = stand_in[order][kept.feature == LEAF]
    return replace(kept, probabilities=tree.probabilities[leaf_places[leaves]])


def _index(forest: Forest, name: str) -> int:
    names = [feature.name for feature in forest.features]
    if name not in names:
        raise no_such("column", name, names)
    return names.index(name)


def _choose_columns(forest: Forest, x: str | None, y: str | None) -> tuple[int, int]:
    """Those that are not named are the most important numeric ones."""
    for name in (x, y):
        if name is not None and (kind := forest.features[_index(forest, name)].kind) != "numeric":
            raise TreecompError(f"a plot needs numeric columns, but {quoted(name)} is {kind}")
    if x is not None and x == y:
        raise TreecompError(f"a plot needs two columns, but x and y are both {quoted(x)}")
    numeric = {each.name for each in forest.features if each.kind == "numeric"}
    if len(numeric) < 2:
        raise TreecompError(f"a plot needs two numeric columns, but the model has {len(numeric)}")
    spare = (name for name in importances(forest) if name in numeric and name not in (x, y))
    across, up = (_index(forest, next(spare) if name is None else name) for name in (x, y))
    return across, up


def _edges(forest: Forest, column: Floats, index: int) -> Floats:
    name = quoted(forest.features[index].name)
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
    ends = np.clip([np.nextafter(band[0], -np.inf), band[1]], low, high) if band else np.empty(0)
    return np.unique(np.concatenate(([low, high], cuts, ends)))
