"""scikit-learn's estimators, imported, against scikit-learn itself."""

import inspect

import numpy as np
import pytest

import treecomp
from tests.importing import (
    TASKS,
    assert_same,
    assert_same_answers,
    numeric,
    penguins,
    public_frame,
    text_columns,
    with_category_types,
)
from tests.support import need_module, unavailable
from treecomp import TreecompError

FAMILIES = {
    "DecisionTree": {},
    "ExtraTree": {},
    "RandomForest": {"n_estimators": 8},
    "ExtraTrees": {"n_estimators": 8},
    "GradientBoosting": {"n_estimators": 8},
    "HistGradientBoosting": {"max_iter": 8, "min_samples_leaf": 5},
}


def estimator(family, task="two classes", **settings):
    module = need_module("sklearn.tree" if family.endswith("Tree") else "sklearn.ensemble")
    kind = getattr(module, family + ("Regressor" if task == "regression" else "Classifier"))
    if not settings.keys() <= inspect.signature(kind).parameters.keys():
        unavailable(f"this scikit-learn's {family} has no {' or '.join(settings)}")
    return kind(**FAMILIES[family] | settings, random_state=0)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("family", FAMILIES)
def test_numbers_and_missing_cells(family, task):
    x, y = penguins(task)
    x = numeric(x).fillna(0) if family == "GradientBoosting" else numeric(x)
    model = assert_same(estimator(family, task).fit(x, y), x)
    assert model.features == list(x)
    assert bool(model.forest.combine) != family.endswith("Tree")


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("family", [each for each in FAMILIES if each != "GradientBoosting"])
def test_categorical_splits(family, task):
    if task == "three classes" and family in ("DecisionTree", "RandomForest"):
        task = "two classes"  # their best splitter has no sets for more
    x, y = penguins(task)
    source = estimator(family, task, categorical_features=text_columns(x)).fit(x, y)
    model = assert_same(source, x)
    assert model.forest.features[list(x).index("nest")].categories == tuple("abcdefghijk")


def test_hashed_splits_on_more_categories_than_a_bitset_holds():
    x = np.random.default_rng(0).integers(0, 700, (2000, 2)) * 3.0
    source = estimator("ExtraTrees", categorical_features=[0], max_depth=6).fit(x, x[:, 0] % 7)
    assert_same(source, x)


@pytest.mark.parametrize("name", ["adult", "hypothyroid", "soybean"])
def test_histogram_boosting_on_public_tables(name):
    x, y = public_frame(name)
    x = with_category_types(x)
    assert_same(estimator("HistGradientBoosting", max_iter=4).fit(x, y), x)


@pytest.mark.parametrize(
    ("family", "task", "settings"),
    [
        ("GradientBoosting", "two classes", {"loss": "exponential"}),
        ("GradientBoosting", "three classes", {"init": "zero", "subsample": 0.5}),
        ("GradientBoosting", "regression", {"loss": "huber", "n_iter_no_change": 1}),
        ("GradientBoosting", "regression", {"loss": "quantile"}),
        ("HistGradientBoosting", "regression", {"loss": "poisson"}),
        ("HistGradientBoosting", "regression", {"loss": "gamma", "early_stopping": True}),
        ("RandomForest", "three classes", {"class_weight": "balanced", "max_depth": 3}),
        ("DecisionTree", "three classes", {"class_weight": "balanced", "ccp_alpha": 0.01}),
        ("DecisionTree", "two classes", {"monotonic_cst": [1, -1, 0, 1]}),
        ("DecisionTree", "regression", {"criterion": "absolute_error", "max_leaf_nodes": 9}),
    ],
)
def test_losses_weights_and_pruning(family, task, settings):
    x, y = penguins(task)
    x = numeric(x).fillna(0).to_numpy()
    assert_same(estimator(family, task, **settings).fit(x, y), x)


def test_a_number_is_cast_to_float32_before_it_is_compared():
    source = estimator("DecisionTree").fit([[1], [2]], ["first", "second"])
    model = treecomp.convert(source)
    assert source.predict([[1.50000001]])[0] == model.predict_one([1.50000001]) == "first"
    assert model.predict(np.array([[1.50000001], [1.5000001]])).tolist() == ["first", "second"]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_tie_goes_the_way_that_its_source_sends_it(family):
    x = np.zeros((40, 1))
    source = estimator(family).fit(x, ["a", "b"] * 20)
    assert_same_answers(treecomp.convert(source), source, x)


def test_a_lone_tree_keeps_its_row_counts_and_labels_their_type():
    source = estimator("DecisionTree").fit([[1], [1], [1], [2]], [True, True, False, False])
    model = treecomp.convert(source, names=["size"], target="fits")
    assert model.forest.tree.values.tolist() == [1, 2, 1]
    assert (model.features, model.forest.target) == (["size"], "fits")
    assert model.predict_one({"size": 1}) is True


def test_a_search_gives_its_best_estimator():
    x, y = penguins("two classes")
    search = need_module("sklearn.model_selection").GridSearchCV
    assert_same(
        search(estimator("DecisionTree"), {"max_depth": [1, 3]}, cv=2).fit(numeric(x), y),
        numeric(x),
    )


def test_what_is_not_supported_is_refused_by_name():
    ensemble, linear = need_module("sklearn.ensemble"), need_module("sklearn.linear_model")
    x, y = np.arange(8.0)[:, None], np.arange(8) % 2

    class Tweaked(ensemble.RandomForestClassifier):
        pass

    started = estimator("GradientBoosting", "regression", init=linear.LinearRegression())
    for source, words in [
        (linear.LinearRegression().fit(x, y), "LinearRegression"),
        (ensemble.AdaBoostClassifier().fit(x, y), "AdaBoostClassifier"),
        (Tweaked(2).fit(x, y), "Tweaked"),
        (estimator("RandomForest"), "not fitted"),
        (estimator("DecisionTree").fit(x, np.column_stack((y, y))), "multi-output"),
        (started.fit(x, y), "init=LinearRegression"),
        (None, "NoneType"),
    ]:
        with pytest.raises(TreecompError, match=words):
            treecomp.convert(source)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"names": ["a", "b"]}, '"names" has 2 entries'),
        ({"classes": ["a"]}, '"classes" has 1 entries'),
        ({"classes": ["a", "a"]}, "repeat"),
        ({"missing": 0}, "only for XGBoost"),
        ({"missing": "none"}, "must be a number"),
        ({"categorical": "x0"}, "only for LightGBM"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, words):
    with pytest.raises(TreecompError, match=words):
        treecomp.convert(estimator("DecisionTree").fit([[1], [2]], [0, 1]), **options)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("member", ["DecisionTree", "ExtraTrees"])
def test_bagged_trees(member, task):
    x, y = penguins(task)
    ensemble = need_module("sklearn.ensemble")
    kind = ensemble.BaggingRegressor if task == "regression" else ensemble.BaggingClassifier
    settings = {"max_features": 0.75, "bootstrap_features": True, "max_samples": 9}
    source = kind(estimator(member, task), 3, **settings, random_state=0)
    assert_same(source.fit(numeric(x), y), numeric(x))
