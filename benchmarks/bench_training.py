"""Growing trees, beside scikit-learn and YDF, on the tables that the targets name."""

from functools import partial

import numpy as np
import pandas as pd
import ydf
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import treecomp
from benchmarks.harness import compare, duration, measure, numbers, public_frame, row, wanted

TABLES = ("adult", "covertype-50k", "letter", "flights", "california-housing")


def sklearn_fit(x, y, categorical=(), task="classify", weights=None):
    """A full tree, after the cheapest encoding that scikit-learn has for strings."""
    tree = (
        DecisionTreeRegressor()
        if task == "regress"
        else DecisionTreeClassifier(criterion="entropy")
    )
    if not len(categorical):
        return tree.fit(x, y, sample_weight=weights)
    encoder = make_column_transformer(
        (OrdinalEncoder(), list(categorical)), remainder="passthrough"
    )
    fitting = {f"{type(tree).__name__.lower()}__sample_weight": weights}
    return make_pipeline(encoder, tree).fit(x, y, **fitting)


def ydf_fit(frame, target):
    """A full, unpruned tree with exact cuts."""
    learner = ydf.CartLearner(
        label=target, max_depth=-1, min_examples=1, validation_ratio=0.0, num_threads=1
    )
    return learner.train(frame, verbose=0)


def fit_alike(x, y, frame=None, encoded=None):
    """Full trees break ties differently, so they agree if each fits its training rows as well."""
    some = slice(None, None, len(y) // 20_000 + 1)
    y = np.asarray(y)[some]

    def accuracy(model, rows):
        if isinstance(model, ydf.GenericModel):
            return model.evaluate(frame[some]).accuracy
        return np.mean(np.isclose(model.predict(rows[some]), y))

    theirs = x if encoded is None else encoded
    return lambda ours, peer: accuracy(ours, x) >= accuracy(peer, theirs) - 0.01


def compare_full_trees(name, x, y, target=None, categorical=(), too_slow=None):
    frame = pd.DataFrame(x).rename(columns=str).assign(label=y)
    peers = {
        "scikit-learn": partial(sklearn_fit, x, y, categorical),
        "YDF": partial(ydf_fit, frame, "label"),
    }
    peers.pop(too_slow, None)
    ours = partial(treecomp.train, x, y, algorithm="id3", threads=1)
    compare(name, ours, peers, target, fit_alike(x, y, frame))


def labelled(table):
    """A frame, and its labels as codes: scikit-learn is slow to read text labels."""
    frame, spec = public_frame(table)
    y = frame.pop(spec["target"])
    return frame, y if spec["task"] == "regress" else pd.Series(pd.factorize(y)[0]), spec


def compare_on_table(table):
    frame, y, spec = labelled(table)
    task, categorical = spec["task"], spec["categorical"]
    codes = {name: pd.factorize(frame[name], sort=True)[0] for name in categorical}
    encoded = np.asfortranarray(frame.assign(**codes), np.float32)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    cases = {
        "c4.5": ({"algorithm": "c4.5"}, 5),
        "weights": ({"algorithm": "id3", "weights": weights}, 5),
        "c4.5 with weights": ({"algorithm": "c4.5", "weights": weights}, None),
        "default, with validation": ({}, 0.5),
    }
    if task == "regress":
        cases = {"regression": ({"algorithm": "id3"}, 5)} | {
            name: case for name, case in cases.items() if "c4.5" not in name
        }
    for name, (options, target) in cases.items():
        if not wanted(f"{table}: {name}"):
            continue
        # The default is set beside a fit with its encoding; for the rest that is done already.
        x, to_encode = (encoded, ()) if options else (frame, categorical)
        # A pruned tree is meant to fit less, so it is held only to beating a constant.
        is_full = options.get("algorithm") == "id3"
        compare(
            f"{table}: {name}",
            partial(treecomp.train, frame, y, task=task, threads=1, **options),
            {"scikit-learn": partial(sklearn_fit, x, y, to_encode, task, options.get("weights"))},
            target,
            fit_alike(frame, y, encoded=encoded) if is_full else beats_a_constant(frame, y, task),
        )


def beats_a_constant(x, y, task):
    if task == "regress":
        return lambda ours, _: np.mean((ours.predict(x) - y) ** 2) < y.var()
    return lambda ours, _: np.mean(ours.predict(x) == y) > y.value_counts(normalize=True).max()


def scaling():
    """Threads, time and memory on large tables. The peer in these rows is treecomp itself."""
    x, y = numbers(2_000_000)
    x, costs = x.astype(np.float64), []
    for algorithm, n_rows in (
        ("id3", 200_000),
        ("id3", 2_000_000),
        ("c4.5", 2_000_000),
        ("auto", 2_000_000),
    ):
        timings = [
            measure(
                lambda n=n_rows, a=algorithm, t=threads: treecomp.train(
                    x[:n], y[:n], algorithm=a, threads=t
                )
            )
            for threads in (1, 2)
        ]
        one, two = timings
        ratio, peak = one.best / two.best, max(each.peak_mb for each in timings)
        row(
            f"{n_rows:,} × 20, {algorithm}, 2 threads",
            duration(two.best),
            duration(two.first),
            f"{peak:.0f} ({peak * 2**20 / x[:n_rows].nbytes:.1f} tables)",
            f"1 thread {duration(one.best)}",
            f"{ratio:.2f}×",
            "1.6×" + ", missed" * (ratio < 1.6),
        )
        if algorithm == "id3":
            costs.append((one.best, n_rows * np.log(n_rows) * one.result.forest.tree.depth))
    took, allowed = np.divide(costs[1], costs[0])
    row(
        "10 times the rows",
        f"{took:.1f}× the time",
        "",
        "",
        f"n log n × depth: {allowed:.1f}×",
        "",
        "no more" + ", missed" * bool(took > allowed),
    )


def run():
    if wanted(name := "full tree, 200,000 × 20 numbers"):
        compare_full_trees(name, *numbers(200_000), target=6)
    if wanted(name := "full tree, connect-4 from strings"):
        frame, y, spec = labelled("connect-4")
        compare_full_trees(name, frame, y, 4, spec["categorical"])
    for table in TABLES:
        compare_on_table(table)
    if wanted("scaling"):
        scaling()
