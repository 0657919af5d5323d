"""The one representation of trained and imported trees, and the reference walk over it."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecomp.features import Category, Feature
from treecomp.support.errors import TreecompError, no_such
from treecomp.support.options import refuses_unseen

Ints = NDArray[np.int32]
Floats = NDArray[np.float64]
Record = Mapping[str, Any] | Sequence[Any]
Unknown = Literal["fallback", "error"]
LinkKind = Literal["affine", "exp", "sigmoid", "softmax", "piecewise", "normalize", "logit"]

LEAF = -1  # the `feature` of a node that does not split
NO_LABEL = -1  # the `label` of a node in a tree whose leaves hold numbers


class Cases(NamedTuple):
    """An entry for each category that a split tests for. The fallback's need no test."""

    split: Ints
    child: Ints
    code: Ints


class Shares(NamedTuple):
    """Each leaf's class probabilities, laid out as a tree's own values are."""

    starts: Ints
    outputs: Ints
    values: Floats


class NodeLists(NamedTuple):
    """A tree's arrays as lists, which Python indexes many times faster."""

    feature: list[int]
    cut: list[float]
    parent: list[int]
    child_start: list[int]
    fallback: list[int]
    member_start: list[int]
    members: list[int]

    def children(self, split: int) -> range:
        return range(self.child_start[split], self.child_start[split + 1])

    def cases(self, split: int) -> list[int]:
        """The children that code tests for: all but the fallback."""
        return [child for child in self.children(split) if child != self.fallback[split]]

    def members_of(self, node: int) -> list[int]:
        return self.members[self.member_start[node] : self.member_start[node + 1]]


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes in flat arrays, breadth first from the root, so that siblings are adjacent.

    A numeric split has two children: the first takes `x <= cut` and the second `x > cut`. A
    categorical split has two or more, each taking the codes among its `members`. A row that
    passes no test (a missing number, an unseen or unlisted category) goes to the `otherwise`
    child. That child's own test is thus never needed to route a row; it is kept for readers.

    Each `*_start` array has one entry more than there are nodes: node `i` owns the range from
    entry `i` to entry `i + 1`.
    """

    feature: Ints  # index into the forest's features, or LEAF
    cut: Floats  # 0 unless the node is a numeric split
    otherwise: Ints  # a place among the node's children; 0 for a leaf
    child_start: Ints  # ranges of nodes
    member_start: Ints  # ranges of `members`
    members: Ints  # ascending codes that lead to a node from its parent, `missing_code` too
    rows: Floats  # the number, or total weight, of training rows at the node; 0 if not known
    label: Ints  # the class that the node answers with, ties settled; else NO_LABEL
    # Each leaf holds a sparse vector, so that many classes cost nothing where they are absent:
    # class counts in a lone classification tree, else amounts to add to the model's outputs.
    value_start: Ints  # ranges of `outputs` and `values`; empty for a split
    outputs: Ints  # ascending class or output indices
    values: Floats
    # [leaf, class], for a lone classification tree whose probabilities are not its counts' shares.
    probabilities: Floats | None = None

    @property
    def n_nodes(self) -> int:
        return len(self.feature)

    @property
    def n_leaves(self) -> int:
        return int(np.count_nonzero(self.feature == LEAF))

    @cached_property
    def parent(self) -> Ints:
        """Each node's parent; -1 for the root."""
        return np.concatenate((np.array([-1], np.int32), _owners(self.child_start)))

    @property
    def fallback(self) -> Ints:
        """Each split's `otherwise` child, as a node."""
        return self.child_start[:-1] + self.otherwise

    @property
    def member_owner(self) -> Ints:
        """The node that each of `members` leads to."""
        return _owners(self.member_start)

    @property
    def value_owner(self) -> Ints:
        """The leaf that holds each of `values`."""
        return _owners(self.value_start)

    @property
    def cases(self) -> Cases:
        child = self.member_owner
        split = self.parent[child]
        is_case = child != self.fallback[split]
        return Cases(split[is_case], child[is_case], self.members[is_case])

    @cached_property
    def shares(self) -> Shares:
        """The probabilities of a lone classification tree."""
        if self.probabilities is None:
            return Shares(self.value_start, self.outputs, self.values / self.rows[self.value_owner])
        leaf, output = np.nonzero(self.probabilities)
        owner = np.flatnonzero(self.feature == LEAF)[leaf]
        starts = np.searchsorted(owner, np.arange(self.n_nodes + 1)).astype(np.int32)
        return Shares(starts, output.astype(np.int32), self.probabilities[leaf, output])

    @cached_property
    def lists(self) -> NodeLists:
        arrays = self.feature, self.cut + 0.0, self.parent, self.child_start, self.fallback
        return NodeLists(*(each.tolist() for each in (*arrays, self.member_start, self.members)))

    @cached_property
    def levels(self) -> list[slice]:
        """The nodes at each depth, for passes that work on a whole level at once."""
        levels = [slice(0, 1)]
        while levels[-1].stop < self.n_nodes:
            levels.append(slice(levels[-1].stop, int(self.child_start[levels[-1].stop])))
        return levels

    @property
    def depth(self) -> int:
        return len(self.levels) - 1

    def children(self, node: int) -> range:
        return range(self.child_start[node], self.child_start[node + 1])

    def otherwise_child(self, node: int) -> int:
        return int(self.child_start[node] + self.otherwise[node])

    def members_of(self, node: int) -> list[int]:
        return self.members[self.member_start[node] : self.member_start[node + 1]].tolist()  # type: ignore[no-any-return]

    def values_of(self, leaf: int) -> dict[int, float]:
        held = slice(self.value_start[leaf], self.value_start[leaf + 1])
        return dict(zip(self.outputs[held].tolist(), self.values[held].tolist(), strict=True))

    def depth_first(self) -> Iterator[int]:
        """Nodes in the order that code tests them: a split, its cases, then its `otherwise`."""
        starts, fallback = self.child_start.tolist(), self.fallback.tolist()
        stack = [0]
        while stack:
            node = stack.pop()
            yield node
            first, stop = starts[node], starts[node + 1]
            if first < stop:
                last = fallback[node]
                stack.append(last)
                stack.extend(child for child in range(stop - 1, first - 1, -1) if child != last)

    def path(self, features: Sequence[Feature], cells: Mapping[int, float]) -> list[int]:
        """The reference walk: the nodes from the root to a leaf, for cells from `Forest.read`."""
        path = [0]
        while (index := int(self.feature[node := path[-1]])) != LEAF:
            cell, children = cells[index], self.children(node)
            if features[index].is_categorical:
                passed = [child for child in children if cell in self.members_of(child)]
            else:
                tests = (cell <= self.cut[node], cell > self.cut[node])
                passed = [child for child, test in zip(children, tests, strict=True) if test]
            path.append(passed[0] if passed else self.otherwise_child(node))
        return path

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}  # nothing cached


