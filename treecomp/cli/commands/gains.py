"""`treecomp gains`."""

import json
from typing import Any

import click

from treecomp.cli.commands.train import label_option
from treecomp.cli.flags import flags_of
from treecomp.tables.column_options import ColumnOptions
from treecomp.tables.read_options import ReadOptions
from treecomp.training.settings import Settings


@click.command("gains")
@click.argument("data")
@label_option
@flags_of(ColumnOptions, ReadOptions, without=("task", "group", "order_by"))
@flags_of(Settings, without=tuple(Settings.__annotations__.keys() - {"threads"}))
@click.option("--json", "as_json", is_flag=True, help="Print {column: bits} as JSON.")
def gains_command(data: str, target: str | None, as_json: bool, **options: Any) -> None:
    """List each column's information gain, in bits.

    This is the first step of ID3: the column that gains most becomes the root. A numeric column
    gets the gain of its best cut.
    """
    from treecomp.api.train import gains

    found = gains(data, target, **options)
    if as_json:
        click.echo(json.dumps(found, ensure_ascii=False, indent=2))
        return
    for name in sorted(found, key=lambda name: -round(found[name], 9)):
        click.echo(f"{found[name]:.4f}  {name}")
