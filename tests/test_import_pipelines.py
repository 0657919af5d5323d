"""Pipelines folded into their trees, against the pipelines themselves."""

import sys

import numpy as np
import pandas as pd
import pytest

import treecomp
from tests.importing import (
    TASKS,
    assert_same,
    assert_same_answers,
    at_the_cuts,
    dead_branches,
    label_codes,
    numeric,
    penguins,
    public_frame,
    sklearn_names,
    text_columns,
)
from tests.support import need_module, need_tool
from treecomp import TreecompError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def sk():
    return sklearn_names()


def by_kind(sk, x, for_numbers, for_text, **settings):
    parts = [
        ("text", sk.make_pipeline(*for_text), text_columns(x)),
        ("numbers", sk.make_pipeline(*for_numbers), list(numeric(x))),
    ]
    return sk.ColumnTransformer(parts, **settings)


def final(sk, name):
    if name == "xgboost":
        return need_module(name).XGBClassifier(n_estimators=8, max_depth=4, n_jobs=1)
    if name == "lightgbm":
        return need_module(name).LGBMClassifier(n_estimators=8, n_jobs=1, verbose=-1)
    return {
        "tree": sk.DecisionTreeClassifier(random_state=0),
        "forest": sk.ExtraTreesClassifier(5, random_state=0),
        "histogram": sk.HistGradientBoostingClassifier(max_iter=8),
    }[name]


def dense(sk, **settings):
    return sk.OneHotEncoder(sparse_output=False, **{"handle_unknown": "ignore"} | settings)


def ordinal(sk, **settings):
    return sk.OrdinalEncoder(handle_unknown="use_encoded_value", **{"unknown_value": -1} | settings)


NUMBER_STEPS = {
    "plain": lambda sk: ["passthrough"],
    "standard": lambda sk: [sk.StandardScaler()],
    "mean, standard": lambda sk: [sk.SimpleImputer(), sk.StandardScaler()],
    "min-max, median": lambda sk: [sk.MinMaxScaler(), sk.SimpleImputer(strategy="median")],
    "clipped": lambda sk: [sk.StandardScaler(with_std=False), sk.MinMaxScaler((-3, 2), clip=True)],
    "indicator": lambda sk: [sk.SimpleImputer(add_indicator=True), sk.StandardScaler()],
    "late indicator": lambda sk: [sk.MinMaxScaler(), sk.SimpleImputer(add_indicator=True)],
}
TEXT_STEPS = {
    "one-hot": lambda sk: [dense(sk)],
    "commonest, drop": lambda sk: [
        sk.SimpleImputer(strategy="most_frequent"),
        dense(sk, drop="first"),
    ],
    "infrequent": lambda sk: [dense(sk, max_categories=4, handle_unknown="infrequent_if_exist")],
    "infrequent, drop": lambda sk: [dense(sk, min_frequency=29, drop="if_binary")],
    "constant, indicator": lambda sk: [
        sk.SimpleImputer(strategy="constant", add_indicator=True),
        dense(sk),
    ],
    "ordinal": lambda sk: [ordinal(sk)],
    "ordinal, infrequent": lambda sk: [ordinal(sk, max_categories=5, encoded_missing_value=-2)],
    "ordinal, then numbers": lambda sk: [
        ordinal(sk, unknown_value=np.nan),
        sk.SimpleImputer(add_indicator=True),
        sk.StandardScaler(),
    ],
}


@pytest.mark.parametrize("last", ["tree", "forest", "histogram", "xgboost", "lightgbm"])
@pytest.mark.parametrize("index", range(len(TEXT_STEPS)), ids=list(TEXT_STEPS))
def test_steps_fold_exactly_and_leave_no_dead_branch(sk, index, last):
    x, y = penguins("three classes")
    for_text = list(TEXT_STEPS.values())[index](sk)
    for_numbers = list(NUMBER_STEPS.values())[(index + len(last)) % len(NUMBER_STEPS)](sk)
    source = sk.make_pipeline(by_kind(sk, x, for_numbers, for_text), final(sk, last))
    model = assert_same(source.fit(x, label_codes(y)), x, 1e-5 if last == "xgboost" else 1e-9)
    assert model.features == list(x)
    assert dead_branches(model) == 0


