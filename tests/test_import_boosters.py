"""XGBoost's and LightGBM's models and files, imported, against the libraries themselves."""

import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import treecomp
from tests.importing import (
    TASKS,
    assert_same,
    assert_same_answers,
    label_codes,
    lgb,
    numeric,
    penguins,
    public_frame,
    saves_categories,
    with_category_types,
    xgb,
)
from tests.support import need_module, run
from treecomp import TreecompError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def table(task):
    x, y = penguins(task)
    return with_category_types(x), y / 1000 if task == "regression" else label_codes(y)


def converted(source, x):
    """With rows only for an XGBoost that needs them for its categories."""
    return treecomp.convert(source, data=None if saves_categories() else x)


def as_codes(x):
    """An array, with the categories as whole numbers that have gaps between them."""
    codes = {
        name: x[name].cat.codes.where(x[name].notna()) * 7 for name in x.select_dtypes("category")
    }
    return x.assign(**codes).to_numpy(float), [list(x).index(name) for name in codes]


@pytest.mark.parametrize("task", TASKS)
def test_xgboost_from_its_object_and_its_file(task, tmp_path):
    x, y = table(task)
    source = xgb(task).fit(x, y)
    files = [tmp_path / "model.json", tmp_path / "model.ubj"]
    for path in files:
        source.save_model(path)
    for given in (source, source.get_booster(), *files):
        assert_same(source, x, 1e-5, converted(given, x), unseen=False)


@pytest.mark.parametrize("task", TASKS)
def test_lightgbm_from_its_object_and_its_file(task, tmp_path):
    x, y = penguins(task)
    x = with_category_types(x)
    source = lgb(task).fit(x, y)
    assert_same(source, x)
    source.booster_.save_model(tmp_path / "model.txt")
    for given in (source.booster_, tmp_path / "model.txt"):
        assert_same(source.booster_, x, model=treecomp.convert(given))


@pytest.mark.parametrize("name", ["adult", "hypothyroid", "soybean"])
def test_public_tables(name):
    x, y = public_frame(name)
    x = with_category_types(x).rename(columns=lambda name: name.replace(" ", "_"))
    source = xgb(n_estimators=3).fit(x, label_codes(y))
    assert_same(source, x, 1e-5, converted(source, x), unseen=False)
    assert_same(lgb(n_estimators=3).fit(x, y), x)


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("two classes", {"missing": 0}),
        ("two classes", {"missing": -1.5, "base_score": 0.999}),
        ("two classes", {"booster": "dart", "rate_drop": 0.5}),
        ("two classes", {"tree_method": "exact", "gamma": 3, "enable_categorical": False}),
        ("three classes", {"objective": "multi:softmax", "base_score": 0.3}),
        ("three classes", {"num_parallel_tree": 2, "subsample": 0.5}),
        ("three classes", {"multi_strategy": "multi_output_tree"}),
        ("regression", {"objective": "count:poisson"}),
        ("regression", {"objective": "reg:gamma"}),
        ("regression", {"objective": "reg:tweedie"}),
        ("regression", {"objective": "survival:cox"}),
        ("regression", {"objective": "reg:absoluteerror"}),
        ("regression", {"objective": "reg:squaredlogerror"}),
        ("regression", {"objective": "reg:quantileerror", "quantile_alpha": 0.8}),
    ],
)
def test_xgboost_settings(task, settings):
    x, y = table(task)
    assert_same(xgb(task, **settings).fit(numeric(x), y), numeric(x), 1e-5)


@pytest.mark.parametrize("objective", ["reg:logistic", "binary:logistic", "binary:logitraw"])
def test_an_xgboost_regressor_stays_one_whatever_its_objective(objective, tmp_path):
    x, y = table("two classes")
    source = xgb("regression", objective=objective).fit(numeric(x), y)
    source.save_model(tmp_path / "model.json")
    assert not assert_same(
        source, numeric(x), 1e-5, treecomp.convert(tmp_path / "model.json")
    ).classes


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("two classes", {"zero_as_missing": True}),
        ("two classes", {"use_missing": False}),
        ("two classes", {"sigmoid": 0.7}),
        ("two classes", {"objective": "cross_entropy"}),
        ("two classes", {"boosting_type": "dart"}),
        ("two classes", {"min_child_samples": 300}),
        ("three classes", {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}),
        ("regression", {"objective": "poisson"}),
        ("regression", {"objective": "tweedie", "boosting_type": "rf", "colsample_bytree": 0.5}),
        ("regression", {"objective": "quantile"}),
        ("regression", {"objective": lambda y, score: (score - y, np.ones(len(y)))}),
    ],
)
def test_lightgbm_settings(task, settings):
    x, y = table(task)
    assert_same(lgb(task, **settings).fit(x, y), x)


