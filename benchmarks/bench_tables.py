"""Scoring real tables of strings: from frames, from dicts, and in small batches."""

import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

import treecomp
from benchmarks import scoring_peers as peers
from benchmarks.harness import compare, duration, numbers, public_frame, row, wanted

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
            in_batches(table)
        for size in (100, 100_000):
            from_dicts(size)
        streaming(Path(folder))
        prepared.cache_clear()
        training(Path(folder))


def from_frames(table):
    for library in ("pandas", "polars"):
        if wanted(name := f"{table}, {N_ROWS:,} rows from {library}, {THREADS} threads"):
            rows, model, others = prepared(table)
            frame = rows if library == "pandas" else pl.from_pandas(rows)
            if library == "polars":  # the slower ones would only be timed again, and converting
                others = {"ONNX Runtime": others["ONNX Runtime"]}
            calls = {peer: partial(call, frame) for peer, call in others.items()}
            compare(name, partial(model.predict, frame, THREADS), calls, 10, peers.same_labels)


def from_dicts(size):
    if wanted(name := f"adult, {size:,} records as a list of dicts, 1 thread"):
        rows, model, _ = prepared("adult")
        records, generated = rows[:size].to_dict("records"), {}
        exec(model.emit("python"), generated)
        calls = {"our generated Python": lambda: list(map(generated["predict"], records))}
        compare(name, partial(model.predict, records, 1), calls, 1)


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
        by_the_command(name, folder, 500, "predict", "model.json", "long.csv", "-o", "out.csv")


def training(folder):
    for shape, goal in (((2_000_000, 20), 1200), ((12, 99_999), 700)):
        for kind in ("parquet", "csv"):
            if wanted(name := f"train on {shape[0]:,} × {shape[1]:,} from {kind}, by the command"):
                x, y = numbers(*shape) if shape[0] > 12 else wide(*shape)
                frame = pl.from_numpy(x.astype(np.float64)).with_columns(y=pl.Series(y))
                getattr(frame, f"write_{kind}")(folder / f"rows.{kind}")
                by_the_command(name, folder, goal, "train", f"rows.{kind}", "-o", "trained.json")


def wide(n_rows, n_columns):
    return np.random.default_rng(0).normal(size=(n_rows, n_columns)), np.arange(n_rows) % 2


def by_the_command(name, folder, goal_mb, *arguments):
    command = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "treecomp", *arguments]
    seconds, peak = map(float, subprocess.check_output(command, cwd=folder).split()[-2:])
    goal = f"{goal_mb:,} MB" + ("" if peak < goal_mb else ", missed")
    row(name, duration(seconds), "", f"{peak:.0f}", "", "", goal)