@pytest.mark.parametrize("steps", [each for each in NUMBER_STEPS if "indicator" not in each])
@pytest.mark.parametrize("last", ["xgboost", "lightgbm"])
def test_a_sparse_matrix_hides_its_zeros_from_xgboost_only(sk, last, steps):
    x, y = penguins("three classes")
    for_text = [sk.OneHotEncoder(handle_unknown="ignore")]
    columns = by_kind(sk, x, NUMBER_STEPS[steps](sk), for_text, sparse_threshold=1)
    source = sk.make_pipeline(columns, final(sk, last)).fit(x, label_codes(y))
    assert columns.sparse_output_
    assert_same(source, x, 1e-5)
    source.steps.insert(1, ("zeros", sk.SimpleImputer(strategy="constant")))
    assert_same(source.fit(x, label_codes(y)), x, 1e-5)


@pytest.mark.parametrize("last", ["tree", "xgboost"])
@pytest.mark.parametrize("name", ["adult", "hypothyroid", "credit-g"])
def test_the_usual_pipeline_on_public_tables(sk, name, last):
    x, y = public_frame(name)
    for_text = [
        sk.SimpleImputer(strategy="most_frequent"),
        sk.OneHotEncoder(handle_unknown="ignore"),
    ]
    columns = by_kind(sk, x, [sk.SimpleImputer(strategy="median")], for_text)
    scaler = sk.StandardScaler(with_mean=False)
    source = sk.make_pipeline(columns, scaler, final(sk, last)).fit(x, label_codes(y))
    assert_same(source, x, 1e-5 if last == "xgboost" else 1e-9)


@pytest.mark.parametrize("suffix", [".py", ".c", ".js", ".sql"])
def test_generated_code_keeps_an_imputed_value_apart_from_a_sparse_zero(sk, suffix, tmp_path):
    need_tool({".c": "cc", ".js": "node"}.get(suffix, sys.executable))
    x, y = penguins("three classes")
    for_text = [sk.OneHotEncoder(handle_unknown="ignore")]
    columns = by_kind(sk, x, [sk.SimpleImputer()], for_text, sparse_threshold=1)
    source = sk.make_pipeline(columns, final(sk, "xgboost")).fit(x, label_codes(y))
    treecomp.convert(source).save(tmp_path / "model.json")
    model = assert_same(source, x, 1e-5, treecomp.load(tmp_path / "model.json"))
    assert any(feature.fill for feature in model.forest.features)
    model.write(tmp_path / f"model{suffix}", proba=True)
    assert treecomp.verify(model, tmp_path / f"model{suffix}", data=x).ok


def test_a_one_hot_chain_becomes_one_split_with_a_set(sk):
    relationships = ["Husband", "Wife", "Own-child", "Unmarried", "Other", "Not-in-family"]
    x = pd.DataFrame({"relationship": np.repeat(relationships, [9, 8, 2, 2, 2, 2])})
    y = x["relationship"].isin(["Husband", "Wife"])
    model = treecomp.convert(sk.make_pipeline(sk.OneHotEncoder(), final(sk, "tree")).fit(x, y))
    assert model.forest.tree.depth == 1
    assert 'in {"Husband", "Wife"}' in model.emit("python")


def test_what_an_ordinal_encoder_would_refuse_takes_the_heaviest_branch(sk):
    x = pd.DataFrame({"size": list("abbbc")})
    source = sk.make_pipeline(sk.OrdinalEncoder(), final(sk, "tree")).fit(x, [1, 2, 2, 2, 3])
    model = assert_same(source, x, unseen=False)
    assert model.predict_one(["z"]) == model.predict_one([None]) == 2
    assert model.forest.tree.n_nodes == 4


@pytest.mark.parametrize("blank", [None, np.nan, ""])
def test_missing_text_is_whatever_the_encoder_met(sk, blank):
    x = pd.DataFrame({"colour": ["red", "red", "red", "blue", blank]}, dtype=object)
    steps = sk.SimpleImputer(strategy="most_frequent"), dense(sk), final(sk, "tree")
    source = sk.make_pipeline(*steps).fit(x, [0, 0, 0, 1, 2])
    assert_same_answers(treecomp.convert(source, data=x), source, x)
    if blank in (None, ""):  # the imputer leaves no trace of whether there were NaNs as well
        with pytest.raises(TreecompError, match="data="):
            treecomp.convert(source)
    else:
        assert_same_answers(treecomp.convert(source), source, x)


def test_an_imputer_that_passes_none_by_and_fills_nan_is_refused(sk):
    x = pd.DataFrame({"colour": ["red", "red", "blue", None, np.nan]}, dtype=object)
    steps = sk.SimpleImputer(strategy="most_frequent"), dense(sk), final(sk, "tree")
    source = sk.make_pipeline(*steps).fit(x, [0, 0, 1, 2, 0])
    for options in ({}, {"data": x}):
        with pytest.raises(TreecompError, match="tells None, NaN apart"):
            treecomp.convert(source, **options)


