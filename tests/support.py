"""What tests of every part share: outside tools and tables, the command, and random trees."""

import importlib
import json
import math
import os
import random
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from treecomp.cli import main
from treecomp.core.build import Node, build
from treecomp.core.validate import check_forest
from treecomp.features import Feature
from treecomp.model import Model
from treecomp.tree import NO_LABEL, Combine, Forest, Link, links_named

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "data"


def unavailable(reason):
    """Skips for users, but fails in CI, where everything is installed."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need_tool(name):
    return shutil.which(name) or unavailable(f"{name} is not on PATH")


def need_module(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        unavailable(f'{name} is not installed; pip install ".[test]" brings it')


def public(*parts):
    """A path in the folder of public tables."""
    if not os.environ.get("TREECOMP_DATA"):
        unavailable("TREECOMP_DATA does not name the folder of public tables")
    return Path(os.environ["TREECOMP_DATA"], *parts)


def public_tables(task=None):
    """Names to parametrize over. Without the folder, one stand-in makes the test skip."""
    if not os.environ.get("TREECOMP_DATA"):
        return ["public-tables"]
    specs = json.loads(public("datasets", "columns.json").read_text(encoding="utf-8"))
    return [name for name, spec in specs.items() if task in (None, spec["task"])]


def public_table(name):
    """A public table's path, and the arguments that train on it."""
    spec = json.loads(public("datasets", "columns.json").read_text(encoding="utf-8"))[name]
    return public("datasets", spec.pop("file")), spec


def run(*arguments, input=None):
    """Runs the command in this process. The result has exit_code, stdout and stderr."""
    return CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)


FEATURES = (
    Feature("age"),
    Feature("colour", "categorical", ("blue", "green", 'it\'s "red"', "é*/")),
    Feature("net worth"),
    Feature("flag", "categorical", (0, 1)),
    Feature("doors", "categorical", ("2", "4", "5more")),
)
CUTS = (-1e300, -2.5, 0.0, 1e-7, 0.1, 2.45, 20180131.5, math.inf)


def random_model(seed, *, regress=False, n_trees=None, depth=4, features=FEATURES, cuts=CUTS):
    """A valid model that training would never make: dead branches, odd cuts, repeated answers."""
    rng = random.Random(seed)
    classes = None if regress else ("a", "b", "c")[: rng.randint(2, 3)]
    combine, n_outputs = None, len(classes or "1")
    if n_trees:
        links = ["identity", "exp"] if regress else ["softmax", "sigmoid"][: 4 - n_outputs]
        link = rng.choice(links)
        n_outputs = 1 if link == "sigmoid" else n_outputs
        base = tuple(rng.uniform(-1, 1) for _ in range(n_outputs))
        combine = Combine(base, rng.choice([1.0, float(n_trees)]), links_named(link))
    votes = bool(classes) and not combine
    trees = [
        _random_tree(rng, features, cuts, depth, n_outputs, votes) for _ in range(n_trees or 1)
    ]
    forest = Forest(tuple(features), "y", classes, tuple(trees), combine, origin="random")
    check_forest(forest)
    return Model(forest)


def calibrated_model(seed, **shape):
    """`random_model` with all that may follow the leaves: probabilities, links and a threshold."""
    forest, rng = random_model(seed, **shape).forest, random.Random(f"links {seed}")
    if forest.combine:
        links = _random_links(rng, len(forest.combine.base), forest.classes is None)
        forest = replace(forest, combine=replace(forest.combine, links=links))
    elif forest.classes:
        few = np.random.default_rng(abs(seed)).dirichlet(np.ones(len(forest.classes)), 4)
        shares = few[[rng.randrange(4) for _ in range(forest.tree.n_leaves)]]
        forest = replace(forest, trees=(replace(forest.tree, probabilities=shares),))
    check_forest(forest)
    has_one_score = not forest.combine or len(forest.combine.base) == 1
    if len(forest.classes or ()) == 2 and has_one_score:
        return Model(forest).with_threshold(rng.choice([0.05, 0.3, 0.5, 0.7]))
    return Model(forest)


def _random_links(rng, n_scores, regress):
    def each_score(make):
        return tuple(make() for _ in range(n_scores))

    def knots(low, high):
        return each_score(lambda: tuple(sorted(rng.uniform(low, high) for _ in range(5))))

    scale, shift = each_score(lambda: rng.uniform(0.2, 3)), each_score(lambda: rng.uniform(-1, 1))
    affine, sigmoid = Link("affine", scale, shift), Link("sigmoid")
    isotonic = Link("piecewise", xs=knots(-3, 3), ys=knots(0, 1))
    if regress:
        return rng.choice([(affine, Link("exp"), affine), (isotonic,)])
    chains = [(affine, sigmoid), (sigmoid, affine, sigmoid), (isotonic,)]
    chains.append((isotonic, Link("logit"), affine, sigmoid))
    if n_scores == 1:
        return rng.choice(chains)
    return rng.choice([(*rng.choice(chains), Link("normalize")), (affine, Link("softmax"))])


def _random_tree(rng, features, cuts, depth, n_outputs, votes):
    nodes, depths = [Node()], [0]
    for node, level in zip(nodes, depths, strict=True):  # both grow as splits are made
        if level == depth or rng.random() < 0.05 + 0.1 * level:
            continue
        node.feature = rng.randrange(len(features))
        feature, groups = features[node.feature], [[], []]
        if feature.is_categorical:
            codes = rng.sample(range(feature.unseen_code), rng.randint(2, feature.unseen_code))
            n_groups = rng.randint(2, len(codes))
            groups = [codes[first::n_groups] for first in range(n_groups)]
        else:
            node.cut = rng.choice(cuts)
        node.otherwise = rng.randrange(len(groups))
        node.children = list(range(len(nodes), len(nodes) + len(groups)))
        nodes.extend(Node(members=group) for group in groups)
        depths.extend([level + 1] * len(groups))
    for node in reversed(nodes):
        if node.children:
            below = [nodes[child] for child in node.children]
            node.rows = sum(child.rows for child in below)
            node.values = {k: sum(c.values.get(k, 0) for c in below) for k in range(n_outputs)}
        elif votes:
            present = rng.sample(range(n_outputs), rng.randint(1, n_outputs))
            node.values = {output: rng.randint(1, 9) for output in present}
            node.rows = sum(node.values.values())
        else:
            node.values = {rng.randrange(n_outputs): rng.choice([0.5, rng.uniform(-2, 2)])}
            node.rows = rng.randint(1, 9)
        node.label = max(node.values, key=node.values.get) if votes else NO_LABEL
    return build(nodes)[0]


def reference(model, record, unknown="fallback"):
    """The plain walk's prediction and probabilities."""
    forest = model.forest
    return forest.answer(forest.read(forest.named(record), unknown))


def random_records(seed, count, features=FEATURES, cuts=CUTS):
    """Records on and beside the cuts, with missing and unseen values."""
    rng = random.Random(seed)
    beside = [math.nextafter(cut, side) for cut in cuts for side in (-math.inf, math.inf)]
    numbers = [*cuts, *beside, -math.inf, None]

    def value(feature):
        if not feature.is_categorical:
            return rng.choice(numbers)
        return rng.choice([*feature.categories, None, 77 if feature.is_numbered else "unseen"])

    return [{feature.name: value(feature) for feature in features} for _ in range(count)]
