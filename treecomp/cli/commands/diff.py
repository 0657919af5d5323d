"""`treecomp diff`."""

import os
import sys
from typing import Any

import click

from treecomp.cli.console import echo_result, load_model
from treecomp.cli.flags import flags_of, json_option, tree_option
from treecomp.inspection.inspect_options import DiffOptions


@click.command("diff")
@click.argument("old")
@click.argument("new")
@click.option("--data", metavar="FILE", help="Count the rows that flip or shift, and say why.")
@flags_of(DiffOptions)
@tree_option
@json_option
def diff_command(
    old: str, new: str, data: str | None, tree: int | None, as_json: bool, **options: Any
) -> None:
    """Find the inputs on which two models answer differently.

    It compares meaning, not text: labels, probabilities and how cells are read. The exit status is
    0 if the models are shown to be equivalent, and else 1.

    \b
      treecomp diff old.json new.json
      treecomp diff old.json new.json --data recent.csv --fail-over 1%
    """
    difference = load_model(old, tree).diff(load_model(new, tree), data, **options)
    try:
        echo_result(difference, as_json)
    except BrokenPipeError:  # `| head` must not turn a difference into a pass
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if not difference.ok:
        raise click.exceptions.Exit(1)
