"""Slow, plain checks of the inspections, which share no code with them."""

import itertools
import math
import random

from tests.support import reference
from treecomp.core.build import Node, build
from treecomp.core.rules import rules_of
from treecomp.features import Feature
from treecomp.model import Model
from treecomp.tree import NO_LABEL, Forest

# Few enough columns and cuts to try every record that matters.
CUTS = (-math.inf, 0.0, 1.0, 2.5, math.inf)
COLOUR = Feature("colour", "categorical", ("blue", "green", "red"))
FLAG = Feature("flag", "categorical", (0, 1))
SIZES = (
    Feature("size"),
    Feature("size", missing_range=(0.0, 0.0)),
    Feature("size", missing_range=(-1.0, 1.0)),
    Feature("size", missing_range=(0.0, 0.0), fill=2.5),
)
NUMBERS = sorted(
    {
        number
        for edge in (*CUTS, -1.0, 2.0)
        for number in (math.nextafter(edge, -math.inf), edge, math.nextafter(edge, math.inf))
    }
)
VALUES = {
    "size": [*NUMBERS, None],
    "colour": ["blue", "green", "red", "pink", "never seen", None],
    "flag": [0, 1, 7, None],
}


def every_record(values=VALUES):
    return [dict(zip(values, row, strict=True)) for row in itertools.product(*values.values())]


def holds(condition, value, feature):
    """Reads a condition's JSON as the manual says to."""
    if value is not None and not feature.is_categorical:
        span = feature.missing_range
        if span and feature.fill is None and span[0] <= value <= span[1]:
            return condition["missing"]
        return any(
            (each["above"] is None or value > float(each["above"]))
            and (each["at_most"] is None or value <= float(each["at_most"]))
            for each in condition.get("ranges", ())
        )
    if value is None:
        return condition["missing"]
    if value not in feature.categories:
        return condition["unseen"]
    if "not_in" in condition:
        return value not in condition["not_in"]
    return value in condition.get("in", ())


def meets(conditions, record, features):
    named = {feature.name: feature for feature in features}
    return all(holds(each, record[each["column"]], named[each["column"]]) for each in conditions)


def answer_of(model, record):
    return reference(model, record)[0]


def chances_of(model, record):
    return dict(zip(model.classes, reference(model, record)[1], strict=True))


def shift_of(old, new, record):
    """How far any class's probability moves, or a regression's answer."""
    if not old.classes:
        return abs(answer_of(old, record) - answer_of(new, record))
    before, after = chances_of(old, record), chances_of(new, record)
    return max(abs(before.get(each, 0) - after.get(each, 0)) for each in before | after)


def risk_tree(at_risk=4):
    """It always says "no", though `at_risk` of the 10 rows of group b are "yes"."""
    nodes = [
        Node(0, children=[1, 2], rows=100, label=0),
        Node(members=[0], rows=90, label=0, values={0: 90}),
        Node(members=[1], rows=10, label=0, values={0: 10 - at_risk, 1: at_risk}),
    ]
    group = Feature("group", "categorical", ("a", "b"))
    return Model(Forest((group,), "default", ("no", "yes"), (build(nodes)[0],)))


def one_cut(feature, cut):
    """Says "lo" up to a cut, and "hi" above it or for a missing value."""
    leaves = [Node(rows=1, label=label, values={label: 1}) for label in (0, 1)]
    nodes = [Node(0, cut, 1, [1, 2], rows=2, label=0), *leaves]
    return Model(Forest((feature,), "y", ("lo", "hi"), (build(nodes)[0],)))


def rule_of(model, record, by=None):
    forest = model.forest
    leaf = forest.tree.path(forest.features, forest.read(record))[-1]
    return rules_of(forest, by).original_rule[leaf]


def regrown(model, seed, spoil=False):
    """A full grid of tests in another order, with the model's answers, or with one spoilt."""
    rng = random.Random(seed)
    forest = model.forest
    features = rng.sample(forest.features, len(forest.features))
    nodes, pending = [Node()], [(0, 0, 0, {})]
    while pending:
        index, column, next_cut, record = pending.pop()
        node = nodes[index]
        if column == len(features):
            answer = answer_of(model, record)
            node.rows = 1
            node.label = forest.classes.index(answer) if forest.classes else NO_LABEL
            node.values = {node.label: 1} if forest.classes else {0: answer}
            continue
        feature = features[column]
        node.feature, node.label = column, 0 if forest.classes else NO_LABEL
        if feature.is_categorical:
            values = [*feature.categories, None, "never seen"]
            below = [(column + 1, 0, {**record, feature.name: value}) for value in values]
            members = [[code] for code in range(len(values) - 1)] + [[]]
        elif next_cut < len(CUTS):
            node.cut = CUTS[next_cut]
            here = (column + 1, 0, {**record, feature.name: node.cut})
            below, members = [here, (column, next_cut + 1, record)], [[], []]
        else:  # only a missing number is left
            pending.append((index, column + 1, 0, {**record, feature.name: None}))
            node.feature = -1
            continue
        node.otherwise = len(below) - 1
        node.children = list(range(len(nodes), len(nodes) + len(below)))
        pending += [(child, *rest) for child, rest in zip(node.children, below, strict=True)]
        nodes += [Node(members=each) for each in members]
    if spoil:
        leaf = rng.choice([node for node in nodes if node.values])
        leaf.label = (leaf.label + 1) % len(forest.classes) if forest.classes else NO_LABEL
        leaf.values = {leaf.label: 1} if forest.classes else {0: 99.0}
    return Model(Forest(tuple(features), "y", forest.classes, (build(nodes)[0],)))


def chain(depth, step=1):
    """Tests x against 0, `step`, 2 * `step`, … in turn, with the answers alternating."""
    nodes = []
    for level in range(depth):
        children = [2 * level + 1, 2 * level + 2]
        nodes.append(Node(0, level * step, 1, children, rows=depth - level + 1, label=0))
        nodes.append(Node(rows=1, label=level % 2, values={level % 2: 1}))
    nodes.append(Node(rows=1, label=depth % 2, values={depth % 2: 1}))
    return Model(Forest((Feature("x"),), "y", ("even", "odd"), (build(nodes)[0],)))
