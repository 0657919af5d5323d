"""Times treecomp and its peers on the same work, and checks that their answers agree."""

import gc
import json
import math
import os
import re
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

HEADER = (
    "| Case | treecomp | First call | Peak MB | Peers, fastest first | Ratio | Target |\n"
    "| --- | --- | --- | --- | --- | --- | --- |"
)
only = ""


@dataclass
class Timing:
    result: object
    first: float
    best: float
    peak_mb: float


def wanted(name):
    """Whether --only admits a case. Ask before any costly set-up."""
    return re.search(only, name) is not None


def measure(call, budget=0.6, may_compile=False):
    """The first call apart, then the best of the calls that fit the budget."""
    gc.collect()
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # restarts Linux's high-water mark
    before = _memory_mb("VmRSS")
    first, result = _timed(call)
    peak = _memory_mb("VmHWM") - before
    later = []
    while sum(later) < budget or (len(later) < 3 and sum(later) < 2 * budget):
        if first > 4 and later == [] and not may_compile:
            break  # no peer's warm-up matters beside a call this long
        later.append(_timed(call)[0])
    return Timing(result, first, min(later, default=first), peak)


def compare(name, ours, peers, target=None, agree=np.array_equal):
    """Prints one row. `agree(our result, a peer's)` must hold for every peer."""
    mine = measure(ours, may_compile=True)
    theirs = {peer: measure(call) for peer, call in peers.items()}
    for peer, timing in theirs.items():
        if not agree(mine.result, timing.result):
            sys.exit(f"{name}: treecomp and {peer} disagree")
    ranked = sorted(theirs.items(), key=lambda item: item[1].best)
    listed = ", ".join(f"{peer} {duration(t.best)} ({t.peak_mb:.0f} MB)" for peer, t in ranked)
    ratio = ranked[0][1].best / mine.best
    goal = "" if target is None else f"{target:g}×" + ("" if ratio >= target else ", missed")
    row(name, duration(mine.best), duration(mine.first), f"{mine.peak_mb:.0f}", listed,
        f"{math.floor(ratio * 10) / 10}×", goal)  # fmt: skip


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}".replace("1e+03", "1000")
    return f"{seconds * 1e9:.3g} ns"


def public_frame(name):
    """A public table as a pandas frame, and its target, categorical columns and task."""
    import pandas as pd

    folder = os.environ.get("TREECOMP_DATA") or sys.exit("set TREECOMP_DATA to the public tables")
    spec = json.loads(Path(folder, "datasets", "columns.json").read_text(encoding="utf-8"))[name]
    path = Path(folder, "datasets", spec.pop("file"))
    if path.suffix == ".parquet":
        return pd.read_parquet(path), spec
    text = dict.fromkeys(spec["categorical"], "str")
    return pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""]), spec


def numbers(n_rows, n_columns=20, n_classes=4, seed=0):
    """A synthetic table of float32 numbers, and labels that half of its columns bear on."""
    from sklearn.datasets import make_classification

    x, y = make_classification(
        n_rows, n_columns, n_informative=n_columns // 2, n_classes=n_classes, random_state=seed
    )
    return np.ascontiguousarray(x, np.float32), y


def _timed(call):
    start = time.perf_counter()
    result = call()
    # A peer in another process times itself, so that the pipe is not held against it.
    return getattr(call, "seconds", time.perf_counter() - start), result


def _memory_mb(field):
    with suppress(OSError):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    return float("nan")
