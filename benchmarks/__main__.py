"""Runs groups of benchmarks, and prints a Markdown table of ratios for each."""

import argparse
import importlib
import subprocess
import sys
from pathlib import Path

from benchmarks import harness

GROUPS = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*"))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of: {', '.join(GROUPS)}")
    parser.add_argument("--only", default="", help="run the cases whose names match this pattern")
    arguments = parser.parse_args()
    groups = arguments.groups or GROUPS
    if unknown := set(groups) - set(GROUPS):
        parser.error(f"no group {unknown.pop()}")
    if len(groups) > 1:  # a process each, so that one group's memory and threads spare the next
        command = [sys.executable, "-m", "benchmarks", "--only", arguments.only]
        sys.exit(max(subprocess.call([*command, group]) for group in groups))
    harness.only = arguments.only
    group = importlib.import_module(f"benchmarks.bench_{groups[0]}")
    print(f"\n### {groups[0]}\n\n{getattr(group, 'HEADER', harness.HEADER)}", flush=True)
    group.run()


main()