def test_lightgbm_reads_nan_as_zero_where_training_had_none():
    x, y = table("three classes")
    assert_same(lgb().fit(numeric(x).fillna(1), y), numeric(x))


def test_categories_given_as_codes():
    x, y = table("two classes")
    x, columns = as_codes(x)
    strange = x.copy()
    strange[::2, columns], strange[::3, columns] = 5000, -1
    types = ["c" if index in columns else "q" for index in range(x.shape[1])]
    for source, tolerance in [
        (lgb().fit(x, y, categorical_feature=columns), 1e-9),
        (xgb(feature_types=types).fit(x, y), 1e-5),
        (xgb(feature_types=types, missing=-1).fit(np.nan_to_num(x, nan=-1), y), 1e-5),
    ]:
        assert_same_answers(assert_same(source, x, tolerance), source, strange, tolerance)


def test_xgboost_with_a_missing_number_that_is_also_a_code():
    x, y = table("two classes")
    source = xgb(missing=0).fit(x, y)
    assert_same(source, x, 1e-5, converted(source, x), unseen=False)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_categories_that_are_numbers(dtype):
    categories = np.array([40, 10, 30, 20], dtype)
    x = pd.DataFrame({"code": pd.Categorical([30, 10, 20, 40] * 20, categories)})
    y = np.array([0, 1, 0, 1] * 20)
    source = xgb().fit(x, y)
    assert_same(source, x, 1e-5, converted(source, x))
    assert_same(lgb().fit(x, y), x)


def test_categories_beyond_ascii():
    x, y = (
        pd.DataFrame({"纹理": pd.Categorical(["清晰", "éa", "z"] * 20)}),
        np.array([0, 1, 0] * 20),
    )
    assert_same(lgb().fit(x, y), x)
    source = xgb().fit(x, y)
    model = treecomp.convert(source, data=None if saves_categories((3, 4)) else x)
    assert_same(source, x, 1e-5, model, unseen=False)


def test_lightgbm_finds_the_columns_that_its_category_lists_belong_to():
    x, y = table("two classes")
    x = x.assign(nest=x["nest"].cat.as_ordered(), constant=pd.Categorical(["same"] * len(x)))
    assert_same(lgb().fit(x, y), x)

    twins = pd.DataFrame({"count": x["nest"].cat.codes.abs(), "nest": x["nest"]})
    source = lgb().fit(twins, y)
    with pytest.raises(TreecompError, match="--categorical"):
        treecomp.convert(source)
    assert_same(source, twins, model=treecomp.convert(source, categorical=["nest"]))


def test_the_best_iteration_counts_where_the_source_uses_it(tmp_path):
    x, y = table("three classes")
    x, held = numeric(x), [(numeric(x)[1::2], y[1::2])]
    source = xgb(n_estimators=50, early_stopping_rounds=3)
    source.fit(x[::2], y[::2], eval_set=held, verbose=False).save_model(tmp_path / "model.json")
    for given in (source, tmp_path / "model.json"):
        model = assert_same(source, x, 1e-5, treecomp.convert(given))
        assert len(model.forest.trees) == 3 * (source.best_iteration + 1)
    booster = source.get_booster()
    model = treecomp.convert(booster)
    assert_same(SimpleNamespace(predict=booster.inplace_predict), x, 1e-5, model)
    assert "Kept every round" in model.summary

    library = need_module("lightgbm")
    booster = library.train(
        {"objective": "multiclass", "num_class": 3, "early_stopping_round": 3, "verbose": -1},
        library.Dataset(x[::2], y[::2]),
        valid_sets=[library.Dataset(*held[0])],
        keep_training_booster=True,
    )
    assert len(assert_same(booster, x).forest.trees) < booster.num_trees()


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    ("make", "settings"),
    [(xgb, {}), (xgb, {"missing": 0}), (lgb, {}), (lgb, {"zero_as_missing": True})],
)
def test_the_trees_keep_the_covers_that_their_librarys_shapley_values_use(make, settings, task):
    x, y = table(task)
    source, x = make(task, **settings).fit(x, y), x[::5]
    if make is lgb:
        theirs = source.predict(x, pred_contrib=True)
    else:
        matrix = need_module("xgboost").DMatrix(x, enable_categorical=True, **settings)
        theirs = source.get_booster().predict(matrix, pred_contribs=True)
    theirs = theirs.reshape(len(x), -1, x.shape[1] + 1)[:, :, :-1].transpose(0, 2, 1)
    ours = converted(source, x).contributions(x).values
    np.testing.assert_allclose(
        ours.reshape(theirs.shape), theirs, atol=1e-5 if make is xgb else 1e-9
    )


