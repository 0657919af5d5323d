"""Scoring real tables of strings: from frames, from files, and in small batches."""

import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import treecomp
from benchmarks import scoring_peers as peers
from benchmarks.harness import compare, duration, public_frame, row, wanted

N_ROWS = 1_000_000
N_LEAVES = 256
THREADS = 2


@cache
def prepared(name):
    """A million rows, and one tree in every library. No cell is missing: peers differ there."""
    frame, spec = public_frame(name)
    frame = frame.dropna()
    labels, categorical = frame.pop(spec["target"]), spec["categorical"]
    pipeline = peers.fitted_pipeline(frame, labels, categorical, N_LEAVES)
    model = treecomp.convert(pipeline)
    ydf, classes = peers.as_ydf(model, frame)
    onnx = peers.onnx_on_frames(pipeline, categorical, THREADS)
    rows = frame.sample(N_ROWS, replace=True, random_state=0, ignore_index=True)
    others = {
        "scikit-learn": pipeline.predict,
        "ONNX Runtime": onnx,
        "YDF": lambda data: (ydf.predict(data, num_threads=THREADS), classes),
    }
    return rows, model, others


def run():
    pa.set_cpu_count(THREADS)
    with tempfile.TemporaryDirectory() as folder:
        for table in ("adult", "connect-4", "flights"):
            from_frames(table)
            from_files(table, Path(folder))
            in_batches(table)
        prepared.cache_clear()
        streaming(Path(folder))


def from_frames(table):
    for library in ("pandas", "polars"):
        if wanted(name := f"{table}, {N_ROWS:,} rows from {library}, {THREADS} threads"):
            rows, model, others = prepared(table)
            frame = rows if library == "pandas" else pl.from_pandas(rows)
            if library == "polars":  # the slower ones would only be timed again, and converting
                others = {"ONNX Runtime": others["ONNX Runtime"]}
            calls = {peer: partial(call, frame) for peer, call in others.items()}
            compare(name, partial(model.predict, frame, THREADS), calls, 10, peers.same_labels)


def from_files(table, folder):
    for kind, target in (("csv", 4), ("parquet", None)):
        if not wanted(name := f"{table}, {N_ROWS:,} rows from {kind}, {THREADS} threads"):
            continue
        rows, model, others = prepared(table)
        path = folder / f"{table}.{kind}"
        getattr(pl.from_pandas(rows), f"write_{kind}")(path)
        read = partial(getattr(pd, f"read_{kind}"), path, engine="pyarrow")
        calls = {"ONNX Runtime": lambda call=others["ONNX Runtime"], read=read: call(read())}
        if kind == "csv":
            calls["YDF"] = partial(others["YDF"], f"csv:{path}")
        compare(name, partial(model.predict, path, THREADS), calls, target, peers.same_labels)
        path.unlink()


def in_batches(table):
    for size in (1, 100, 10_000):
        if wanted(name := f"{table}, a batch of {size:,} from pandas"):
            rows, model, others = prepared(table)
            batch = rows.iloc[:size].copy()
            calls = {"scikit-learn": partial(others["scikit-learn"], batch)}
            compare(name, partial(model.predict, batch), calls, 5, np.array_equal)


# A process of its own starts the command, since a child's peak counts its parent's at the fork.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stderr=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def streaming(folder):
    for millions in (2, 20):
        if not wanted(name := f"flights, {millions},000,000 rows, CSV to CSV by the command"):
            continue
        rows, model, _ = prepared("flights")
        model.save(folder / "model.json")
        text = pl.from_pandas(rows).write_csv().encode()
        with open(folder / "long.csv", "wb") as file:
            file.writelines([text, *[text.partition(b"\n")[2]] * (millions - 1)])
        command = [sys.executable, "-m", "treecomp", "predict", "model.json", "long.csv"]
        measured = subprocess.check_output(
            [sys.executable, "-c", _MEASURE, *command, "-o", "out.csv"], cwd=folder
        )
        seconds, peak = map(float, measured.split())
        goal = "500 MB" + ("" if peak < 500 else ", missed")
        row(name, duration(seconds), "", f"{peak:.0f}", "", "", goal)
