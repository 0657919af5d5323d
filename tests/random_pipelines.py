"""Random tables and pipelines, as people might build them from the steps that fold into trees."""

import random
from functools import partial

import numpy as np
import pandas as pd

from tests.importing import sklearn_names
from tests.support import need_module


def random_table(seed, n_rows):
    """Blanks, booleans, large whole numbers, short integers and float32, and a number to learn."""
    rng = np.random.default_rng(seed)

    def with_blanks(cells):
        return pd.Series(cells).mask(rng.random(n_rows) < 0.1)

    x = pd.DataFrame(
        {
            "income": with_blanks(rng.lognormal(10, 1, n_rows).round(2)),
            "change": with_blanks(rng.normal(0, 3, n_rows)),
            "reading": with_blanks(rng.normal(50, 9, n_rows).round(1)).astype(np.float32),
            "weight": rng.gamma(2, 7, n_rows).astype(np.float32),
            "stamp": 1_700_000_000 + rng.integers(0, 3000, n_rows),
            "visits": rng.poisson(1.5, n_rows).astype(np.int16),
            "member": rng.random(n_rows) < 0.4,
            "region": with_blanks(rng.choice(["NA", "EU", "eu", "Asia", "?"], n_rows)),
            "plan": rng.choice(list("abcdefg"), n_rows, p=[0.4, 0.3, 0.1, 0.1, 0.05, 0.03, 0.02]),
            "shop": 10**17 + rng.integers(0, 4, n_rows),
            "doors": with_blanks(rng.choice([2, 4, 5], n_rows)),
            "renewed": rng.random(n_rows) < 0.5,
        }
    ).astype({"region": object})
    ranks = x.apply(lambda column: column.rank(pct=True).fillna(1.2))
    return x, np.sin(4 * ranks).sum(axis=1) + rng.normal(0, 0.3, n_rows)


NUMBERS = ("income", "change", "reading", "weight", "stamp", "visits", "member")
CATEGORIES = ("region", "plan", "shop", "doors", "renewed")


def _steps_for_numbers(sk, rng):
    """Those that take no blanks come after an imputer."""
    imputer = sk.SimpleImputer(
        strategy=rng.choice(["mean", "median"]), add_indicator=rng.random() < 0.25
    )
    scalers = [
        sk.StandardScaler(),
        sk.MinMaxScaler(clip=rng.random() < 0.5),
        sk.RobustScaler(),
        sk.MaxAbsScaler(),
        sk.QuantileTransformer(
            n_quantiles=30, output_distribution=rng.choice(["normal", "uniform"])
        ),
        sk.PowerTransformer(),
        sk.FunctionTransformer(np.arcsinh),
        sk.make_pipeline(sk.MinMaxScaler((1, 9)), sk.FunctionTransformer(np.log)),
        sk.make_pipeline(sk.MinMaxScaler((1, 2)), sk.PowerTransformer("box-cox")),
    ]
    bins = sk.KBinsDiscretizer(3, encode=rng.choice(["ordinal", "onehot"]), strategy="uniform")
    return rng.choice(
        [
            ["passthrough"],
            rng.sample(scalers, 1),
            rng.sample(scalers, 2),
            [imputer, rng.choice(scalers)],
            [rng.choice(scalers), imputer],
            [imputer, bins],
        ]
    )


def _steps_for_categories(sk, rng):
    encoder = rng.choice(
        [
            sk.OneHotEncoder(handle_unknown="ignore"),
            sk.OneHotEncoder(handle_unknown="ignore", sparse_output=False, drop="if_binary"),
            sk.OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=3),
            sk.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
            sk.TargetEncoder(),
        ]
    )
    return [sk.SimpleImputer(strategy="most_frequent")] * (rng.random() < 0.3) + [encoder]


def _estimator(sk, rng, task):
    xgboost, lightgbm = need_module("xgboost"), need_module("lightgbm")
    kind = "Regressor" if task == "regression" else "Classifier"
    name, settings = rng.choice(
        [
            ("DecisionTree", {"max_depth": 6}),
            ("RandomForest", {"n_estimators": 4, "max_depth": 5}),
            ("HistGradientBoosting", {"max_iter": 4, "max_depth": 4}),
            ("XGB", {"n_estimators": 5, "max_depth": 4, "n_jobs": 1}),
            ("XGB", {"n_estimators": 5, "max_depth": 4, "n_jobs": 1}),
            ("LGBM", {"n_estimators": 5, "max_depth": 4, "n_jobs": 1, "verbose": -1}),
        ]
    )
    home = {"XGB": xgboost, "LGBM": lightgbm}.get(name, sk)
    return getattr(home, name + kind)(**settings, random_state=0)


def _wrapper(sk, rng, task):
    calibrated = partial(
        sk.CalibratedClassifierCV, method=rng.choice(["sigmoid", "isotonic"]), cv=2, ensemble=False
    )
    choices = {
        "regression": [partial(sk.TransformedTargetRegressor, func=np.log, inverse_func=np.exp)],
        "two classes": [calibrated, partial(sk.FixedThresholdClassifier, threshold=0.3)],
        "three classes": [calibrated],
    }
    return rng.choice(choices[task]) if rng.random() < 0.35 else lambda model: model


def random_pipeline(seed):
    """Not yet fitted; with its table and labels."""
    sk, rng = sklearn_names(), random.Random(seed)
    x, signal = random_table(seed, 300)
    task = rng.choice(["regression", "two classes", "three classes"])
    bins = {"two classes": 2, "three classes": 3}
    y = pd.qcut(signal, bins[task], labels=False) if task in bins else np.exp(signal / 3)
    parts = []
    for names, steps in ((NUMBERS, _steps_for_numbers), (CATEGORIES, _steps_for_categories)):
        names = rng.sample(names, len(names))
        for group in (names[:2], names[2 : rng.randint(3, len(names))]):
            parts.append((sk.make_pipeline(*steps(sk, rng)), group))
    estimator = _estimator(sk, rng, task)
    takes_sparse = not type(estimator).__name__.startswith("Hist") and rng.random() < 0.4
    steps = [sk.make_column_transformer(*parts, sparse_threshold=float(takes_sparse))]
    if takes_sparse and type(estimator).__module__.startswith("sklearn"):
        steps += [sk.SimpleImputer(strategy="constant")]
    if rng.random() < 0.25:
        steps += [sk.VarianceThreshold(0.01)]
    wrapper = _wrapper(sk, rng, task)
    if rng.random() < 0.5:
        return wrapper(sk.make_pipeline(*steps, estimator)), x, y
    return sk.make_pipeline(*steps, wrapper(estimator)), x, y
