"""The check that `convert` makes of itself: planted mistakes, and pipelines built at random."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import treecomp
from tests.importing import (
    assert_same_answers,
    label_codes,
    lgb,
    numeric,
    penguins,
    sklearn_names,
    with_category_types,
    xgb,
)
from tests.random_pipelines import random_pipeline, random_table
from treecomp import TreecompError
from treecomp.importers import assembly, from_lightgbm, from_xgboost
from treecomp.importers.source import Encoding
from treecomp.tree import LEAF

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module", params=["lightgbm", "xgboost", "pipeline"])
def fitted(request):
    sk, (x, y) = sklearn_names(), penguins("three classes")
    if request.param != "pipeline":
        x = with_category_types(x)
        return (lgb if request.param == "lightgbm" else xgb)(n_estimators=4).fit(
            x, label_codes(y)
        ), x
    columns = sk.make_column_transformer(
        (sk.RobustScaler(), list(numeric(x))), (sk.OneHotEncoder(), ["species", "nest"])
    )
    boosted = sk.HistGradientBoostingClassifier(max_iter=4)
    return sk.make_pipeline(columns.set_params(sparse_threshold=0), boosted).fit(x, y), x


def plant(monkeypatch, change):
    """Has `change(tree, features)` spoil the last tree that is imported."""
    finished = assembly.finished_trees

    def spoiled(splits, starts, folded):
        *trees, last = finished(splits, starts, folded)
        return [*trees, change(last, folded.features)]

    monkeypatch.setattr(assembly, "finished_trees", spoiled)


def numeric_splits(tree, features):
    return [
        node
        for node, index in enumerate(tree.feature)
        if index != LEAF and not features[index].is_categorical and abs(tree.cut[node]) < 1e30
    ]


@pytest.mark.parametrize("towards", [-np.inf, np.inf])
@pytest.mark.parametrize("which", [0, -1])
def test_a_cut_moved_by_one_float_is_caught(fitted, which, towards, monkeypatch):
    def moved(tree, features):
        cut, node = tree.cut.copy(), numeric_splits(tree, features)[which]
        cut[node] = np.nextafter(cut[node], towards)
        return replace(tree, cut=cut)

    plant(monkeypatch, moved)
    with pytest.raises(TreecompError, match=r"(?s)Record: \{'.*Likely cause: column .* cuts it"):
        treecomp.convert(fitted[0], data=fitted[1])


def test_missing_values_sent_the_other_way_are_caught(fitted, monkeypatch):
    def turned(tree, features):
        otherwise = tree.otherwise.copy()
        otherwise[numeric_splits(tree, features)[0]] ^= 1
        return replace(tree, otherwise=otherwise)

    plant(monkeypatch, turned)
    with pytest.raises(TreecompError, match="sends a missing value another way"):
        treecomp.convert(fitted[0], data=fitted[1])


def test_a_leaf_that_is_a_little_off_is_caught(fitted, monkeypatch):
    plant(monkeypatch, lambda tree, _: replace(tree, values=tree.values + 1e-3))
    with pytest.raises(TreecompError, match="adds up its trees"):
        treecomp.convert(fitted[0], data=fitted[1])


@pytest.mark.parametrize("make", [lgb, xgb])
def test_two_categories_swapped_are_caught(make, monkeypatch):
    x = pd.DataFrame({"plan": list("abcdef") * 30}, dtype="category")
    source, by_place = make("regression").fit(x, x["plan"].cat.codes), Encoding.by_place

    def swapped(categories, category_type):
        return by_place([{"c": "d", "d": "c"}.get(e, e) for e in categories], category_type)

    monkeypatch.setattr(Encoding, "by_place", swapped)
    with pytest.raises(TreecompError, match=r"plan.: the source gives the category '[cd]'"):
        treecomp.convert(source, data=x[:1])


@pytest.mark.parametrize(("make", "reader"), [(lgb, from_lightgbm), (xgb, from_xgboost)])
def test_a_wrong_threshold_is_caught(make, reader, monkeypatch):
    x, y = penguins("two classes")
    monkeypatch.setattr(reader, "even_odds", lambda _: 0.5)
    with pytest.raises(TreecompError, match="it gives 1, and ours 0"):
        treecomp.convert(make().fit(numeric(x), label_codes(y)))


def test_a_difference_on_the_users_rows_shows_the_row_and_its_cause():
    sk = sklearn_names()
    x = pd.DataFrame({"word": ["a", "b", np.nan] * 5}, dtype=object)
    steps = sk.OneHotEncoder(handle_unknown="ignore"), sk.DecisionTreeClassifier()
    source = sk.make_pipeline(*steps).fit(x, [0, 0, 1] * 5)
    with pytest.raises(TreecompError, match=r"(?s)row 2 of data.*'word': None.*tells None from"):
        treecomp.convert(source, data=pd.DataFrame({"word": ["a", None]}, dtype=object))


def test_the_summary_says_what_was_checked(fitted, tmp_path):
    source, x = fitted
    summary = treecomp.convert(source, data=x).summary
    assert "records made from its" in summary
    assert f"the {len(x)} rows of data" in summary
    if hasattr(source, "booster_"):
        source.booster_.save_model(tmp_path / "model.txt")
        assert "Not checked" in treecomp.convert(tmp_path / "model.txt").summary


def test_converting_leaves_the_pipeline_and_the_rows_as_they_were():
    sk, (x, y) = sklearn_names(), penguins("three classes")
    x = numeric(x).fillna(1).to_numpy()
    steps = (
        sk.StandardScaler(copy=False),
        sk.KBinsDiscretizer(3, encode="ordinal"),
        sk.OrdinalEncoder(),
    )
    source, rows = sk.make_pipeline(*steps, sk.DecisionTreeClassifier()).fit(x.copy(), y), x.copy()
    before = [dict(vars(step)) for step in steps]
    treecomp.convert(source, data=rows)
    assert np.array_equal(rows, x)
    for step, state in zip(steps, before, strict=True):
        assert vars(step).keys() == state.keys()
        assert all(vars(step)[name] is value for name, value in state.items())


def test_random_pipelines_equal_their_sources_on_fresh_rows():
    n_equal, seeds = 0, range(24)
    for seed in seeds:
        source, x, y = random_pipeline(seed)
        source.fit(x, y)
        fresh = random_table(1000 + seed, 300)[0]
        fresh.loc[::17, "plan"] = "new"
        if "box-cox" in repr(source.get_params()):  # it refuses a number far below those it met
            fresh = fresh.assign(**numeric(x)[::-1].reset_index(drop=True))
        try:
            model = treecomp.convert(source, data=x if seed % 2 else None)
        except TreecompError:
            continue
        assert_same_answers(
            model, source, fresh, 1e-4 if "XGB" in repr(source.get_params()) else 1e-9
        )
        n_equal += 1
    assert n_equal >= len(seeds) - 1