def _owners(starts: Ints) -> Ints:
    return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))


@dataclass(frozen=True)
class Link:
    """One step on the way from a forest's scores to its number or its probabilities."""

    kind: LinkKind
    scale: tuple[float, ...] = ()  # "affine": one for each score, as is the shift
    shift: tuple[float, ...] = ()
    xs: tuple[tuple[float, ...], ...] = ()  # "piecewise": each score's rising knots
    ys: tuple[tuple[float, ...], ...] = ()

    def __call__(self, scores: list[float]) -> list[float]:
        if self.kind == "sigmoid":
            return [1.0 / (1.0 + _exp(-score)) for score in scores]
        if self.kind == "exp":
            return list(map(_exp, scores))
        if self.kind == "logit":
            return [math.log(score / (1.0 - score)) for score in scores]
        if self.kind == "affine":
            return [x * a + b for x, a, b in zip(scores, self.scale, self.shift, strict=True)]
        if self.kind == "piecewise":
            return list(map(_between_knots, scores, self.xs, self.ys))
        if self.kind == "softmax":
            highest = max(scores)
            scores = [math.exp(score - highest) for score in scores]
        total = 0.0
        for score in scores:  # in order, as every back end does; `sum` would round otherwise
            total += score
        return [score / total if total else 1 / len(scores) for score in scores]

    @property
    def may_reorder(self) -> bool:
        """Whether another score may be the first of the highest afterwards."""
        is_uneven = len({*zip(self.scale, self.shift, strict=True)}) > 1
        return self.kind == "piecewise" or is_uneven or min(self.scale, default=1) <= 0


