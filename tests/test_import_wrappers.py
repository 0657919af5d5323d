"""What comes after the trees, against scikit-learn, in the predictor and in every language."""

import numpy as np
import pytest

import treecomp
from tests.backends import BACK_ENDS, THOROUGH, assert_agrees
from tests.importing import (
    assert_same,
    assert_same_answers,
    label_codes,
    lgb,
    numeric,
    penguins,
    sklearn_names,
    xgb,
)
from treecomp import TreecompError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
KINDS = ("tree", "forest", "boosted", "xgboost", "lightgbm")


@pytest.fixture(scope="module")
def sk():
    return sklearn_names()


def table(task):
    x, y = penguins(task)
    return numeric(x).fillna(0), y / 1000 if task == "regression" else label_codes(y)


def estimator(kind, task="two classes"):
    if kind in ("xgboost", "lightgbm"):
        return xgb(task) if kind == "xgboost" else lgb(task, sigmoid=0.7)
    name, settings = {
        "tree": ("DecisionTree", {"max_depth": 4}),
        "forest": ("RandomForest", {"n_estimators": 10}),
        "boosted": ("GradientBoosting", {"n_estimators": 5}),
    }[kind]
    name += "Regressor" if task == "regression" else "Classifier"
    return getattr(sklearn_names(), name)(**settings, random_state=0)


def calibrated(inner, method):
    return sklearn_names().CalibratedClassifierCV(inner, method=method, cv=2, ensemble=False)


def tolerance(kind):
    return 1e-4 if kind == "xgboost" else 1e-9


@pytest.mark.parametrize("task", ["two classes", "three classes"])
@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("kind", KINDS)
def test_calibration(kind, method, task):
    x, y = table(task)
    source = calibrated(estimator(kind), method).fit(x, y)
    model = treecomp.convert(source)
    assert_same_answers(model, source, x, tolerance(kind))
    assert bool(model.forest.combine) == (kind != "tree")


@pytest.mark.parametrize("kind", ["tree", "forest", "lightgbm"])
def test_a_calibration_of_a_frozen_model_that_reverses_it(sk, kind):
    x, y = table("two classes")
    frozen = sk.FrozenEstimator(sk.make_pipeline(sk.MinMaxScaler(), estimator(kind)).fit(x, y))
    assert_same(sk.CalibratedClassifierCV(frozen).fit(x, 1 - y), x)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        *((kind, {"threshold": 0.3}) for kind in KINDS),
        ("forest", {}),  # its ties go to the second class, and the forest's own to the first
        ("forest", {"threshold": 0.3, "pos_label": 0}),
        ("forest", {"threshold": 0.0}),
        ("tree", {"threshold": 0.0}),
        ("tree", {"threshold": 1.0, "pos_label": 0}),
        ("boosted", {"threshold": 0.2, "response_method": "decision_function"}),
        ("boosted", {"threshold": 0.2, "response_method": "decision_function", "pos_label": 0}),
    ],
)
def test_a_fixed_threshold(sk, kind, settings):
    x, y = table("two classes")
    assert_same(
        sk.FixedThresholdClassifier(estimator(kind), **settings).fit(x, y), x, tolerance(kind)
    )


@pytest.mark.parametrize("kind", ["tree", "forest", "lightgbm"])
def test_a_tuned_threshold_on_a_calibrated_model(sk, kind):
    x, y = table("two classes")
    inner = calibrated(estimator(kind), "isotonic")
    source = sk.TunedThresholdClassifierCV(inner, cv=0.5, thresholds=9, random_state=0).fit(x, y)
    assert assert_same(source, x).forest.threshold == source.best_threshold_


@pytest.mark.parametrize("kind", ["tree", "forest", "lightgbm"])
def test_a_threshold_given_to_convert(kind):
    x, y = table("two classes")
    source = estimator(kind).fit(x, y)
    model = treecomp.convert(source, threshold=0.25, classes=["light", "heavy"])
    expected = np.where(source.predict_proba(x)[:, 1] > 0.25, "heavy", "light")
    assert model.predict(x).tolist() == expected.tolist()
    assert (expected == "heavy").sum() > source.predict(x).sum()


