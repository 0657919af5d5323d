"""Inspecting a large tree and a large forest, evaluation, and the neighbours."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import treecomp
from benchmarks.harness import compare, duration, measure, numbers, public_frame, row, wanted

LEAVES = 10_000
TREES = 1000
BUDGET = 3.0  # seconds


def run():
    with tempfile.TemporaryDirectory() as folder:
        large_tree(Path(folder))
        large_forest(Path(folder))
    beside_scikit_learn()
    neighbours()


def command(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True)
    if done.returncode > 1 or not (done.stdout or done.returncode == 0):
        sys.exit(done.stderr.decode())


def large_tree(folder):
    jobs = [f"{job}, {LEAVES:,} leaves" for job in ("rules", "explain", "report", "diff")]
    if not any(map(wanted, jobs)):
        return
    x, y = numbers(200_000)
    old, new = (
        treecomp.train(x[rows], y[rows], algorithm="id3", max_leaves=LEAVES)
        for rows in (slice(None, 150_000), slice(50_000, None))
    )
    inspections(jobs, old, new, x[0], folder)


def large_forest(folder):
    jobs = [f"{job}, {TREES:,} trees" for job in ("rules", "explain", "report", "diff")]
    beside = [f"{job}, {TREES:,} trees" for job in ("show", "diff on 100,000 rows")]
    if not any(map(wanted, jobs + beside)):
        return
    import lightgbm

    x, y = numbers(100_000, n_classes=2)
    peers = [
        lightgbm.train(
            {"objective": "binary", "learning_rate": 0.02, "verbose": -1},
            lightgbm.Dataset(x[rows], y[rows]),
            TREES,
        )
        for rows in (slice(5000), slice(5000, 10_000))
    ]
    old, new = map(treecomp.convert, peers)
    inspections(jobs, old, new, x[0], folder)
    if wanted(beside[0]):
        compare(
            beside[0],
            lambda: old.show().count("→"),
            {"trees_to_dataframe": lambda: peers[0].trees_to_dataframe().left_child.isna().sum()},
        )
    if wanted(beside[1]):

        def their_flips():
            before, after = (peer.predict(x) > 0.5 for peer in peers)
            return np.count_nonzero(before != after)

        compare(beside[1], lambda: old.diff(new, x).flipped, {"LightGBM, flips only": their_flips})


def inspections(jobs, old, new, cells, folder):
    paths = [folder / "old.json", folder / "new.json"]
    old.save(paths[0])
    new.save(paths[1])
    record, page = dict(zip(old.features, cells.tolist(), strict=True)), folder / "report.html"
    ways = [
        (lambda: str(old.rules()), ["rules", paths[0]]),
        (
            lambda: str(old.explain(record)),
            ["explain", paths[0], *(f"{name}={value}" for name, value in record.items())],
        ),
        (lambda: old.write(page), ["show", paths[0], "-o", page]),
        (lambda: str(old.diff(new)), ["diff", *paths]),
    ]
    for job, (call, arguments) in zip(jobs, ways, strict=True):
        if wanted(job):
            within_budget(job, call)
            within_budget(f"{job}, command", lambda: command("-m", "treecomp", *arguments))  # noqa: B023


def within_budget(name, call):
    timing = measure(call, budget=0.3, may_compile=True)
    goal = f"under {BUDGET:g} s" + ("" if timing.best < BUDGET else ", missed")
    row(name, duration(timing.best), duration(timing.first), f"{timing.peak_mb:.0f}", "", "", goal)


def beside_scikit_learn():
    from sklearn import metrics, model_selection, tree

    names = [f"{job}, {LEAVES:,} leaves" for job in ("show", "dot")]
    names += ["evaluate 1,000,000 rows", "cross-validate 20,000 rows"]
    if not any(map(wanted, names)):
        return
    x, y = numbers(100_000, 10, 8)
    peer = tree.DecisionTreeClassifier(max_leaf_nodes=LEAVES, random_state=0).fit(x, y)
    model = treecomp.convert(peer)
    if wanted(names[0]):
        compare(
            names[0],
            lambda: model.show().count("→"),
            {
                "export_text": lambda: tree.export_text(
                    peer, max_depth=1000, show_weights=True
                ).count("class:")
            },
        )
    if wanted(names[1]):
        from treecomp.pictures.drawing import picture

        compare(
            names[1],
            lambda: picture(model.forest, ".dot").count(" -> "),
            {"export_graphviz": lambda: tree.export_graphviz(peer, filled=True).count(" -> ")},
            agree=lambda ours, theirs: 0.9 * theirs < ours <= theirs,  # like answers are merged
        )
    if wanted(names[2]):
        rows, labels = np.tile(x, (10, 1)), np.tile(y, 10)

        def their_evaluation():
            answers = peer.predict(rows)
            metrics.precision_recall_fscore_support(labels, answers, average=None)
            return metrics.confusion_matrix(labels, answers)

        compare(
            names[2],
            lambda: model.evaluate(rows, labels, threads=1).confusion,
            {"scikit-learn": their_evaluation},
        )
    if wanted(names[3]):
        x, y = x[:20_000], y[:20_000]
        grower = tree.DecisionTreeClassifier(criterion="entropy", random_state=0)
        compare(
            names[3],
            lambda: treecomp.cross_validate(x, y, algorithm="id3", threads=1).accuracy,
            {"scikit-learn": lambda: model_selection.cross_val_score(grower, x, y).mean()},
            agree=lambda ours, theirs: abs(ours - theirs) < 0.02,  # the folds differ
        )


def neighbours():
    if wanted(name := "neighbours, dating"):
        frame, spec = public_frame("dating")
        x = frame.drop(columns=spec["target"]).to_numpy(float)
        compare_neighbours(name, x, frame[spec["target"]].factorize()[0], target=1)
    for n_rows, n_columns in ((200_000, 4), (20_000, 20)):
        if wanted(name := f"neighbours, {n_rows:,} × {n_columns}"):
            x, y = numbers(n_rows, n_columns, 2)
            compare_neighbours(name, x.astype(float), y)


def compare_neighbours(name, x, y, target=None):
    """Learns from nine rows in ten, scaled to the range, and labels the tenth."""
    from sklearn.neighbors import KNeighborsClassifier
    from threadpoolctl import threadpool_limits

    held = len(x) // 10
    training, labels, queries = x[held:], y[held:], x[:held]

    def theirs():
        span = np.ptp(training, axis=0)
        return KNeighborsClassifier(3).fit(training / span, labels).predict_proba(queries / span)

    def agree_but_for_ties(ours, shares):
        return np.array_equal(shares[np.arange(held), ours], shares.max(axis=1))

    with threadpool_limits(1):
        compare(
            name,
            lambda: treecomp.neighbors.Neighbors(training, labels, scale=True).predict(queries, 1),
            {"scikit-learn": theirs},
            target,
            agree_but_for_ties,
        )