def _exp(x: float) -> float:
    try:
        return math.exp(x)
    except OverflowError:
        return math.inf


def _between_knots(x: float, xs: Sequence[float], ys: Sequence[float]) -> float:
    high = bisect_right(xs, x)
    if high in (0, len(xs)):
        return ys[max(high - 1, 0)]
    low = high - 1
    return (ys[high] - ys[low]) / (xs[high] - xs[low]) * (x - xs[low]) + ys[low]


def added_since_version_1(origin: Any) -> dict[str, Any]:
    """The fields that a forest of format 1 lacks, in a file or a pickle."""
    return {"threshold": None, "validation": {}, "absent_is_missing": origin == "XGBoost"}


def links_named(link: Any) -> tuple[Link, ...]:
    """The links for the one name that a model of format 1 has."""
    return () if link == "identity" else (Link(link),)


@dataclass(frozen=True)
class Combine:
    """How a forest's leaves become one answer.

    The scores start at `base`, add each tree's leaf in order, and are divided by `divisor`. The
    links, in order, turn them into a number or into probabilities. With one score for two classes
    they give the second's probability, and it wins when the score is above `threshold`. With a
    score for each class, the first of the highest wins.
    """

    base: tuple[float, ...]
    divisor: float = 1.0
    links: tuple[Link, ...] = ()
    threshold: float = 0.0

    @cached_property
    def decides_last(self) -> bool:
        """Whether the highest is sought after the links, since they treat the classes unevenly."""
        return len(self.base) > 1 and any(link.may_reorder for link in self.links)

    def linked(self, scores: list[float]) -> list[float]:
        for link in self.links:
            scores = link(scores)
        return scores

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "link" in state:  # a pickle of format 1
            state["links"] = links_named(state.pop("link"))
        vars(self).update(state)