@pytest.mark.parametrize("kind", ["tree", "boosted", "xgboost"])
def test_a_transformed_target(sk, kind):
    x, y = table("regression")
    for settings in [
        {"func": np.log, "inverse_func": np.exp},
        {"func": np.log1p, "inverse_func": np.expm1},
        {"func": np.log10, "inverse_func": lambda each: 10**each},
        {"transformer": sk.StandardScaler()},
    ]:
        source = sk.TransformedTargetRegressor(estimator(kind, "regression"), **settings).fit(x, y)
        model, generated = treecomp.convert(source), {}
        assert_same_answers(model, source, x, tolerance(kind))
        exec(model.emit(), generated)
        assert generated["predict"](dict(x.iloc[0])) == pytest.approx(source.predict(x)[0], 1e-4)


@pytest.mark.parametrize("settings", [{}, {"max_features": 0.5, "contamination": 0.1}])
def test_an_isolation_forest_gives_its_verdict_and_its_score(sk, settings):
    x, _ = table("two classes")
    source = sk.make_pipeline(sk.RobustScaler(), sk.IsolationForest(n_estimators=9, **settings))
    model = treecomp.convert(source.set_params(isolationforest__random_state=0).fit(x))
    assert model.predict(x).tolist() == source.predict(x).tolist()
    assert set(model.predict(x)) == {-1, 1}
    outlying = model.predict_proba(x)[:, model.classes.index(-1)]
    np.testing.assert_allclose(outlying, -source.score_samples(x), rtol=1e-12)


@pytest.fixture(scope="module")
def models(sk):
    """Between them they have every link, and a lone tree's own probabilities."""
    (x, two), three, amounts = (
        table("two classes"),
        table("three classes")[1],
        table("regression")[1],
    )
    logged = sk.make_pipeline(
        sk.SimpleImputer(), sk.FunctionTransformer(np.log1p), xgb(n_estimators=2)
    )
    forest = sk.RandomForestClassifier(3, max_depth=3, random_state=0)
    restored = {"func": np.log1p, "inverse_func": np.expm1}
    sources = [
        sk.FixedThresholdClassifier(calibrated(forest, "isotonic"), threshold=0.3).fit(x, two),
        calibrated(logged, "sigmoid").fit(x, three),
        calibrated(estimator("tree"), "sigmoid").fit(x, two),
        sk.TransformedTargetRegressor(lgb("regression", n_estimators=2), **restored).fit(
            x, amounts
        ),
        sk.IsolationForest(n_estimators=3, max_samples=16, random_state=0).fit(x),
    ]
    return [treecomp.convert(source, data=x) for source in sources]


@pytest.mark.parametrize("back_end", BACK_ENDS if THOROUGH else ["python", "c", "sqlite"])
def test_generated_code_follows(models, back_end, tmp_path):
    x, _ = table("two classes")
    for model in models:
        model.save(tmp_path / "model.json")
        loaded = treecomp.load(tmp_path / "model.json")
        assert_agrees(loaded, back_end, tmp_path, x[::9], proba=bool(model.classes))


def test_what_cannot_follow_the_trees_is_refused_with_a_way_forward(sk):
    x, y = table("two classes")
    rooted = {"func": np.sqrt, "inverse_func": np.square}
    for source, words in [
        (sk.CalibratedClassifierCV(estimator("tree"), cv=2).fit(x, y), "ensemble=False"),
        (sk.CalibratedClassifierCV(estimator("tree")), "not fitted"),
        (sk.TransformedTargetRegressor(lgb("regression"), **rooted).fit(x, y), "sqrt"),
        (sk.BaggingClassifier(estimator("boosted"), 2).fit(x, y), "bagging of GradientBoosting"),
    ]:
        with pytest.raises(TreecompError, match=words):
            treecomp.convert(source)
