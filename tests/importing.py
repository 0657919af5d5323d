"""What the importers' tests share: tables to fit on, records at the cuts, and the comparison."""

import warnings
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd

import treecomp
from tests.support import EXAMPLES, need_module, public_table

TASKS = {"two classes": "heavy", "three classes": "island", "regression": "body_mass_g"}


@cache
def sklearn_names():
    """All that the tests take from scikit-learn, in one place."""
    modules = (
        "calibration compose decomposition ensemble feature_selection frozen impute "
        "model_selection pipeline preprocessing tree"
    )
    loaded = [need_module(f"sklearn.{each}") for each in modules.split()]
    names = {name: value for module in loaded for name, value in vars(module).items()}
    return SimpleNamespace(**names)


def xgb(task="two classes", **settings):
    library = need_module("xgboost")
    kind = library.XGBRegressor if task == "regression" else library.XGBClassifier
    return kind(**{"n_estimators": 8, "n_jobs": 1, "enable_categorical": True} | settings)


def saves_categories(since=(3, 1)):
    return tuple(map(int, need_module("xgboost").__version__.split(".")[:2])) >= since


def lgb(task="two classes", **settings):
    library = need_module("lightgbm")
    kind = library.LGBMRegressor if task == "regression" else library.LGBMClassifier
    small = {"n_estimators": 8, "min_child_samples": 5, "min_data_per_group": 5}
    return kind(**small | settings, n_jobs=1, verbose=-1)


@cache
def penguins(task):
    """Numbers and text, with missing cells in both, and labels that are not easy to learn."""
    table = pd.read_csv(EXAMPLES / "penguins.csv").dropna(subset="body_mass_g")
    table["heavy"] = np.where(table["body_mass_g"] > 3900, "yes", "no")
    labels = table[TASKS[task]]
    x = table.drop(columns=["heavy", "body_mass_g", TASKS[task]])
    x["year"] = np.random.default_rng(1).choice([0.0, 0.0, -1.5, 2007.0, 2008.0], len(x))
    x["nest"] = np.random.default_rng(2).choice(list("abcdefghijk"), len(x))
    return x.mask(np.random.default_rng(0).random(x.shape) < 0.08), labels


@cache
def public_frame(name, n_rows=3000):
    path, spec = public_table(name)
    text = dict.fromkeys(spec["categorical"], "str")
    table = pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""], nrows=n_rows)
    return table.drop(columns=spec["target"]).dropna(axis=1, how="all"), table[spec["target"]]


def numeric(x):
    return x.select_dtypes("number")


def text_columns(x):
    return [name for name in x if name not in numeric(x)]


def with_category_types(x):
    return x.astype(dict.fromkeys(text_columns(x), "category"))


def label_codes(labels):
    return labels if labels.dtype.kind == "f" else labels.astype("category").cat.codes


def at_the_cuts(model, x, n_rows=1500, unseen=True):
    """Rows of a frame, with most numbers moved onto a cut or the next float, and words shuffled."""
    rng, forest = np.random.default_rng(0), model.forest
    rows = x.sample(n_rows, replace=True, random_state=0).reset_index(drop=True)
    for index in forest.used:
        feature, column = forest.features[index], rows.iloc[:, index]
        if feature.is_categorical:
            column = column.sample(frac=1, random_state=index).reset_index(drop=True)
            if unseen and not feature.is_numbered:
                if column.dtype == "category":
                    column = column.cat.add_categories("never seen")
                column = column.mask(rng.random(n_rows) < 0.1, "never seen")
        else:
            cuts = np.concatenate([tree.cut[tree.feature == index] for tree in forest.trees])
            cuts = np.append(cuts, feature.missing_range or ())
            cuts = np.append(cuts[np.abs(cuts) < 1e30], 0.0)
            near = np.concatenate([cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)])
            column = column.astype(float).mask(rng.random(n_rows) < 0.7, rng.choice(near, n_rows))
        rows.isetitem(index, column)
    return rows


def assert_same(source, x, tolerance=1e-9, model=None, unseen=True):
    """The imported model answers as its source does, on `x` and at the cuts. Gives that model."""
    model = model or treecomp.convert(source)
    frame = pd.DataFrame(x)
    for rows in (frame, at_the_cuts(model, frame, unseen=unseen)):
        rows = rows if isinstance(x, pd.DataFrame) else rows.to_numpy()
        assert_same_answers(model, source, rows, tolerance)
    return model


def assert_same_answers(model, source, rows, tolerance=1e-9):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # both sides remark on unseen categories
        theirs, ours = source.predict(rows), model.predict(rows)
        if not model.classes:
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
            return
        if hasattr(source, "predict_proba"):
            assert ours.tolist() == theirs.tolist()
            theirs = source.predict_proba(rows)
        elif theirs.ndim == 1:  # a booster gives the second class's probability
            theirs = np.column_stack((1 - theirs, theirs))
        np.testing.assert_allclose(model.predict_proba(rows), theirs, rtol=0, atol=tolerance)


def dead_branches(model):
    """Counts the branches that no value can take, by following every path."""
    dead = 0
    for tree in model.forest.trees:
        stack = [(0, {})]
        while stack:
            node, possible = stack.pop()
            if not (children := tree.children(node)):
                continue
            index = int(tree.feature[node])
            feature = model.forest.features[index]
            cuts = tree.cut[tree.feature == index]
            every = [*cuts, *np.nextafter(cuts, np.inf), np.nan]
            every = range(feature.unseen_code + 1) if feature.is_categorical else every
            taking = {child: [] for child in children}
            for value in possible.get(index, every):
                if feature.is_categorical:
                    passed = [child for child in children if value in tree.members_of(child)]
                else:
                    passed = [children[int(value > tree.cut[node])]] if value == value else []
                taking[passed[0] if passed else tree.otherwise_child(node)].append(value)
            dead += sum(not values for values in taking.values())
            stack += [(child, {**possible, index: values}) for child, values in taking.items()]
    return dead
