"""Shapley values against their definition, and against the libraries' own."""

import math
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import treecomp
from tests.support import FEATURES, calibrated_model, need_module, random_model, random_records
from treecomp.core.build import Node, build
from treecomp.features import Feature
from treecomp.tree import LEAF, Forest

pytestmark = pytest.mark.filterwarnings("ignore::treecomp.UnseenWarning")


def leaf_vector(forest, tree, leaf):
    if forest.classes and not forest.combine:
        return np.array(forest.leaf_probabilities(leaf))
    size = len(forest.combine.base) if forest.combine else 1
    return np.array([tree.values_of(leaf).get(output, 0.0) for output in range(size)])


def expectation(forest, cells, known):
    """The scores when only these columns are known: other splits go as the training rows did."""

    def below(tree, node):
        if tree.feature[node] == LEAF:
            return leaf_vector(forest, tree, node)
        children = tree.children(node)
        if tree.feature[node] not in known:
            return sum(tree.rows[c] / tree.rows[node] * below(tree, c) for c in children)
        cell = cells[tree.feature[node]]
        if forest.features[tree.feature[node]].is_categorical:
            passed = [c for c in children if cell in tree.members_of(c)]
        else:
            passed = [] if math.isnan(cell) else [children[int(cell > tree.cut[node])]]
        return below(tree, passed[0] if passed else tree.otherwise_child(node))

    total = sum(below(tree, 0) for tree in forest.trees)
    return (total + forest.combine.base) / forest.combine.divisor if forest.combine else total


def by_definition(forest, record):
    cells, n = forest.read(record), len(forest.features)
    subsets = [set(each) for size in range(n + 1) for each in combinations(range(n), size)]
    worth = {frozenset(each): expectation(forest, cells, each) for each in subsets}
    values = [
        sum(
            (worth[each | {column}] - worth[each]) / (n * math.comb(n - 1, len(each)))
            for each in worth
            if column not in each
        )
        for column in range(n)
    ]
    return np.array(values), worth[frozenset()]


@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([None, 2]), st.integers(0, 5))
def test_contributions_equal_the_definition(seed, regress, n_trees, depth):
    features = (replace(FEATURES[0], missing_range=(0.0, 0.1)), *FEATURES[1 : 4 + seed % 2])
    make = calibrated_model if seed % 3 else random_model
    model = make(seed, regress=regress, n_trees=n_trees, depth=depth, features=features)
    records = random_records(seed, 2, features)
    found = model.contributions(records)
    for record, values in zip(records, found.values, strict=True):
        expected, base = by_definition(model.forest, record)
        np.testing.assert_allclose(values.reshape(expected.shape), expected, atol=1e-12)
        np.testing.assert_allclose(found.base, base, atol=1e-12)


def test_a_path_through_hundreds_of_columns_still_adds_up_on_any_threads():
    n, nodes = 300, []
    for column in range(n):
        nodes.append(Node(column, 0.0, 0, [2 * column + 1, 2 * column + 2]))
        nodes.append(Node(rows=column % 3, values={0: column / 7}))  # some had no rows
    tree = build([*nodes, Node(rows=500, values={0: -5.0})])[0]
    model = treecomp.Model(Forest(tuple(Feature(f"x{i}") for i in range(n)), "y", None, (tree,)))
    rows = np.random.default_rng(0).normal(2.5, size=(600, n))
    found = model.contributions(rows, threads=1)
    np.testing.assert_allclose(found.base + found.values.sum(1), model.predict(rows), atol=1e-9)
    np.testing.assert_allclose(
        model.contributions(rows, threads=3).values, found.values, atol=1e-12
    )
    assert model.contributions(rows[:0]).values.shape == (0, n)


def table(n_classes):
    rng = np.random.default_rng(n_classes)
    x = pd.DataFrame(rng.normal(size=(800, 5)).round(2), columns=list("abcde"))
    x["shop"] = pd.Categorical(rng.choice(list("pqrstuvw"), len(x)))
    signal = x.a * x.b + x.c + x.shop.cat.codes % 3 + rng.normal(size=len(x)) / 3
    x.loc[rng.random(len(x)) < 0.15, "a"] = np.nan
    x.loc[rng.random(len(x)) < 0.1, "shop"] = np.nan
    return x, pd.qcut(signal, n_classes, labels=False)


def assert_same(found, theirs, tolerance):
    """`theirs` is [row, class, feature and then the base]."""
    ours = found.values.reshape(len(theirs), len(found.features), -1).transpose(0, 2, 1)
    np.testing.assert_allclose(ours, theirs[:, :, :-1], atol=tolerance)
    np.testing.assert_allclose(found.base, theirs[0, :, -1], atol=tolerance)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_contributions_equal_lightgbms(n_classes):
    x, y = table(n_classes)
    settings = {"n_estimators": 10, "min_data_per_group": 5, "verbose": -1, "n_jobs": 1}
    source = need_module("lightgbm").LGBMClassifier(**settings).fit(x, y)
    theirs = np.asarray(source.predict(x, pred_contrib=True)).reshape(len(x), -1, x.shape[1] + 1)
    assert_same(treecomp.convert(source).contributions(x), theirs, 1e-10)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_contributions_equal_xgboosts(n_classes):
    xgboost, (x, y) = need_module("xgboost"), table(n_classes)
    source = xgboost.XGBClassifier(n_estimators=10, enable_categorical=True, n_jobs=1).fit(x, y)
    matrix = xgboost.DMatrix(x, enable_categorical=True)
    theirs = source.get_booster().predict(matrix, pred_contribs=True)
    found = treecomp.convert(source).contributions(x)
    assert_same(found, theirs.reshape(len(x), -1, x.shape[1] + 1), 1e-5)


@pytest.mark.parametrize("kind", ["DecisionTreeClassifier", "RandomForestClassifier"])
def test_contributions_equal_shaps(kind):
    shap, (x, y) = need_module("shap"), table(3)
    x = x.assign(shop=x.shop.cat.codes).astype(np.float32)
    if kind == "DecisionTreeClassifier":
        source = need_module("sklearn.tree").DecisionTreeClassifier(random_state=0)
    else:
        source = need_module("sklearn.ensemble").RandomForestClassifier(5, random_state=0)
    explainer = shap.TreeExplainer(source.fit(x, y))
    found = treecomp.convert(source).contributions(x[:100])
    np.testing.assert_allclose(found.values, explainer.shap_values(x[:100]), atol=1e-10)
    np.testing.assert_allclose(found.base, explainer.expected_value, atol=1e-10)
