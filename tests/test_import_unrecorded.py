"""What a model leaves open: `convert` asks for it, or learns it from rows, and never guesses."""

import json

import numpy as np
import pandas as pd
import pytest

import treecomp
from tests.importing import (
    assert_same,
    assert_same_answers,
    lgb,
    saves_categories,
    sklearn_names,
    xgb,
)
from tests.support import need_module, run
from treecomp import TreecompError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def one_hot_tree(*before, **settings):
    sk = sklearn_names()
    encoder = sk.OneHotEncoder(handle_unknown="ignore", **settings)
    return sk.make_pipeline(*before, encoder, sk.DecisionTreeClassifier(random_state=0))


def words(*values):
    """A column that repeats the values, and a class for each."""
    return pd.DataFrame({"word": [*values] * 30}, dtype=object), np.arange(30 * len(values)) % len(
        values
    )


@pytest.mark.parametrize("kind", ["lightgbm", "xgboost", "imputer", "constant", "encoder"])
def test_empty_text_beside_nan_is_refused_by_name(kind):
    sk, (x, y) = sklearn_names(), words("a", "a", "", np.nan)
    source = {
        "lightgbm": lgb(),
        "xgboost": xgb(),
        "imputer": one_hot_tree(sk.SimpleImputer(strategy="most_frequent")),
        "constant": one_hot_tree(sk.SimpleImputer(strategy="constant")),
        "encoder": one_hot_tree(),
    }[kind]
    x = x.astype("category") if kind in ("lightgbm", "xgboost") else x
    source.fit(x, y == 2)
    with pytest.raises(TreecompError, match='tells NaN, "" apart in column "word"'):
        treecomp.convert(source, data=x)
    with pytest.raises(TreecompError, match='"word"'):
        treecomp.convert(source)


def test_empty_text_is_missing_where_it_was_the_only_blank_or_is_treated_alike():
    x, y = words("a", "b", "")
    typed = x.astype("category")
    source = lgb().fit(typed, y)
    assert_same_answers(treecomp.convert(source, data=typed), source, typed)
    assert treecomp.convert(one_hot_tree().fit(x, y)).predict_one({"word": None}) == 2
    x, y = words("a", "b", "", np.nan)
    source = one_hot_tree().fit(x, y == 0)
    assert_same_answers(treecomp.convert(source), source, x)


def test_an_imputer_that_fills_with_empty_text():
    x, y = words("a", "b", np.nan)
    imputer = sklearn_names().SimpleImputer(strategy="constant", fill_value="", add_indicator=True)
    for seed in range(4):  # some trees take the indicator, and some the ""
        source = one_hot_tree(imputer).set_params(decisiontreeclassifier__random_state=seed)
        assert_same_answers(treecomp.convert(source.fit(x, y == 2), data=x), source, x)


@pytest.mark.parametrize("exact", [False, True])
def test_each_spelling_that_the_source_saw_keeps_its_answer(exact):
    x, y = words("NA", np.nan, "Rent", "RENT", " Rent", "?", "Owned")
    x = x.assign(unused="same")
    source = one_hot_tree().fit(x, y)
    model = treecomp.convert(source, exact=exact)
    assert_same_answers(model, source, x)
    others = pd.DataFrame({"word": ["owned ", "null"], "unused": "same"})
    if exact:
        assert_same_answers(model, source, others)
    else:
        assert model.predict(others).tolist() == [6, 1]


def test_a_spelling_in_the_rows_that_the_source_does_not_know_stays_unknown():
    x, y = words("Rent", "RENT", "Owned", np.nan, "n/a")
    source = one_hot_tree(categories=[["Owned", "Rent", np.nan]]).fit(x, y)
    assert_same_answers(treecomp.convert(source, data=x), source, x)


def test_lightgbm_with_an_ordered_category_and_declared_whole_numbers():
    rng = np.random.default_rng(0)
    stars, shop = rng.integers(1, 6, 400), rng.integers(1, 4, 400)
    x = pd.DataFrame({"stars": pd.Categorical(stars, ordered=True), "shop": shop})
    source = lgb().fit(x, (stars > 3) ^ (shop == 2), categorical_feature=["shop"])
    with pytest.raises(TreecompError, match="--categorical"):
        treecomp.convert(source)
    for options in ({"data": x}, {"categorical": "stars"}):
        assert_same_answers(treecomp.convert(source, **options), source, x)


