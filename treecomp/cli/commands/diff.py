"""`treecomp diff`."""

from __future__ import annotations

import os
import sys
from typing import Any

import click

from treecomp.cli.console import (
    echo_result,
    load_model,
)
from treecomp.cli.flags import (
    json_option,
    reading_options,
    tree_option,
)
from treecomp.support.errors import TreecompError
from treecomp.support.options import given


@click.command("diff")
@click.argument("old")
@click.argument("new")
@click.option("--data", metavar="FILE", help="Count the rows that flip, by old and new rule.")
@click.option(
    "--fail-over",
    metavar="SHARE",
    help="Exit with 1 only if more than this share of the rows flip, such as 0.01 or 1%.",
)
@click.option("--limit", type=int, metavar="N", help="List N regions; 0 for all.  [default: 50]")
@click.option(
    "--tolerance", type=float, metavar="X", help="For regression: answers within X are the same."
)
@reading_options
@tree_option
@json_option
def diff_command(
    old: str,
    new: str,
    data: str | None,
    fail_over: str | None,
    tree: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Find the inputs on which two models answer differently.

    It compares meaning, not text. The exit status is 0 if the models are equivalent, and 1 if
    they differ.

    \b
      treecomp diff old.json new.json
      treecomp diff old.json new.json --data recent.csv --fail-over 1%
    """
    if fail_over is not None:
        options["fail_over"] = _share(fail_over)
    difference = load_model(old, tree).diff(load_model(new, tree), data, **given(options))
    try:
        echo_result(difference, as_json)
    except BrokenPipeError:  # `| head` must not turn a difference into a pass
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if not difference.ok:
        raise click.exceptions.Exit(1)


def _share(text: str) -> float:
    try:
        return float(text[:-1] + "e-2") if text.endswith("%") else float(text)
    except ValueError:
        raise TreecompError(f'--fail-over is a share such as 0.01 or 1%, not "{text}"') from None