@dataclass(frozen=True, eq=False)
class Forest:
    """All that a model is: a lone tree, whose leaves answer directly, or trees that combine."""

    features: tuple[Feature, ...]  # every input column, in the order of the training table
    target: str
    classes: tuple[Category, ...] | None  # None for regression
    trees: tuple[Tree, ...]
    combine: Combine | None = None  # None for a lone tree
    origin: str = ""  # the algorithm or library that made it
    weighted: bool = False  # whether `rows` and class counts are sums of weights
    target_position: int | None = None  # its column in the training table, if it had one
    # The probability above which the second class wins, if one was set. It is kept for readers:
    # the labels, or the combine's threshold, follow it already.
    threshold: float | None = None
    validation: Mapping[str, float] = field(default_factory=dict)  # as training measured it
    absent_is_missing: bool = False  # in a sparse matrix, as XGBoost has it; else absent is 0

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({**added_since_version_1(state["origin"]), **state})

    @property
    def lost_spaces(self) -> bool:
        """Whether a name such as "a_b" also finds the column "a b", which LightGBM saves so."""
        return self.origin.lower().startswith("lightgbm")

    @property
    def tree(self) -> Tree:
        """The lone tree, for jobs that have no sense for a forest."""
        if self.combine:
            raise TreecompError(
                f"this works on one tree, but the model adds up {len(self.trees)}; "
                "pick one with --tree N, or with model.tree(N), counting from 0"
            )
        return self.trees[0]

    @cached_property
    def used(self) -> tuple[int, ...]:
        """The indices of the features that some split reads. Only those columns are needed."""
        is_used = np.zeros(len(self.features) + 1, np.bool_)  # LEAF lands in the spare last place
        for tree in self.trees:
            is_used[tree.feature] = True
        return tuple(np.flatnonzero(is_used[:-1]).tolist())

    def require_classes(self) -> tuple[Category, ...]:
        if self.classes is None:
            raise TreecompError("a regression model predicts numbers, and has no probabilities")
        return self.classes

    def named(self, record: Record) -> Mapping[str, Any]:
        """A mapping, or a row with a value for each feature, by column name."""
        if hasattr(record, "items"):
            return {str(name): value for name, value in record.items()}
        if isinstance(record, str) or not hasattr(record, "__len__"):
            raise TreecompError(f"a record is a mapping from column to value, not {record!r}")
        if len(record) != len(self.features):
            raise TreecompError(
                f"the record has {len(record)} values, but the model has "
                f"{len(self.features)} columns"
            )
        return {each.name: value for each, value in zip(self.features, record, strict=True)}

    def needed(self, record: Mapping[str, Any]) -> dict[int, Any]:
        """A record's raw value for each used feature."""
        names = {index: self.features[index].name for index in self.used}
        for name in names.values():
            if name not in record and self.lost_spaces:
                record = {key.replace(" ", "_"): each for key, each in record.items()} | dict(
                    record
                )
            if name not in record:
                raise no_such("column", name, record.keys())
        return {index: record[name] for index, name in names.items()}

    def read(self, record: Mapping[str, Any], unknown: Unknown = "fallback") -> dict[int, float]:
        """A record's number or category code for each used feature."""
        cells: dict[int, float] = {}
        refuses = refuses_unseen(unknown)
        for index, value in self.needed(record).items():
            feature = self.features[index]
            cells[index] = feature.code(value) if feature.is_categorical else feature.number(value)
            if refuses and feature.is_categorical and cells[index] == feature.unseen_code:
                raise TreecompError(f'column "{feature.name}" holds the unseen category {value!r}')
        return cells

    def scores(self, cells: Mapping[int, float]) -> list[float]:
        """What a forest's trees add up to, before the links."""
        assert self.combine
        scores = list(self.combine.base)
        for tree in self.trees:
            for output, amount in tree.values_of(tree.path(self.features, cells)[-1]).items():
                scores[output] += amount
        return [score / self.combine.divisor for score in scores]

    def answer(self, cells: Mapping[int, float]) -> tuple[Category, list[float]]:
        """The reference prediction, and each class's probability (none for regression)."""
        if self.combine:
            scores = self.scores(cells)
            return self.prediction(scores), self.probabilities(scores) if self.classes else []
        leaf = self.tree.path(self.features, cells)[-1]
        if self.classes is None:
            return self.tree.values_of(leaf)[0], []
        return self.classes[self.tree.label[leaf]], self.leaf_probabilities(leaf)

    def prediction(self, scores: list[float]) -> Category:
        combine = self.combine
        assert combine
        if self.classes is None:
            return combine.linked(scores)[0]
        if len(scores) < len(self.classes):
            return self.classes[scores[0] > combine.threshold]
        deciding = combine.linked(scores) if combine.decides_last else scores
        return self.classes[deciding.index(max(deciding))]

    def probabilities(self, scores: list[float]) -> list[float]:
        assert self.combine and self.classes
        shares = self.combine.linked(scores)
        return [1.0 - shares[0], shares[0]] if len(shares) < len(self.classes) else shares

    def leaf_probabilities(self, leaf: int) -> list[float]:
        starts, outputs, values = self.tree.shares
        held, shares = slice(starts[leaf], starts[leaf + 1]), np.zeros(len(self.classes or ()))
        shares[outputs[held]] = values[held]
        return shares.tolist()
