"""One record at a time, as a service scores it. Each call meets another row."""

import warnings

import numpy as np

import treecomp
from benchmarks import harness
from benchmarks.bench_forests import CASES, agree, prepared
from benchmarks.forest_peers import Lleaves, onnx_session

N_RECORDS = 1_000


def one_by_one(case):
    if not harness.wanted(case.name):
        return
    source, rows = prepared(case), case.table()[2][:N_RECORDS]
    model, booster = treecomp.convert(source), source.booster_
    session = onnx_session(case.folder / "model.onnx", 1)
    batches, inputs = list(rows[:, None]), [{"x": row} for row in rows[:, None]]
    records = [dict(zip(model.features, row, strict=True)) for row in rows.tolist()]

    def compare(form, ours, peers):
        name = f"{case.name}: {N_RECORDS:,} calls, each with {form}"
        harness.compare(name, ours, peers, agree=same)

    def same(ours, theirs):
        listed = [list(each.values()) if isinstance(each, dict) else each[0] for each in ours]
        return agree(np.array(listed), theirs)

    lightgbm = {"LightGBM": lambda: [booster.predict(row, num_threads=1) for row in batches]}
    compare("a dict", lambda: [model.predict_proba_one(each) for each in records], lightgbm)
    peers = {**lightgbm, "ONNX Runtime": lambda: [session.run(None, x)[-1] for x in inputs]}
    with Lleaves(case.folder, rows, 1, one_by_one=True) as lleaves:
        if lleaves.is_running:
            peers["lleaves"] = lleaves
        compare("a row of an array", lambda: [model.predict_proba_one(row) for row in rows], peers)
        compare("a batch of one", lambda: [model.predict_proba(row, 1) for row in batches], peers)


def run():
    warnings.simplefilter("ignore", treecomp.UnseenWarning)
    wanted = ("100 trees", "1,000 trees", "5 classes", "adult's categories")
    for case in CASES:
        if case.name.removeprefix("LightGBM, ") in wanted:
            one_by_one(case)
