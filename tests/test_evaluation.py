import json

import numpy as np
import pandas as pd
import pytest

import treecomp
from tests.support import (
    EXAMPLES,
    need_module,
    public,
    random_model,
    random_records,
    reference,
    run,
)
from treecomp.evaluation.refitting import draw_folds
from treecomp.neighbors import Neighbors
from treecomp.tables.infer.examples import read_dataset

PENGUINS = EXAMPLES / "penguins.csv"


def synthetic(n_rows=400, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, 4)).astype(np.float32)
    number = x[:, 0] + x[:, 1] * x[:, 2] + rng.normal(size=n_rows) / 3
    return x, np.digitize(number, [-0.6, 0.6]), number


def test_class_metrics_are_scikit_learns():
    metrics, stats = need_module("sklearn.metrics"), need_module("scipy.stats")
    (x, y, _), (new_x, new_y, _) = synthetic(), synthetic(seed=1)
    new_y[:3] = 7  # a class that the model has never seen
    model = treecomp.train(x, y, algorithm="id3", max_depth=3)
    found, answers = model.evaluate(new_x, new_y), model.predict(new_x)
    assert found.accuracy == metrics.accuracy_score(new_y, answers)
    assert found.confusion == metrics.confusion_matrix(new_y, answers).tolist()
    expected = metrics.precision_recall_fscore_support(
        new_y, answers, average=None, zero_division=np.nan
    )
    for name, values in zip(("precision", "recall", None, "rows"), expected, strict=True):
        if name:
            ours = np.array([getattr(each, name) for each in found.classes], float)
            np.testing.assert_allclose(ours, values)
    wilson = stats.binomtest(int((new_y == answers).sum()), len(new_y)).proportion_ci(
        method="wilson"
    )
    assert found.interval == pytest.approx(tuple(wilson))
    assert "does not know, and so gets wrong: 7" in str(found)


def test_regression_metrics_are_scikit_learns():
    metrics = need_module("sklearn.metrics")
    (x, _, y), (new_x, _, new_y) = synthetic(), synthetic(seed=1)
    model = treecomp.train(x, y, task="regress", algorithm="id3", max_depth=4)
    found = model.evaluate(new_x, new_y)
    assert found.rmse == pytest.approx(metrics.root_mean_squared_error(new_y, model.predict(new_x)))
    assert found.r2 == pytest.approx(metrics.r2_score(new_y, model.predict(new_x)))
    assert model.evaluate(new_x, np.full(len(new_x), 0.1)).r2 is None


@pytest.mark.parametrize("kind", ["entropy", "regression", "forest"])
def test_importances_are_scikit_learns(kind):
    trees, ensemble = need_module("sklearn.tree"), need_module("sklearn.ensemble")
    x, labels, numbers = synthetic()
    peer = {
        "entropy": trees.DecisionTreeClassifier(criterion="entropy", max_depth=5),
        "regression": trees.DecisionTreeRegressor(max_depth=5),
        "forest": ensemble.RandomForestClassifier(5, bootstrap=False),
    }[kind].set_params(random_state=0)
    model = treecomp.convert(peer.fit(x, numbers if kind == "regression" else labels))
    shares = model.importances()
    assert list(shares.values()) == sorted(shares.values(), reverse=True)
    assert [shares[name] for name in model.features] == pytest.approx(peer.feature_importances_)


def test_a_boosted_models_importances_are_near_xgboosts_total_gain():
    x, labels, _ = synthetic(2000)
    peer = need_module("xgboost").XGBClassifier(
        n_estimators=20, max_depth=4, n_jobs=1, importance_type="total_gain"
    )
    model = treecomp.convert(peer.fit(x, labels))
    shares = [model.importances()[name] for name in model.features]
    assert shares == pytest.approx(peer.feature_importances_, abs=0.02)


def test_a_large_mean_does_not_drown_importances():
    x, _, y = synthetic()
    small, large = (
        treecomp.train(x, y + mean, task="regress", algorithm="id3", max_depth=3).importances()
        for mean in (0, 1e9)
    )
    assert large == pytest.approx(small, abs=1e-5)


def test_cross_validation_equals_training_on_each_fold_by_hand():
    frame, options = pd.read_csv(PENGUINS), {"algorithm": "id3", "max_depth": 2}
    found = treecomp.cross_validate(frame, "species", folds=4, seed=3, baselines=True, **options)
    folds = [fold.held for fold in draw_folds(read_dataset(frame, "species"), 4, 3)]
    assert sorted(np.concatenate(folds)) == list(range(len(frame)))
    right, near = 0, 0
    for rows in folds:
        held_out, training = frame.iloc[rows], frame.drop(index=rows)
        assert (abs(held_out.species.value_counts() - frame.species.value_counts() / 4) < 1).all()
        model = treecomp.train(training, "species", **options)
        right += (model.predict(held_out) == held_out.species).sum()
        neighbors = Neighbors(training, "species", k=5, scale=True)
        near += (neighbors.predict(held_out) == held_out.species).sum()
    assert found.accuracy == right / len(frame)
    assert found.baselines["nearest neighbours"].accuracy == near / len(frame)
    assert found.baselines["majority class"].accuracy == 152 / 344