def test_lightgbm_with_plain_categories_beside_small_counts_needs_no_help():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"children": rng.integers(0, 2, 400), "month": rng.integers(1, 13, 400)})
    x = x.assign(sex=rng.choice(["f", "m"], 400)).astype({"month": "category", "sex": "category"})
    source = lgb().fit(x, rng.integers(0, 2, 400))
    assert_same_answers(treecomp.convert(source), source, x)


def test_lightgbm_drops_the_fraction_of_a_code():
    x = np.random.default_rng(0).uniform(-0.9, 6, (400, 1))
    source = lgb().fit(x, x[:, 0].astype(int) % 2, categorical_feature=[0])
    assert_same_answers(treecomp.convert(source), source, x)


def test_lightgbm_rounds_an_array_of_long_whole_numbers():
    x = 1_700_000_000 + np.random.default_rng(0).integers(0, 5000, (600, 1))
    source = lgb("regression").fit(x, np.sin(x[:, 0] / 300))
    fresh = 1_700_000_000 + np.arange(5000)[:, None]
    for data in (x, None):
        assert_same_answers(treecomp.convert(source, data=data), source, fresh)
    assert_same(lgb("regression").fit(x * 1.0, np.sin(x[:, 0] / 300)), fresh * 1.0)


def test_the_spaces_in_lightgbms_names():
    x = pd.DataFrame({"net worth": np.arange(60.0), "own_goals": np.arange(60) % 7})
    source = lgb("regression").fit(x, x.sum(axis=1))
    assert treecomp.convert(source, data=x).features == list(x)
    model, generated = treecomp.convert(source), {}
    assert "--data" in model.summary
    exec(model.emit(), generated)
    record, expected = x.iloc[40].to_dict(), pytest.approx(source.predict(x)[40])
    assert model.predict_one(record) == expected
    assert generated["predict"](record) == expected


@pytest.fixture
def unnamed(tmp_path):
    """A frame, its XGBoost model, and that model's file as versions before 3.1 write it."""
    rng = np.random.default_rng(0)
    months, plans = rng.integers(1, 13, 400), rng.choice(["basic", "gold", "plus"], 400)
    x = pd.DataFrame({"month": months, "plan": plans}, dtype="category")
    source = xgb().fit(x, (months % 3 == 0) ^ (plans == "gold"))
    source.save_model(path := tmp_path / "old.json")
    document = json.loads(path.read_text())
    document["learner"]["gradient_booster"]["model"].pop("cats", None)
    path.write_text(json.dumps(document))
    return x, source, path


def test_xgboost_without_names_for_its_categories_asks_for_them(unnamed):
    x, source, path = unnamed
    loaded = need_module("xgboost").XGBClassifier(enable_categorical=True)
    loaded.load_model(path)
    for given in (path, loaded, loaded.get_booster()[:8]):
        with pytest.raises(TreecompError, match=r'"(month|plan)".*--data.*--codes'):
            treecomp.convert(given)
        assert_same_answers(treecomp.convert(given, data=x), source, x, 1e-5)
    codes = x.apply(lambda column: column.cat.codes)
    model = treecomp.convert(path, codes=True)
    np.testing.assert_allclose(model.predict_proba(codes), source.predict_proba(x), atol=1e-5)
    with pytest.raises(TreecompError, match="names or codes"):
        treecomp.convert(path, data=x.astype({"month": int}))
    with pytest.raises(TreecompError, match="at least"):
        treecomp.convert(path, data=x.astype(str)[:2])


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_the_command_takes_the_categories_from_a_file(unnamed, suffix, tmp_path):
    x, source, path = unnamed
    table, rows = x.assign(label=1)[["label", "plan", "month"]], tmp_path / f"rows{suffix}"
    if suffix == ".csv":
        table.to_csv(rows, index=False)
        command = ["convert", path, "--data", rows, "-o", tmp_path / "model.json"]
        unstated = run(*command)
        assert (unstated.exit_code, "--sorted-categories" in unstated.stderr) == (2, True)
        result = run(*command, "--sorted-categories")
        assert "sorted order" in result.stderr
        assert_same_answers(treecomp.load(tmp_path / "model.json"), source, x, 1e-5)
        live = treecomp.convert(source, data=rows, sorted_categories=not saves_categories())
        assert_same_answers(live, source, x, 1e-5)
    else:  # it keeps an order of categories that is not the sorted one
        x = x[["plan"]].apply(lambda each: each.cat.reorder_categories(["plus", "basic", "gold"]))
        x.to_parquet(rows)
        source = xgb().fit(x, x["plan"] == "plus")
        document = json.loads(source.get_booster().save_raw("json"))
        document["learner"]["gradient_booster"]["model"].pop("cats", None)
        path.write_text(json.dumps(document))
        assert_same_answers(treecomp.convert(path, data=rows), source, x, 1e-5)


