"""`convert`, with the check that it makes of a fitted model."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np

import treecomp
from benchmarks.harness import duration, measure, numbers, public_frame, row, wanted

HEADER = "| Case | Leaves | treecomp | First call | Peak MB | Target |\n" + "| --- " * 6 + "|"
TARGET_SECONDS = 3
BOOSTING = {"n_estimators": 1000, "learning_rate": 0.02, "n_jobs": 1}


@cache
def table():
    x, y = numbers(10_000, n_classes=2)
    return x.astype(np.float64), y


@cache
def lightgbm():
    from lightgbm import LGBMClassifier

    return LGBMClassifier(**BOOSTING, verbose=-1).fit(*table())


def xgboost():
    from xgboost import XGBClassifier

    return XGBClassifier(**BOOSTING, max_leaves=31, max_depth=0, min_child_weight=0.1).fit(*table())


def pipeline():
    from lightgbm import LGBMClassifier
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, PowerTransformer

    x, spec = public_frame("adult")
    x, y = x[:10_000].drop(columns=spec["target"]), x[spec["target"]][:10_000]
    encoder = OneHotEncoder(handle_unknown="ignore"), spec["categorical"]
    columns = make_column_transformer(encoder, remainder=PowerTransformer())
    return make_pipeline(columns, LGBMClassifier(**BOOSTING, verbose=-1)).fit(x, y)


def forest():
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(StandardScaler(), RandomForestClassifier(random_state=0)).fit(*table())


def timed(name, source, target=None, **options):
    timing = measure(lambda: treecomp.convert(source, **options), may_compile=True)
    goal = "" if target is None else f"{target} s" + ", missed" * (timing.best > target)
    times = duration(timing.best), duration(timing.first)
    row(name, f"{timing.result.n_leaves:,}", *times, f"{timing.peak_mb:.0f}", goal)


def run():
    for name, fitted, target in [
        ("LightGBM, 1,000 trees", lightgbm, TARGET_SECONDS),
        ("XGBoost, 1,000 trees", xgboost, TARGET_SECONDS),
        ("adult: one-hot, power transform, 1,000 trees", pipeline, TARGET_SECONDS),
        ("scaler, random forest of 100 full trees", forest, None),
    ]:
        if wanted(name):
            timed(name, fitted(), target)
    if wanted(name := "LightGBM, 1,000 trees, and 10,000 rows of data"):
        timed(name, lightgbm(), data=table()[0])
    if wanted(name := "LightGBM's file, 1,000 trees, not checked"):
        with tempfile.TemporaryDirectory() as folder:
            lightgbm().booster_.save_model(path := Path(folder, "model.txt"))
            timed(name, path)