def test_even_odds_go_to_the_first_class():
    x, y = np.zeros((40, 1)), np.arange(40) % 2
    for source in (xgb().fit(x, y), lgb().fit(x, y)):
        assert_same_answers(treecomp.convert(source), source, x, 1e-5)


def test_what_is_not_supported_is_refused_by_name():
    x, y = table("three classes")
    x = numeric(x).fillna(0)
    for source, words in [
        (xgb(booster="gblinear").fit(x, y), "gblinear"),
        (xgb(objective="binary:hinge").fit(x, y > 0), "binary:hinge"),
        (xgb(objective="binary:logitraw").fit(x, y > 0), "classifier with .* binary:logitraw"),
        (xgb("regression").fit(x, np.column_stack((y, y))), "several targets"),
        (xgb(), "not fitted"),
        (need_module("xgboost").Booster(), "no model"),
        (lgb(linear_tree=True).fit(x, y), "linear_tree"),
        (lgb(objective="multiclassova").fit(x, y), "multiclassova"),
        (lgb("regression", reg_sqrt=True).fit(x, y), "sqrt"),
        (lgb(pred_early_stop=True).fit(x, y), "pred_early_stop"),
        (lgb(), "no fitted model"),
    ]:
        with pytest.raises(TreecompError, match=words):
            treecomp.convert(source)


def test_the_command_names_what_the_file_does_not(tmp_path):
    x, y = table("two classes")
    x = numeric(x).to_numpy()
    source = xgb(missing=0).fit(x, y)
    source.save_model(tmp_path / "xgb.json")
    result = run(
        "convert", tmp_path / "xgb.json", "-o", tmp_path / "m.json", "-o", tmp_path / "m.py",
        "--names", "a, b,c d,e", "--classes", "light,heavy", "--target", "build", "--missing", 0,
    )  # fmt: skip
    assert result.exit_code == 0, result.stderr
    model = treecomp.load(tmp_path / "m.json")
    assert (model.features, model.classes) == (["a", "b", "c d", "e"], ["light", "heavy"])
    np.testing.assert_allclose(model.predict_proba(x), source.predict_proba(x), atol=1e-5)
    assert treecomp.verify(model, tmp_path / "m.py").ok


def test_the_command_refuses_other_formats_and_spares_its_input(tmp_path):
    x, y = table("two classes")
    source = xgb().fit(x, y)
    (tmp_path / "cut.ubj").write_bytes(source.get_booster().save_raw("ubj")[:900])
    source.save_model(tmp_path / "model.json")
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(source))
    converted(source, x).save(tmp_path / "ours.json")
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    before = (tmp_path / "model.json").read_bytes()
    for name, words in [
        ("cut.ubj", "damaged"),
        ("model.pkl", "pickle"),
        ("ours.json", "already"),
        ("table.csv", "not an XGBoost or LightGBM model"),
        ("absent.json", "cannot read"),
        ("model.json", "also an input"),
    ]:
        result = run("convert", tmp_path / name, "-o", tmp_path / "model.json")
        assert result.exit_code == 2
        assert words in result.stderr
    assert (tmp_path / "model.json").read_bytes() == before
