"""Scoring files, against polars with scikit-learn and against DuckDB running the tree as SQL."""

import contextlib
import io
import os
import tempfile
from functools import cache, partial
from pathlib import Path

THREADS = 2
os.environ["POLARS_MAX_THREADS"] = str(THREADS)

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
import polars as pl  # noqa: E402

import treecomp  # noqa: E402
from benchmarks.file_peers import Peers  # noqa: E402
from benchmarks.harness import compare, numbers, public_frame, wanted  # noqa: E402
from benchmarks.scoring_peers import fitted_pipeline  # noqa: E402
from treecomp.cli import main  # noqa: E402

N_ROWS = 500_000
TABLES = ("20 floats with all their digits", "20 floats with two decimals", "adult")
WRITERS = {"csv": "write_csv", "jsonl": "write_ndjson", "parquet": "write_parquet"}


@cache
def prepared(table):
    """No cell is missing, since the peers differ there."""
    if table == "adult":
        frame, spec = public_frame(table)
        frame, categorical = frame.dropna(), spec["categorical"]
        labels = frame.pop(spec["target"])
        rows = frame.sample(N_ROWS, replace=True, random_state=0, ignore_index=True)
    else:
        x, labels = numbers(N_ROWS)
        x = x.astype(np.float64) * (1 + 2**-30)
        rows = pd.DataFrame(x.round(2) if "two" in table else x).add_prefix("v")
        frame, labels, categorical = rows[:10_000], labels[:10_000], []
    pipeline, rows = fitted_pipeline(frame, labels, categorical, 256), pl.from_pandas(rows)
    return rows, treecomp.convert(pipeline), Peers(pipeline, rows, THREADS)


def command(model, path, output):
    arguments = [model, path, "--keep", "all", "--proba", "--threads", THREADS, "-o", output]
    with contextlib.redirect_stderr(io.StringIO()):
        main(["predict", *map(str, arguments)], standalone_mode=False)
    return output


def same_files(*paths):
    ours, theirs = (
        (pl.scan_csv if each.suffix == ".csv" else pl.scan_parquet)(each) for each in paths
    )
    same_names = ours.collect_schema().names() == theirs.collect_schema().names()
    labels = [each.select("prediction").collect().to_series().to_list() for each in (ours, theirs)]
    return same_names and labels[0] == labels[1]


def run():
    for table in TABLES:
        for kind in WRITERS:
            with tempfile.TemporaryDirectory() as folder:
                score(table, kind, Path(folder))


def score(table, kind, folder):
    ending = "parquet" if kind == "parquet" else "csv"
    to_array = f"{table}, {N_ROWS:,} rows from {kind}, {THREADS} threads"
    to_file = f"{to_array}, to {ending} with --keep all --proba"
    if not wanted(to_array) and not wanted(to_file):
        return
    rows, model, peers = prepared(table)
    getattr(rows, WRITERS[kind])(path := folder / f"rows.{kind}")
    calls = {"polars and scikit-learn": peers.polars, "DuckDB": peers.duckdb}
    if wanted(to_array):
        others = {name: partial(call, path) for name, call in calls.items()}
        compare(to_array, partial(model.predict, path, THREADS), others, 1)
    if wanted(to_file):
        model.save(saved := folder / "model.json")
        others = {
            name: partial(call, path, folder / f"{name}.{ending}") for name, call in calls.items()
        }
        compare(
            to_file, partial(command, saved, path, folder / f"ours.{ending}"), others, 1, same_files
        )