def test_the_command_gives_what_the_calls_give(tmp_path):
    flags = ["--target", "species", "--max-leaves", 3, "--folds", 3, "--baselines"]
    expected = treecomp.cross_validate(PENGUINS, "species", max_leaves=3, folds=3, baselines=True)
    assert json.loads(run("evaluate", PENGUINS, *flags, "--json").stdout) == expected.to_dict()
    assert run("evaluate", PENGUINS, *flags).stdout == f"{expected}\n"
    assert run("evaluate", PENGUINS, *flags, "--seed", 1).stdout != f"{expected}\n"

    model, path = treecomp.train(PENGUINS, "body_mass_g", task="regress"), tmp_path / "model.json"
    model.save(path)
    found = json.loads(run("evaluate", path, PENGUINS, "--baselines", "--json").stdout)
    assert found == model.evaluate(PENGUINS, baselines=True).to_dict()
    assert found["baselines"]["mean"]["r2"] < 0 < found["baselines"]["nearest neighbours"]["r2"]
    for arguments, message in (
        ([path], "evaluate MODEL DATA"),
        ([path, PENGUINS, "--max-depth", 2], "--max-depth is for training"),
        ([path, PENGUINS, "--folds", 3], "only for the baselines"),
        ([EXAMPLES / "fish.csv", "--folds", 6], "6 folds need"),
        ([EXAMPLES / "fish.csv", "--folds", 1], "from 2 up"),
    ):
        result = run("evaluate", *arguments)
        assert (result.exit_code, message in result.stderr) == (2, True)


def test_many_classes_print_as_their_commonest_mistakes():
    x = np.arange(600.0)[:, None]
    labels = np.arange(600) // 2
    model = treecomp.train(x, labels, algorithm="id3")
    labels[:2] = 1
    found = model.evaluate(x, labels)
    assert [vars(each) for each in found.mistakes] == [{"actual": 1, "predicted": 0, "rows": 2}]
    assert len(str(found).splitlines()) < 60


def test_a_forest_is_evaluated_whole():
    model, records = random_model(2, n_trees=5), random_records(2, 60)
    labels = [reference(model, record)[0] for record in records]
    labels[0] = next(label for label in model.classes if label != labels[0])
    found, n_unseen = model.evaluate(records, labels), sum(r["doors"] == "unseen" for r in records)
    assert found.accuracy == 59 / 60
    assert f'Column "doors" has unseen categories in {n_unseen} rows.' in found.notes


def test_the_textbooks_neighbours():
    neighbors = Neighbors([[1, 1.1], [1, 1], [0, 0], [0, 0.1]], list("AABB"), k=3)
    assert neighbors.predict_one([0, 0]) == "B"
    assert neighbors.predict([[0.9, 0.2], [0.1, 0.8]]).tolist() == ["A", "B"]
    with pytest.raises(treecomp.TreecompError, match="only 2 rows"):
        Neighbors([[1.5], [2.5]], list("AB"), k=3)


@pytest.mark.parametrize("scale", [False, True])
def test_neighbours_are_scikit_learns_on_the_dating_table_but_for_ties(scale):
    peers = need_module("sklearn.neighbors")
    frame = pd.read_csv(public("datasets", "dating.csv"))
    x, y = frame.iloc[:, :-1].to_numpy(float), frame.iloc[:, -1].to_numpy(str)
    scaled = x / np.ptp(x[200:], axis=0) if scale else x
    peer = peers.KNeighborsClassifier(3).fit(scaled[200:], y[200:])
    clear = peer.predict_proba(scaled[:200]).max(axis=1) > 0.5
    ours = Neighbors(x[200:], y[200:], k=3, scale=scale).predict(x[:200])
    assert clear.sum() > 180
    assert (ours == peer.predict(scaled[:200]))[clear].all()


@pytest.mark.parametrize("seed", range(8))
def test_the_nearest_row_is_that_of_a_plain_search(seed):
    rng = np.random.default_rng(seed)
    n = [3, 31, 127, 128, 129, 256, 700, 2000][seed]
    frame = pd.DataFrame({"a": rng.random(n + 40), "kind": rng.choice(list("pqrs"), n + 40)})
    frame.loc[n + 1, "a"] = np.nan
    training, queries = frame[:n], frame[n:]
    cells = queries.a.fillna(training.a.mean()).to_numpy()[:, None]
    unlike = queries.kind.to_numpy(str)[:, None] != training.kind.to_numpy(str)
    expected = ((cells - training.a.to_numpy()) ** 2 + unlike).argmin(axis=1)
    assert Neighbors(training, np.arange(n), k=1).predict(queries).tolist() == expected.tolist()