@pytest.mark.parametrize("order", [["high", "low", "medium"], ["low", "medium", "high"]])
def test_categories_from_a_text_file_must_part_the_rows_as_in_training(order, tmp_path):
    rng = np.random.default_rng(0)
    risks = rng.choice(["low", "medium", "high"], 2000, p=[0.6, 0.3, 0.1])
    x = pd.DataFrame({"risk": pd.Categorical(risks, order), "age": rng.normal(size=2000)})
    source = xgb().fit(x, (risks == "high") | (x["age"] > 1.5))
    document = json.loads(source.get_booster().save_raw("json"))
    document["learner"]["gradient_booster"]["model"].pop("cats", None)
    (path := tmp_path / "old.json").write_text(json.dumps(document))
    x.to_csv(rows := tmp_path / "rows.csv", index=False)
    if order == sorted(order):
        model = treecomp.convert(path, data=rows, sorted_categories=True)
        assert_same_answers(model, source, x, 1e-5)
    else:
        with pytest.raises(TreecompError, match=r'"risk", in sorted order, do not fit.*Parquet'):
            treecomp.convert(path, data=rows, sorted_categories=True)


@pytest.mark.parametrize("as_frame", [False, True])
def test_xgboost_told_of_codes_calls_none_of_them_unseen(as_frame):
    x = pd.DataFrame({"flag": np.arange(60) % 2})
    x = x if as_frame else x.to_numpy()
    source = xgb(feature_types=["c"]).fit(x, np.arange(60) % 2)
    assert treecomp.convert(source).predict(x, unknown="error").tolist() == [0, 1] * 30


def test_the_missing_number_that_old_xgboost_files_record(tmp_path):
    x = np.random.default_rng(0).choice([-2000, -999, 1, 2], (200, 1))
    source = xgb(missing=-999).fit(x, np.isin(x[:, 0], [-999, 2]))
    document = json.loads(source.get_booster().save_raw("json"))
    document["learner"]["attributes"]["scikit_learn"] = '{"missing": -999, "classes_": [0, 1]}'
    (tmp_path / "model.json").write_text(json.dumps(document))
    model = treecomp.convert(tmp_path / "model.json")
    assert_same_answers(model, source, x, 1e-5)
    assert model.forest.features[0].missing_range == pytest.approx((-999, -999))


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("last", ["xgboost", "lightgbm", "forest"])
def test_a_sparse_matrix_is_read_as_its_source_reads_it(last, scaled):
    sk, rng = sklearn_names(), np.random.default_rng(0)
    dense = rng.normal(size=(300, 6)) * (rng.random((300, 6)) < 0.4)
    x, y = need_module("scipy.sparse").csr_matrix(dense), (dense[:, :2] == 0).sum(axis=1) == 1
    source = {"xgboost": xgb(), "lightgbm": lgb(), "forest": sk.RandomForestClassifier(4)}[last]
    source = (sk.make_pipeline(sk.MaxAbsScaler(), source) if scaled else source).fit(x, y)
    assert_same_answers(treecomp.convert(source), source, x, 1e-5)
    taught = treecomp.convert(source, data=x)
    for rows in (x, dense):
        np.testing.assert_allclose(taught.predict_proba(rows), source.predict_proba(x), atol=1e-5)
    x.data[::3] = 0  # a zero that is stored is not left out
    assert_same_answers(treecomp.convert(source, data=x), source, x, 1e-5)