def test_an_imputer_comes_before_a_listed_missing_category(sk):
    x = pd.DataFrame({"colour": ["red", "red", "red", "blue", np.nan]}, dtype=object)
    encoder = ordinal(sk, categories=[["red", "blue", np.nan]], encoded_missing_value=5)
    source = sk.make_pipeline(
        sk.SimpleImputer(strategy="most_frequent"), encoder, final(sk, "tree")
    )
    assert_same(source.fit(x, [0, 0, 0, 1, 0]), x)


def test_a_marker_for_missing_values(sk):
    x, y = penguins("two classes")
    x = x.fillna(dict.fromkeys(text_columns(x), "?") | dict.fromkeys(numeric(x), -999))
    for_text = [sk.SimpleImputer(missing_values="?", strategy="most_frequent"), dense(sk)]
    for_numbers = [sk.SimpleImputer(missing_values=-999, add_indicator=True), sk.MinMaxScaler()]
    source = sk.make_pipeline(by_kind(sk, x, for_numbers, for_text), final(sk, "tree"))
    assert_same(source.fit(x, y), x)


def test_positions_remainders_dropped_columns_and_numbers_as_categories(sk):
    x, y = penguins("three classes")
    x = numeric(x).assign(empty=np.nan, spare=1.0).to_numpy()
    parts = [("year", dense(sk), [3]), ("gone", "drop", [5]), ("none", sk.PCA(), [])]
    columns = sk.ColumnTransformer(parts, remainder="passthrough")
    source = sk.make_pipeline(columns, sk.make_pipeline(sk.SimpleImputer(), final(sk, "tree")))
    model = assert_same(source.fit(x, y), x)
    assert model.forest.features[3].categories == (-1.5, 0, 2007, 2008)


def test_ordinal_codes_that_the_model_reads_as_categories(sk):
    x, y = penguins("two classes")
    columns = by_kind(sk, x, ["passthrough"], [ordinal(sk, unknown_value=np.nan)])
    histogram = final(sk, "histogram").set_params(categorical_features=[0, 3])
    assert_same(sk.make_pipeline(columns, histogram).fit(x, y), x)
    source = sk.make_pipeline(columns, final(sk, "lightgbm").set_params(min_data_per_group=5))
    assert_same(source.fit(x, y, lgbmclassifier__categorical_feature=[0, 3]), x)


@pytest.mark.parametrize("steps", ["standard", "mean, standard", "min-max, median"])
def test_scalers_that_round_to_float32(sk, steps):
    x, y = penguins("three classes")
    x = numeric(x).astype(np.float32)
    source = sk.make_pipeline(*NUMBER_STEPS[steps](sk), final(sk, "xgboost")).fit(x, label_codes(y))
    assert_same_answers(treecomp.convert(source, float32=steps == "standard"), source, x, 1e-5)


