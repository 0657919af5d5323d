"""Our trainer as scikit-learn estimators."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import treecomp
from tests.importing import numeric, penguins
from tests.support import need_module


@pytest.fixture
def ours():
    need_module("sklearn")
    return treecomp.sklearn


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["TreeClassifier", "TreeRegressor"])
def test_scikit_learns_own_checks(ours, name):
    checks = need_module("sklearn.utils.estimator_checks")
    checks.check_estimator(getattr(ours, name)())
    checks.check_dataframe_column_names_consistency(name, getattr(ours, name)())


def test_a_frame_with_text_and_missing_cells_gives_the_tree_that_train_does(ours):
    x, y = penguins("three classes")
    estimator, model = (
        ours.TreeClassifier(max_leaves=6).fit(x, y),
        treecomp.train(x, y, max_leaves=6),
    )
    assert estimator.model_.emit() == model.emit()
    assert estimator.classes_.tolist() == model.classes
    assert estimator.predict(x).tolist() == model.predict(x).tolist()
    assert np.array_equal(
        pickle.loads(pickle.dumps(estimator)).predict_proba(x), model.predict_proba(x)
    )
    assert estimator.feature_importances_.sum() == pytest.approx(1)
    assert list(x)[estimator.feature_importances_.argmax()] == next(iter(model.importances()))


@pytest.mark.filterwarnings("ignore:X (does not have|has) .*feature names")
def test_every_form_of_table_at_either_end(ours):
    x, y = penguins("two classes")
    forms = [
        x,
        pl.from_pandas(x),
        x.to_numpy(),
        x.to_numpy().tolist(),
        x.set_axis(range(x.shape[1]), axis=1),
    ]
    expected = ours.TreeClassifier("id3", max_depth=4).fit(x, y).predict(x).tolist()
    for fitted_on in forms:
        estimator = ours.TreeClassifier("id3", max_depth=4).fit(fitted_on, y)
        assert all(estimator.predict(form).tolist() == expected for form in forms)


def test_a_class_with_no_weight_keeps_its_column(ours):
    estimator = ours.TreeClassifier().fit([[1], [2], [3]], ["a", "b", "c"], sample_weight=[1, 0, 1])
    assert estimator.predict_proba([[1], [3]]).tolist() == [[1, 0, 0], [0, 0, 1]]


def test_in_a_grid_search_and_a_pipeline(ours):
    search = need_module("sklearn.model_selection").GridSearchCV
    make_pipeline = need_module("sklearn.pipeline").make_pipeline
    x, y = penguins("regression")
    found = search(ours.TreeRegressor(), {"max_depth": [0, 3]}, cv=3, error_score="raise").fit(x, y)
    assert found.best_params_ == {"max_depth": 3}
    scaler = need_module("sklearn.preprocessing").StandardScaler()
    assert make_pipeline(scaler, ours.TreeRegressor()).fit(numeric(x), y).score(numeric(x), y) > 0.6


def test_labels_keep_their_type(ours):
    x = [[1], [2], [3], [4]]
    for labels in (["1", "1", "02", "02"], [True, True, False, False], [1.0, 1.0, 5.0, 5.0]):
        for y in (np.array(labels), pd.Series(labels), pd.Series(labels, dtype="category")):
            predicted = ours.TreeClassifier().fit(x, y).predict(x).tolist()
            assert list(map(repr, predicted)) == list(map(repr, labels))