def test_a_sparse_matrix_behind_an_imputer_needs_the_rows():
    sk, rng = sklearn_names(), np.random.default_rng(0)
    dense = rng.normal(size=(300, 4)) * (rng.random((300, 4)) < 0.5)
    x, y = need_module("scipy.sparse").csr_matrix(dense), dense.sum(axis=1) > 0
    source = sk.make_pipeline(sk.SimpleImputer(), xgb())
    assert_same(source.fit(dense, y), dense, 1e-5)
    with pytest.raises(TreecompError, match=r"sparse matrix.*data="):
        treecomp.convert(source.fit(x, y))
    assert_same_answers(treecomp.convert(source, data=x), source, x, 1e-5)


@pytest.mark.parametrize(
    "settings", [{"output_distribution": "normal"}, {"ignore_implicit_zeros": True}]
)
def test_quantiles_of_many_zeros_need_the_rows(settings):
    sk, rng = sklearn_names(), np.random.default_rng(0)
    dense = rng.random((300, 4)) * (rng.random((300, 4)) < 0.5)
    step = sk.QuantileTransformer(n_quantiles=50, **settings)
    for x in (dense, need_module("scipy.sparse").csr_matrix(dense)):
        source = sk.make_pipeline(step, sk.DecisionTreeClassifier()).fit(x, dense.sum(axis=1) > 1)
        with pytest.raises(TreecompError, match=r"sparse matrix.*data="):
            treecomp.convert(source)
        assert_same_answers(treecomp.convert(source, data=x), source, x)


def test_a_scaler_records_float16():
    x = plain_numbers(0, 300).astype(np.float16)
    source = sklearn_names().make_pipeline(sklearn_names().MinMaxScaler(), xgb())
    assert_same_answers(treecomp.convert(source.fit(x, x["age"] % 2)), source, x, 1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize("step", ["standard", "logarithm"])
def test_the_width_of_numbers_that_a_step_does_not_record(step, dtype):
    sk, rng = sklearn_names(), np.random.default_rng(0)
    x = (rng.integers(10, 90, (600, 3)) * (1 if dtype == np.int16 else 1.1)).astype(dtype)
    step = sk.StandardScaler() if step == "standard" else sk.FunctionTransformer(np.log1p)
    source = sk.make_pipeline(step, xgb()).fit(x, rng.integers(0, 2, 600))
    stated = [{"float32": dtype == np.float32}] * (dtype != np.int16)
    for options in ({}, {"data": x}, *stated):
        assert_same_answers(treecomp.convert(source, **options), source, x, 1e-5)


def plain_numbers(seed, n_rows):
    """Whole and rounded, so that fresh values fall on the cuts between the training values."""
    rng = np.random.default_rng(seed)
    columns = {
        "age": rng.integers(18, 90, n_rows),
        "count": rng.integers(0, 900, n_rows),
        "tenths": rng.uniform(0, 5, n_rows).round(1),
        "price": rng.lognormal(3, 1, n_rows).round(2),
    }
    return pd.DataFrame(columns)


def fitted_on_noise(steps, last, x):
    sk = sklearn_names()
    steps = {
        "standard": [sk.StandardScaler()],
        "quantile": [sk.QuantileTransformer(n_quantiles=100)],
        "logarithm": [sk.FunctionTransformer(np.log1p)],
        "scaled bins": [sk.StandardScaler(), sk.KBinsDiscretizer(10, encode="ordinal")],
        "whole binarizer": [sk.Binarizer(threshold=2)],
        "binarizer": [sk.Binarizer(threshold=2.2)],
        "cents": [sk.FunctionTransformer(lambda each: np.floor(each * 100))],
    }[steps]
    last = {
        "forest": sk.RandomForestRegressor(3, random_state=0),
        "histogram": sk.HistGradientBoostingRegressor(max_iter=8),
        "lightgbm": lgb("regression"),
        "xgboost": xgb("regression"),
    }[last]
    return sk.make_pipeline(*steps, last).fit(x, np.random.default_rng(0).normal(size=len(x)))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("steps", "last", "n_columns"),
    [
        ("standard", "forest", 2),  # whole numbers leave no trace in the scaler
        ("standard", "lightgbm", 4),
        ("quantile", "histogram", 2),
        ("logarithm", "histogram", 4),
        ("scaled bins", "xgboost", 4),
        ("whole binarizer", "forest", 4),
    ],
)
def test_the_width_is_learnt_from_the_fitted_pipeline(steps, last, n_columns, dtype):
    rows = plain_numbers(0, 3600).iloc[:, :n_columns].astype(dtype)
    source = fitted_on_noise(steps, last, rows[:600])
    model = treecomp.convert(source)
    assert_same_answers(model, source, rows, 1e-5)
    if dtype is np.float64:
        assert_same(source, rows, 1e-5, model)


