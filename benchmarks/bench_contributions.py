"""Shapley values against Woodelf, LightGBM's own and shap, on one thread."""

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import treecomp
from benchmarks import harness
from benchmarks.bench_forests import CASES, fitted

BY_NAME = {case.name: case for case in CASES}


def agree(ours, theirs):
    """Woodelf computes in 32 bits. LightGBM's last column is the base."""
    theirs = np.asarray(theirs)
    if ours.ndim == 3 and theirs.ndim == 2:
        theirs = theirs.reshape(len(ours), ours.shape[2], -1).transpose(0, 2, 1)
    return np.mean(np.abs(ours - theirs[:, : ours.shape[1]]) < 1e-4) >= 0.999


def woodelf(source, rows):
    from woodelf.explainer import WoodelfExplainer

    frame = pd.DataFrame(rows, columns=source.feature_name_)
    return lambda: WoodelfExplainer(source).shap_values(frame, verbose=False)


def lightgbm(source, rows):
    return lambda: source.booster_.predict(rows, pred_contrib=True, num_threads=1)


def shap(source, rows):
    from shap import TreeExplainer

    explainer = TreeExplainer(source)
    return lambda: explainer.shap_values(rows, check_additivity=False)


def contributions(name, n_rows, **peers):
    title = f"{name}: {n_rows:,} row{'s' * (n_rows > 1)}"
    if harness.wanted(title):
        source, rows = fitted(BY_NAME[name]), BY_NAME[name].table()[2][:n_rows]
        model = treecomp.convert(source)
        calls = {peer: make(source, rows) for peer, make in peers.items()}
        harness.compare(title, lambda: model.contributions(rows, 1).values, calls, agree=agree)


def run():
    with threadpool_limits(1):
        contributions("LightGBM, 100 trees", 100_000, Woodelf=woodelf)
        for n_rows in (1, 100, 5_000):
            contributions("LightGBM, 100 trees", n_rows, LightGBM=lightgbm)
        contributions("LightGBM, 5 classes", 1_000, LightGBM=lightgbm)
        contributions("LightGBM, adult's categories", 2_000, LightGBM=lightgbm)
        contributions("random forest, full depth", 50, shap=shap)
        contributions("random forest, letter's 26 classes", 50, shap=shap)