OTHER_STEPS = {
    "robust, quantile": lambda sk: [sk.RobustScaler(), sk.QuantileTransformer(n_quantiles=20)],
    "max-abs, power": lambda sk: [sk.MaxAbsScaler(), sk.PowerTransformer()],
    "log of negatives": lambda sk: [sk.SimpleImputer(), sk.FunctionTransformer(np.log1p)],
    "log, then imputer": lambda sk: [sk.FunctionTransformer(np.log1p), sk.SimpleImputer()],
    "falling": lambda sk: [sk.FunctionTransformer(lambda x: np.sqrt(2007.5 - x.clip(0)))],
    "shifted": lambda sk: [sk.FunctionTransformer(lambda x: x * 0.3 + 1)],
    "filled, floored": lambda sk: [sk.FunctionTransformer(lambda x: x.fillna(-5) // 2)],
    "bins": lambda sk: [sk.SimpleImputer(), sk.KBinsDiscretizer(3, encode="ordinal")],
    "one-hot bins": lambda sk: [sk.SimpleImputer(), sk.KBinsDiscretizer(4)],
    "selected": lambda sk: [sk.SimpleImputer(add_indicator=True), sk.SelectKBest(k=5)],
    "union": lambda sk: [sk.make_union(sk.MissingIndicator(), sk.MinMaxScaler())],
    "as frames": lambda sk: [sk.StandardScaler().set_output(transform="pandas")],
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("last", ["tree", "xgboost"])
@pytest.mark.parametrize("steps", OTHER_STEPS)
def test_any_step_that_keeps_a_columns_order_is_asked(sk, steps, last):
    x, y = penguins("three classes")
    x = numeric(x)
    source = sk.make_pipeline(*OTHER_STEPS[steps](sk), final(sk, last)).fit(x, label_codes(y))
    model = treecomp.convert(source, data=x)
    rows = pd.concat([x, at_the_cuts(model, x)]).replace(-1, -2)  # whose logarithm is refused
    assert_same_answers(model, source, rows.fillna(1) if steps == "union" else rows, 1e-5)
    assert dead_branches(model) == 0


def test_functions_that_only_change_types_and_a_selector_that_predicts(sk):
    x, y = penguins("three classes")
    x = x.assign(early=x["year"] < 1)
    columns = sk.make_column_transformer(
        (sk.FunctionTransformer(lambda x: x.astype(int)), ["early"]),
        (sk.FunctionTransformer(lambda x: x.astype("category")), ["species", "nest"]),
    ).set_output(transform="pandas")
    source = sk.make_pipeline(columns, final(sk, "lightgbm")).fit(x, y)
    for data in (x, None):
        assert_same_answers(treecomp.convert(source, data=data), source, x)
    x = numeric(x).fillna(0)
    assert_same(sk.RFE(final(sk, "tree")).fit(x, y), x)


def test_branches_that_repeat_around_a_bin_keep_the_count_of_rows(sk, monkeypatch):
    x, y = penguins("three classes")
    x = numeric(x).fillna(0)
    source = sk.make_pipeline(sk.KBinsDiscretizer(5, strategy="uniform"), final(sk, "tree"))
    tree = treecomp.convert(source.fit(x, y)).forest.tree
    assert tree.n_leaves > source[-1].get_n_leaves()
    assert tree.rows[0] == pytest.approx(len(x)) == tree.values.sum()
    monkeypatch.setattr("treecomp.importers.finished_trees.MAX_NODES", 20)
    with pytest.raises(TreecompError, match='encode="ordinal"'):
        treecomp.convert(source)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("text", ["passthrough", "imputed", "by target"])
def test_our_own_estimators_in_a_pipeline(sk, task, text):
    ours, (x, y) = need_module("treecomp.sklearn"), penguins(task)
    for_text = {
        "passthrough": "passthrough",
        "imputed": sk.SimpleImputer(strategy="most_frequent"),
        "by target": sk.TargetEncoder(target_type="continuous" if task == "regression" else "auto"),
    }[text]
    columns = by_kind(sk, x, [sk.StandardScaler()], [for_text])
    last = ours.TreeRegressor() if task == "regression" else ours.TreeClassifier("c4.5")
    if text == "passthrough":
        columns, last = columns.set_output(transform="pandas"), type(last)()
    source = sk.make_pipeline(columns, last).fit(x, y)
    model = assert_same(source, x)
    if text != "by target":  # which trains on other numbers than it gives later
        assert model.n_leaves == source[-1].model_.n_leaves


def test_what_cannot_fold_is_refused_by_name(sk):
    x, y = penguins("three classes")
    x = numeric(x).fillna(0)
    twice = [("a", dense(sk), ["year"]), ("b", "passthrough", ["year"])]
    for steps, words in [
        ([sk.PCA()], "PCA"),
        ([sk.Normalizer()], "Normalizer"),
        ([sk.KNNImputer()], "KNNImputer"),
        ([sk.FunctionTransformer(np.abs)], r"FunctionTransformer\(absolute\)"),
        ([sk.FunctionTransformer(lambda x: x**2)], "monotone"),
        ([sk.FunctionTransformer(lambda x: 1 / (x + 0.5))], "monotone"),
        ([sk.FunctionTransformer(lambda x: x - x.mean())], "mix columns or rows"),
        ([sk.FunctionTransformer(lambda x: x.iloc[:, ::-1])], "mix columns or rows"),
        ([sk.FunctionTransformer(lambda x: np.where(x == 2007, 0, x))], "monotone"),
        ([sk.StandardScaler(), dense(sk)], "scales column"),
        ([sk.ColumnTransformer(twice)], '"year" both as numbers and as categories'),
        ([sk.ColumnTransformer(twice[:1], transformer_weights={"a": 2})], "transformer_weights"),
    ]:
        with pytest.raises(TreecompError, match=words):
            treecomp.convert(sk.make_pipeline(*steps, final(sk, "forest")).fit(x, y))
    blanks = pd.DataFrame({"c": ["a", None, np.nan]}, dtype=object)
    with pytest.raises(TreecompError, match="None, NaN"):
        treecomp.convert(sk.make_pipeline(dense(sk), final(sk, "tree")).fit(blanks, [0, 1, 2]))