def test_float32_beside_int64_is_scaled_in_64_bits():
    x, fresh = (plain_numbers(s, 900).astype({"tenths": "f4", "price": "f4"}) for s in (0, 1))
    source = fitted_on_noise("standard", "forest", x)
    assert_same_answers(treecomp.convert(source), source, fresh)


@pytest.mark.parametrize("steps", ["cents", "binarizer"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_width_that_nothing_shows_is_asked_for_where_real_values_depend_on_it(steps, dtype):
    # 0.29 * 100 is below 29 only in 64 bits.
    x = pd.DataFrame({"price": np.arange(300) / 100}, dtype=dtype)
    source = fitted_on_noise(steps, "forest", x)
    with pytest.raises(TreecompError, match=r'sends \d\.\d+ in column "price".*float32='):
        treecomp.convert(source)
    for options in ({"float32": dtype is np.float32}, {"data": x}):
        assert_same_answers(treecomp.convert(source, **options), source, x)


def test_a_logarithm_of_bytes_needs_the_rows():
    sk, rng = sklearn_names(), np.random.default_rng(0)
    x = pd.DataFrame({"pixel": rng.integers(0, 200, 300, np.uint8), "size": rng.random(300)})
    source = sk.make_pipeline(sk.FunctionTransformer(np.log1p), xgb()).fit(x, x["pixel"] % 2)
    with pytest.raises(TreecompError, match=r'"pixel" as bytes.*data='):
        treecomp.convert(source)
    assert_same_answers(treecomp.convert(source, data=x), source, x, 1e-5)


def test_the_nulls_of_a_polars_frame_are_none_to_an_encoder():
    x = need_module("polars").DataFrame({"word": ["a", "b", None] * 9})
    source = one_hot_tree().fit(x, [0, 1, 2] * 9)
    assert_same_answers(treecomp.convert(source, data=x), source, x)


def test_the_categories_of_a_polars_frame():
    polars, plans = need_module("polars"), ["low", "high", "mid"]
    x = polars.DataFrame({"plan": polars.Series([*plans, None] * 30, dtype=polars.Enum(plans))})
    source = one_hot_tree().fit(x, [0, 1, 0, 1] * 30)
    assert_same_answers(treecomp.convert(source, data=x), source, x)


def test_booleans_are_scored_from_the_frames_own_file(tmp_path):
    x = pd.DataFrame({"member": np.arange(60) % 2 == 0, "age": np.arange(60)})
    source = lgb().fit(x, x["member"])
    x.to_csv(tmp_path / "rows.csv", index=False)
    assert treecomp.convert(source).predict(tmp_path / "rows.csv").tolist() == x["member"].tolist()


def test_rows_in_any_form_and_those_that_do_not_fit():
    x = pd.DataFrame({"a": np.arange(60.0), "b": np.arange(60.0) % 7})
    named, unnamed = lgb().fit(x, x["b"] > 2), lgb().fit(x.to_numpy(), x["b"] > 2)
    polars = need_module("polars").DataFrame(x.to_dict("list"))
    for data in (x[["b", "a"]].assign(c=1), polars, x.to_dict("records"), x.to_numpy().tolist()):
        assert "the 60 rows of data" in treecomp.convert(named, data=data).summary
    assert treecomp.convert(unnamed, data=x).features == ["a", "b"]
    for source, data, said in [
        (named, x[["a"]], 'no column "b"'),
        (unnamed, x.assign(c=1), "3 columns"),
        (named, x[:0], "no rows"),
        (named, x.assign(b="text"), "data"),
        (named, "absent.csv", "cannot read"),
    ]:
        with pytest.raises(TreecompError, match=said):
            treecomp.convert(source, data=data)
